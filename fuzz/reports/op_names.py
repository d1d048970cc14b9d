"""From an op as people write it to the name that results are stored under. Needs no torch."""

import difflib
import importlib.util
import re
from collections.abc import Collection
from pathlib import Path

_PREFIXES = re.compile(r"(torch\.)?(ops\.)?((nn\.functional|functional|nn|F|Tensor|aten)\.)?")
_SUBMODULES = ("fft", "linalg", "special")  # torch.linalg.norm is linalg_norm


class UnknownOp(ValueError):
    """A name that is no op of torch's."""


def op_named(text: str, known: Collection[str]) -> str:
    """Takes `cumsum`, `aten.cumsum.default`, `aten::cumsum`, `torch.cumsum`, `F.gelu` and `nn.LayerNorm`."""
    written = text.strip().removesuffix("()").replace("::", ".")
    first, *rest = _PREFIXES.sub("", written, count=1).split(".")
    name = f"{first}_{rest.pop(0)}" if first in _SUBMODULES and rest else first
    if len(rest) <= 1 and rest != ["json"]:  # an overload
        if name in known:
            return name
        alike = [op for op in known if _letters(op) == _letters(name)]
        if len(alike) == 1:
            return alike[0]
        if _is_aten(name):
            return name
    close = difflib.get_close_matches(name.lower(), sorted(known), n=3, cutoff=0.7)
    hint = f"did you mean {' or '.join(close)}?" if close else "name an ATen op, FILE.py:FUNCTION or MODEL.pt2"
    raise UnknownOp(f'"{text}" is not a known op; {hint}')


def _letters(name: str) -> tuple[str, bool, bool]:
    """The name without case and inner underscores. An underscore at either end makes another op."""
    return name.lower().replace("_", ""), name.startswith("_"), name.endswith("_")


def _is_aten(name: str) -> bool:
    """torch ships a header for each op, and looking for one imports nothing."""
    torch = importlib.util.find_spec("torch")
    if torch is None or torch.origin is None or not re.fullmatch(r"[a-z0-9_]{1,100}", name):
        return False
    return (Path(torch.origin).parent / "include/ATen/ops" / f"{name.removesuffix('_')}.h").is_file()
