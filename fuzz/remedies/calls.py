"""Resolves a call of a torch function to the ATen operator that it reaches, with its arguments by name."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes
from torch.utils._pytree import tree_leaves

#: Python's operators and NumPy's keywords, under their names in ATen.
ATEN_NAMES = {
    "__eq__": "eq", "__ne__": "ne", "__lt__": "lt", "__le__": "le", "__gt__": "gt", "__ge__": "ge",
    "__invert__": "bitwise_not", "__matmul__": "matmul", "__rand__": "bitwise_and", "__ror__": "bitwise_or",
    "T": "numpy_T", "axis": "dim", "keepdims": "keepdim",
}  # fmt: skip


class AtenCall(NamedTuple):
    """One call of an ATen operator."""

    op: Any
    args: dict[str, Any]  # the arguments that were given, by their names in the operator's schema
    result: Any  # the result of the original call; read only its dtype, shape and layout

    @property
    def name(self) -> str:
        return op_name(self.op)

    @property
    def first(self) -> str:
        """The name of the first argument."""
        return next(iter(self.args))

    @property
    def types(self) -> dict[str, str]:
        return {parameter.name: str(parameter.real_type) for parameter in self.op._schema.arguments}

    def rerun(self, /, **changes: Any) -> Any:
        """Runs the operator with some arguments replaced."""
        return run_op(self.op, self.args | changes)


def op_name(func: Any) -> str:
    name = getattr(func, "__name__", "").partition(".")[0]
    name = getattr(func.__self__, "__name__", "") if name == "__get__" else name
    return ATEN_NAMES.get(name, name)


def tensors_in(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, torch.Tensor)]


def fixed_shape(tensor: torch.Tensor) -> list[int]:
    """The shape as plain integers, which tracing and export treat as constants."""
    with uncaptured():
        return [int(size) for size in tensor.shape]


def with_rank(tensor: torch.Tensor, rank: int, axis: int = 0) -> torch.Tensor:
    while tensor.dim() < rank:
        tensor = tensor.unsqueeze(axis)
    return tensor


@contextlib.contextmanager
def uncaptured() -> Iterator[None]:
    """Runs code on real tensors, hidden from tracing and export."""
    tracing, set_tracing = torch._C._get_tracing_state(), vars(torch._C)["_set_tracing_state"]
    set_tracing(None)
    try:
        with _disable_current_modes(), contextlib.ExitStack() as popped:
            while torch._C._len_torch_function_stack():
                popped.enter_context(torch.overrides._pop_mode_temporarily())
            yield
    finally:
        set_tracing(tracing)


def view_key(tensor: torch.Tensor) -> tuple[Any, ...]:
    """A key that is equal for identical views of one storage. `id` differs between an op and its Python wrapper."""
    with uncaptured():
        return tensor.untyped_storage()._cdata, tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


def as_args_kwargs(op: Any, named: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Splits named arguments into (args, kwargs), passing as many as possible by position."""
    args, kwargs = [], dict(named)
    for parameter in op._schema.arguments:
        if parameter.kwarg_only or parameter.name not in kwargs:
            break
        args.append(kwargs.pop(parameter.name))
    return args, kwargs


def run_op(op: Any, named: dict[str, Any]) -> Any:
    """Runs an op. Traced sizes arrive as tensors, which the tracer follows only through torch's Python functions."""
    args, kwargs = as_args_kwargs(op, named)
    numbers = [named.get(parameter.name) for parameter in op._schema.arguments if "Tensor" not in str(parameter.type)]
    if not tensors_in(numbers):
        return op(*args, **kwargs)
    owner = next(
        space for space in (torch._C._VariableFunctions, torch._C._nn, torch.Tensor) if hasattr(space, op_name(op))
    )
    return getattr(owner, op_name(op))(*args, **kwargs)


def read_call(func: Any, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The overload that fits best, and its arguments by name. Raises ValueError if none fits."""
    if isinstance(func, torch._ops.OpOverload):
        return func, dict(zip((parameter.name for parameter in func._schema.arguments), args, strict=False)) | kwargs
    packet = getattr(torch.ops.aten, op_name(func))
    if func is torch.Tensor.where:
        args = (args[1], args[0], *args[2:])
    fits = []
    for op in (getattr(packet, overload) for overload in packet.overloads()):
        named = bind_arguments(op, list(args), kwargs)
        if named is not None and torch._C._dispatch_has_kernel(op.name()):
            cost = sum(mismatch_cost(named[arg.name], arg) for arg in op._schema.arguments if arg.name in named)
            if cost < float("inf"):
                fits.append((cost, op, named))
    return min(fits, key=lambda fit: fit[0])[1:]


def bind_arguments(op: Any, args: list[Any], kwargs: dict[str, Any]) -> dict[str, Any] | None:
    """The arguments by their names in this overload's schema, or None if they do not fit it."""
    parameters = {parameter.name: parameter for parameter in op._schema.arguments}
    positional = [name for name, parameter in parameters.items() if not parameter.kwarg_only]
    if len(args) > len(positional) > 0 and "List[int]" in str(parameters[positional[-1]].type):
        args[len(positional) - 1 :] = [args[len(positional) - 1 :]]  # as in x.view(2, 3)
    named = dict(zip(positional, args, strict=False))
    for key, value in kwargs.items():
        named[key if key in parameters else "self" if key == "input" else ATEN_NAMES.get(key, key)] = value
    named = {key: value for key, value in named.items() if key in parameters or value not in (None, False)}
    needed = {name for name, parameter in parameters.items() if not parameter.has_default_value()}
    named |= {name: None for name in needed - set(named) if "Optional" in str(parameters[name].type)}
    if len(args) > len(positional) or not needed <= set(named) <= set(parameters):
        return None
    for name, value in named.items():
        if "List[int]" in str(parameters[name].type) and value is not None:
            named[name] = list(value) if isinstance(value, (list, tuple)) else [value]
    return {name: named[name] for name in parameters if name in named}


def mismatch_cost(value: Any, parameter: Any) -> float:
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
