"""Which of the tensors and ops in a running model a case can hold."""

import functools
from typing import Any

import torch
from torch._C._functorch import is_functorch_wrapped_tensor
from torch.utils._pytree import tree_leaves

from fuzz.case.dtypes import DTYPES
from fuzz.case.model import PROFILER_OPS, QUANTISED_OPS, CaseError
from fuzz.eager.arrays import dtype_name
from fuzz.eager.operators import find_operator


def is_transformed(value: Any) -> bool:
    """Whether it is a tensor inside `vmap`, `grad` or another of `torch.func`'s transforms."""
    return isinstance(value, torch.Tensor) and is_functorch_wrapped_tensor(value)


def is_plain(tensor: torch.Tensor) -> bool:
    """Whether it is a block of values in memory, unlike a sparse or nested tensor, or one that wraps another."""
    is_wrapper = torch._C._dispatch_keys(tensor).has(torch._C.DispatchKey.Python) or is_transformed(tensor)
    return tensor.layout == torch.strided and not (is_wrapper or tensor.is_nested or tensor.is_meta)


def can_be_leaf(tensor: torch.Tensor) -> bool:
    return dtype_name(tensor.dtype) in DTYPES and is_plain(tensor)


@functools.cache
def can_be_step(op: str) -> bool:
    if not (op.startswith("aten.") or op in PROFILER_OPS or op in QUANTISED_OPS):
        return False
    try:
        find_operator(op)
    except CaseError:
        return False
    return True


def written_arguments(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[torch.Tensor]:
    if not func._schema.is_mutable:
        return []
    parameters = func._schema.arguments
    given = {parameter.name: value for parameter, value in zip(parameters, args, strict=False)} | kwargs
    written = [given.get(param.name) for param in parameters if param.alias_info and param.alias_info.is_write]
    return [tensor for tensor in tree_leaves(written) if isinstance(tensor, torch.Tensor) and is_plain(tensor)]


@functools.cache
def without_out(func: Any) -> Any:
    """For an op with a single `out=` argument, the overload that returns a new tensor instead. Else None."""

    def signature(op: Any) -> list[tuple[str, str]]:
        return [(argument.name, str(argument.type)) for argument in op._schema.arguments]

    if [argument.name for argument in func._schema.arguments if argument.is_out] != ["out"]:
        return None
    overloads = (getattr(func.overloadpacket, name) for name in func.overloadpacket.overloads())
    return next((op for op in overloads if signature(op) == signature(func)[:-1]), None)


def is_custom_function(func: Any) -> bool:
    """Whether it is an op from outside ATen that takes a tensor, and neither writes into one nor returns a view."""
    takes_tensors = any("Tensor" in str(argument.type) for argument in func._schema.arguments)
    return func.namespace != "aten" and takes_tensors and not (func._schema.is_mutable or func.is_view)
