"""Hands each case to the crate. It must not import torch, whose LibTorch would clash with Burn's."""

import ctypes
import functools
import json
import re
from typing import Any

from fuzz.backends.burn.lowering import LoweredCase, lower, values_of
from fuzz.backends.lowering import Gap
from fuzz.backends.messages import Failure, Frame, Observation, Request, Shortfall
from fuzz.case.dtypes import kind
from fuzz.case.model import Array, Case

_REPLY = ctypes.CFUNCTYPE(None, ctypes.c_char_p)
_DTYPES = {"F": "float", "I": "int", "U": "uint"}
_SHOWN_FRAMES = 12


@functools.cache
def _load(path: str) -> ctypes.CDLL:
    library = ctypes.CDLL(path)
    library.fuzz_prepare()
    return library


class Crate:
    def __init__(self, path: str, minor: str) -> None:
        self._library, self._minor = _load(path), int(minor)

    @staticmethod
    def warm_up(path: str, minor: str) -> None:
        _load(path)

    def __call__(self, request: Request) -> Observation:
        case = request.case
        try:
            lowered = lower(case, request.types, self._minor, request.options["operands"] == "move")
        except Gap as gap:
            return Observation(gap=str(gap), shortfall=Shortfall.LOWERING)
        replies: list[bytes] = []
        program = json.dumps(_program(case, lowered, request.options["device"])).encode()
        self._library.fuzz_run(program, _REPLY(replies.append))
        seen = json.loads(replies[0])
        if seen["panic"]:
            return _panicked(seen["stage"], seen["panic"]["message"], seen["panic"]["frames"])
        if seen["miscount"]:
            return Observation(miscount=seen["miscount"])
        found = {name: seen["gradients"][lowered.leaves[name]] for name in case.tracked}
        return Observation(
            list(map(_array, seen["outputs"])),
            {name: gradient and _array(gradient) for name, gradient in found.items()},
            {name: _array(seen["echoes"][own]) for name, own in lowered.leaves.items()},
        )


def _program(case: Case, lowered: LoweredCase, device: str) -> dict[str, Any]:
    leaves = [
        {
            "name": lowered.leaves[name],
            "kind": kind(tensor.dtype),
            "shape": tensor.shape or [1],
            "data": values_of(tensor),
            "tracked": tensor.requires_grad,
        }
        for name, tensor in case.tensors.items()
    ]
    calls = {key: list(map(vars, getattr(lowered, key))) for key in ("calls", "loss_calls")}
    return vars(lowered) | calls | {"device": device, "leaves": leaves, "echoes": list(lowered.leaves.values())}


def _array(found: dict[str, Any]) -> Array:
    """Burn calls its dtypes `F32`, `I64`, `Bool(Native)`."""
    name = found["dtype"]
    return Array(
        dtype="bool" if name.startswith("Bool") else _DTYPES[name[0]] + name[1:],
        shape=found["shape"],
        data=found["data"],
    )


def _panicked(stage: str, message: str, frames: list[str]) -> Observation:
    """A panic can leave Burn's global state locked, so the worker is replaced, unless only the API's check had run."""
    owners = [frame for frame in frames if re.match(r"<*(burn_|cubecl|cubek|fuzz_burn::(?!panics))", frame)]
    if not owners or owners[0].lstrip("<").startswith("fuzz_burn"):
        gap = f"our interpreter cannot make this call: {message}"
        return Observation(gap=gap, restart=True, shortfall=Shortfall.WORKER)
    names = [_short(frame) for frame in owners if "fuzz_burn" not in frame]
    if inner := re.search(r'Err` value: Torch\("(.*?)(\\nException raised|"\)$)', message, re.DOTALL):
        message = inner[1].replace("\\n", "\n").replace("\\'", "'").replace('\\"', '"')
    if check := re.search(r"Tensor Operation Error ===\s*Operation: '(.*?)'\s*Reason:\s*1\. (.*)", message, re.DOTALL):
        message = f"{check[1]}: {check[2].strip()}"
        stage = stage if _is_inner(check[1], names) else "check"
    shown = list(dict.fromkeys(names))[:_SHOWN_FRAMES][::-1]
    lines, own = "\n".join(f"  {name}" for name in shown), tuple(Frame(name.partition("::")[0], name) for name in shown)
    crate, *path = names[0].split("::")
    failure = Failure(stage, "panic", message, f"{crate}.{path[-1]}", traceback=lines, frames=own)
    harmless = stage == "check" and all(name.startswith("burn_tensor::") for name in names)
    return Observation(failure=failure, restart=not harmless)


def _is_inner(checked: str, names: list[str]) -> bool:
    """Whether the op whose check failed was called by another of Burn's, which then chose its arguments."""
    *inner, called = (name.rpartition("::")[2] for name in names)
    op = checked.lower().replace(" ", "_")
    return op in inner and op not in called


def _short(frame: str) -> str:
    """`<burn_tch::X<E> as burn_tensor::Y>::f::{{closure}}` gives `burn_tch::X::f`."""
    name = re.sub(r"::\{\{?closure[^}]*\}\}?|->", "", frame)
    while (shorter := re.sub(r"(?<=[\w:])<[^<>]*>", "", name)) != name:
        name = shorter
    return re.sub(r":{3,}", "::", re.sub(r" as [^>]*|[<>]", "", name)).strip(":")
