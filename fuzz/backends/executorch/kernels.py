"""Says whether each kernel that a program calls is the portable or the optimised one, from the installed release.

The Python bindings register an optimised kernel wherever one exists, and the portable one elsewhere
(configurations/CMakeLists.txt). The wheel lacks the list of the former, but its libraries export their functions.
"""

import functools
import re
from pathlib import Path

import yaml  # type: ignore[import-untyped]  # ExecuTorch requires it
from executorch.extension.pybindings import portable_lib

from fuzz.backends.executorch.pte import Method

PORTABLE, OPTIMISED = "portable", "optimised"
_ROOT = Path(portable_lib.__file__).parents[2]
_LIBRARIES = ("extension/pybindings/*.so", "lib/libexecutorch_kernels_*")  # later releases have moved them to lib/
#: A function in the namespace torch::executor::native, as C++ compilers write it: its name's length, then the name.
_SYMBOL = re.compile(rb"_ZN5torch8executor6native(\d+)(\w+)")


def kernels_of(method: Method) -> list[str]:
    """Such as `exp.out (optimised)`, and then each delegate. A kernel that is in neither set has only its name."""
    kernels = [f"{op} ({kind})" if (kind := kind_of(op)) else op for op in method.overloads]
    return kernels + sorted({f"{backend} (delegate)" for backend, _ in method.delegates})


def kind_of(op: str) -> str:
    """kernels/optimized/optimized.yaml names each function `opt_`, and then as the portable one would be named."""
    portable, exported = _portable_functions().get(op), _exported_functions()
    if f"opt_{(portable or op.replace('.', '_')).lstrip('_')}" in exported:
        return OPTIMISED
    return PORTABLE if portable in exported else ""


@functools.cache
def _portable_functions() -> dict[str, str]:
    """By op, such as `sum_dim_out` for `sum.IntList_out`."""
    entries = yaml.safe_load((_ROOT / "kernels/portable/functions.yaml").read_text())
    return {
        (entry.get("op") or entry["func"]).partition("(")[0]: entry["kernels"][0]["kernel_name"].rpartition("::")[2]
        for entry in entries
    }


@functools.cache
def _exported_functions() -> frozenset[str]:
    libraries = (path for pattern in _LIBRARIES for path in _ROOT.glob(pattern))
    symbols = (symbol for path in libraries for symbol in _SYMBOL.findall(path.read_bytes()))
    return frozenset(name[: int(length)].decode() for length, name in symbols)
