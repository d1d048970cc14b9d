"""Resolves a call of a torch function to the ATen operator that it reaches, with its arguments by name."""

from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

#: Python's operators and NumPy's keywords, under their names in ATen.
_ATEN_NAMES = {
    "__eq__": "eq", "__ne__": "ne", "__lt__": "lt", "__le__": "le", "__gt__": "gt", "__ge__": "ge",
    "__invert__": "bitwise_not", "__matmul__": "matmul", "__rand__": "bitwise_and", "__ror__": "bitwise_or",
    "T": "numpy_T", "axis": "dim", "keepdims": "keepdim",
}  # fmt: skip
_NEVER = float("inf")


@dataclass(frozen=True)
class Form:
    """How a call is written, as far as the signature of a function that takes its place must follow that."""

    order: tuple[str, ...]  # every parameter, in the order in which the caller gives them
    positional: int  # how many of them may be given by position
    unpacked: str = ""  # a list whose items are separate arguments, as in `x.view(2, 3)`
    keywords: tuple[tuple[str, str], ...] = ()  # each parameter that is given under another name, with that name
    ignored: tuple[str, ...] = ()  # keywords that only Python has, such as `out=None`


def op_name(func: Any) -> str:
    name = getattr(func, "__name__", "").partition(".")[0]
    name = getattr(func.__self__, "__name__", "") if name == "__get__" else name
    return _ATEN_NAMES.get(name, name)


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def parameters_of(op: Any) -> dict[str, Any]:
    """The parameters in the operator's schema, under their names in Python."""
    return {{"self": "input", "from": "start"}.get(given.name, given.name): given for given in op._schema.arguments}


def read_call(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any], Form]:
    """The overload that fits best, and the arguments as they were given. Raises ValueError if none fits."""
    if isinstance(func, torch._ops.OpOverload):
        overloads = [func]
    else:
        packet = func if isinstance(func, torch._ops.OpOverloadPacket) else getattr(torch.ops.aten, op_name(func))
        overloads = [getattr(packet, name) for name in packet.overloads()]
        overloads = [op for op in overloads if torch._C._dispatch_has_kernel(op.name())]
    fits = []
    for op in overloads:
        if bound := _bind(op, list(args), kwargs, swapped=func is torch.Tensor.where):
            parameters = parameters_of(op)
            cost = sum(_mismatch_cost(value, parameters[name]) for name, value in bound[0].items())
            if cost < _NEVER or op is func:
                fits.append((cost, op, *bound))
    return min(fits, key=lambda fit: fit[0])[1:]


def _bind(op: Any, args: list[Any], kwargs: dict[str, Any], swapped: bool) -> tuple[dict[str, Any], Form] | None:
    parameters = parameters_of(op)
    order, count, unpacked = list(parameters), sum(not given.kwarg_only for given in parameters.values()), ""
    if swapped:
        order[:2] = order[1::-1]
    last = parameters[order[count - 1]] if len(args) >= count > 0 else None
    is_one_item = last and not last.N and isinstance(args[-1], (int, torch.SymInt, torch.Tensor))
    if last and "List[int]" in str(last.type) and (len(args) > count or is_one_item):
        args[count - 1 :], unpacked = [tuple(args[count - 1 :])], order[count - 1]
    named, keywords, ignored = dict(zip(order, args, strict=False)), [], []
    for key, value in kwargs.items():
        name = key if key in parameters else "input" if key == "self" else _ATEN_NAMES.get(key, key)
        if name not in parameters and (value is None or value is False):
            ignored.append(key)
            continue
        named[name] = value
        keywords += [(name, key)] if name != key else []
    needed = {name for name, given in parameters.items() if not given.has_default_value()}
    needed -= {name for name in needed if "Optional" in str(parameters[name].type)}
    if len(args) > count or not needed <= set(named) <= set(parameters):
        return None
    form = Form(tuple(order), count, unpacked, tuple(keywords), tuple(ignored))
    return {name: named[name] for name in parameters if name in named}, form


def _mismatch_cost(value: Any, parameter: Any) -> float:
    """0 for a value of the parameter's own type, more where torch would convert it, infinite where it would not."""
    wanted = str(parameter.real_type)
    if value is None:
        return 0 if wanted.startswith("Optional") else _NEVER
    if "List[int]" in str(parameter.type):
        return 0.5
    if isinstance(value, (list, tuple)) != ("List" in wanted):
        return _NEVER
    if isinstance(value, (list, tuple)):
        return 0.5 if "Tensor" not in wanted or tensors_in(value) else _NEVER
    if isinstance(value, torch.Tensor):
        return 0 if "Tensor" in wanted else 2 if value.dim() == 0 else _NEVER
    if isinstance(value, (torch.dtype, str)):
        words = ("ScalarType",) if isinstance(value, torch.dtype) else ("str", "Device")
        return 0 if any(word in wanted for word in words) else _NEVER
    if "Tensor" in wanted:
        return 1 if isinstance(value, (int, float, torch.SymInt)) and parameter.name == "other" else _NEVER
    if any(word in wanted for word in ("ScalarType", "str")):
        return _NEVER
    return 0 if isinstance(value, bool) == ("bool" in wanted) else 0.25
