"""A call of a torch function, read as the ATen operator that it reaches."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

#: Python's operators and NumPy's keywords, under their names in ATen.
SPELLINGS = {
    "__eq__": "eq", "__ne__": "ne", "__lt__": "lt", "__le__": "le", "__gt__": "gt", "__ge__": "ge",
    "__invert__": "bitwise_not", "__matmul__": "matmul", "__rand__": "bitwise_and", "__ror__": "bitwise_or",
    "T": "numpy_T", "axis": "dim", "keepdims": "keepdim",
}  # fmt: skip


class Call(NamedTuple):
    op: Any
    args: dict[str, Any]  # those that were given, under their names in the operator's schema
    result: Any  # what the call gives as it stands, to be read only for its types and layout

    @property
    def name(self) -> str:
        return op_name(self.op)

    @property
    def first(self) -> str:
        return next(iter(self.args))

    @property
    def types(self) -> dict[str, str]:
        return {each.name: str(each.real_type) for each in self.op._schema.arguments}

    def again(self, /, **changes: Any) -> Any:
        return run_op(self.op, self.args | changes)


def op_name(func: Any) -> str:
    name = getattr(func, "__name__", "").partition(".")[0]
    name = getattr(func.__self__, "__name__", "") if name == "__get__" else name
    return SPELLINGS.get(name, name)


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(value) if isinstance(each, torch.Tensor)]


def fixed_shape(tensor: torch.Tensor) -> list[int]:
    with uncaptured():
        return [int(size) for size in tensor.shape]


def with_rank(tensor: torch.Tensor, rank: int, axis: int = 0) -> torch.Tensor:
    while tensor.dim() < rank:
        tensor = tensor.unsqueeze(axis)
    return tensor


@contextlib.contextmanager
def uncaptured() -> Iterator[None]:
    """What is computed here is real, and neither tracing nor export sees how."""
    tracing, set_tracing = torch._C._get_tracing_state(), vars(torch._C)["_set_tracing_state"]
    set_tracing(None)
    try:
        with _disable_current_modes(), contextlib.ExitStack() as popped:
            while torch._C._len_torch_function_stack():
                popped.enter_context(torch.overrides._pop_mode_temporarily())
            yield
    finally:
        set_tracing(tracing)


def place_of(tensor: torch.Tensor) -> tuple[Any, ...]:
    """Equal for tensors that read the same memory alike. `torch.ones` gives another object than its operator did."""
    with uncaptured():
        return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def in_order(op: Any, named: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    args, kwargs = [], dict(named)
    for each in op._schema.arguments:
        if each.kwarg_only or each.name not in kwargs:
            break
        args.append(kwargs.pop(each.name))
    return args, kwargs


def run_op(op: Any, named: dict[str, Any]) -> Any:
    """The tracer gives sizes as tensors, and follows them only through torch's Python functions."""
    args, kwargs = in_order(op, named)
    numbers = [named.get(each.name) for each in op._schema.arguments if "Tensor" not in str(each.type)]
    if not tensors_in(numbers):
        return op(*args, **kwargs)
    owner = next(
        each for each in (torch._C._VariableFunctions, torch._C._nn, torch.Tensor) if hasattr(each, op_name(op))
    )
    return getattr(owner, op_name(op))(*args, **kwargs)


def read_call(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The overload that fits best, and its arguments by name. Raises ValueError if none fits."""
    if isinstance(func, torch._ops.OpOverload):
        return func, dict(zip((each.name for each in func._schema.arguments), args, strict=False)) | kwargs
    packet = getattr(torch.ops.aten, op_name(func))
    if func is torch.Tensor.where:
        args = (args[1], args[0], *args[2:])
    fits = []
    for op in (getattr(packet, each) for each in packet.overloads()):
        named = named_for(op, list(args), kwargs)
        if named is not None and torch._C._dispatch_has_kernel(op.name()):
            strain = sum(misfit(named[each.name], each) for each in op._schema.arguments if each.name in named)
            fits += [(strain, op, named)] * (strain < float("inf"))
    return min(fits, key=lambda each: each[0])[1:]


def named_for(op: Any, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    parameters = {each.name: each for each in op._schema.arguments}
    positional = [name for name, each in parameters.items() if not each.kwarg_only]
    if len(args) > len(positional) > 0 and "List[int]" in str(parameters[positional[-1]].type):
        args[len(positional) - 1 :] = [args[len(positional) - 1 :]]  # as in x.view(2, 3)
    named = dict(zip(positional, args, strict=False))
    for key, value in kwargs.items():
        named[key if key in parameters else "self" if key == "input" else SPELLINGS.get(key, key)] = value
    named = {key: value for key, value in named.items() if key in parameters or value not in (None, False)}
    needed = {name for name, each in parameters.items() if not each.has_default_value()}
    named |= {name: None for name in needed - set(named) if "Optional" in str(parameters[name].type)}
    if len(args) > len(positional) or not needed <= set(named) <= set(parameters):
        return None
    for name, value in named.items():
        if "List[int]" in str(parameters[name].type) and value is not None:
            named[name] = list(value) if isinstance(value, (list, tuple)) else [value]
    return {name: named[name] for name in parameters if name in named}


def misfit(value: Any, parameter: Any) -> float:
    """0 for a value of the parameter's own type, more where torch would convert it, infinite where it would not."""
    wanted, never = str(parameter.real_type), float("inf")
    if value is None:
        return 0 if wanted.startswith("Optional") else never
    if isinstance(value, (list, tuple)) != ("List" in wanted):
        return never
    if isinstance(value, (list, tuple)):
        return 0.5 if "Tensor" not in wanted or tensors_in(value) else never
    if isinstance(value, torch.Tensor):
        return 0 if "Tensor" in wanted else 2 if value.dim() == 0 else never
    if isinstance(value, (torch.dtype, str)):
        words = ("ScalarType",) if isinstance(value, torch.dtype) else ("str", "Device")
        return 0 if any(word in wanted for word in words) else never
    if "Tensor" in wanted:
        return 1 if isinstance(value, (int, float, torch.SymInt)) and parameter.name == "other" else never
    if any(word in wanted for word in ("ScalarType", "str")):
        return never
    return 0 if isinstance(value, bool) == ("bool" in wanted) else 0.25
