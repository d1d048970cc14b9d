"""Rewrites that call an equivalent op, or drop an op that does nothing."""

import math
from typing import Any

import torch

from fuzz.remedies.calls import AtenCall, as_args_kwargs, fixed_shape, op_name, tensors_in, uncaptured, with_rank
from fuzz.remedies.modes import Remedy

#: For each op, another that takes the same arguments and gives the same values.
EQUIVALENT_OPS = {
    "view": "reshape", "_unsafe_view": "reshape", "reshape": "view", "clip": "clamp", "true_divide": "div",
    "max": "maximum", "min": "minimum", "mm": "matmul", "bmm": "matmul", "concat": "cat", "concatenate": "cat",
    "_unsafe_index": "index", "_to_copy": "to", "lift_fresh_copy": "clone",
}  # fmt: skip
EQUIVALENT_OPS_ON_BOOLS = {
    "__and__": "logical_and", "bitwise_and": "logical_and", "mul": "logical_and", "minimum": "logical_and",
    "__or__": "logical_or", "bitwise_or": "logical_or", "add": "logical_or", "maximum": "logical_or",
    "__xor__": "logical_xor", "bitwise_xor": "logical_xor", "ne": "logical_xor", "bitwise_not": "logical_not",
    "logical_xor": "ne", "amax": "any", "amin": "all",
}  # fmt: skip


def equivalent_op(call: AtenCall) -> Any:
    """Calls an equivalent op instead."""
    args, kwargs = as_args_kwargs(call.op, call.args)
    if call.name.endswith("_with_indices"):  # the indices cost nothing where they are not used
        return getattr(torch.ops.aten, call.name.removesuffix("_with_indices"))(*args, **kwargs), call.rerun()[1]
    if call.name == "reciprocal":
        return torch.div(torch.ones([1] * args[0].dim(), dtype=call.result.dtype), args[0])
    if call.name == "index_put":
        return put_by_scatter(*args, **kwargs)
    on_bools = all(tensor.dtype == torch.bool for tensor in tensors_in(args))
    name = (EQUIVALENT_OPS | EQUIVALENT_OPS_ON_BOOLS if on_bools else EQUIVALENT_OPS)[call.name]
    return (getattr(torch, name, None) or getattr(torch.Tensor, name, getattr(torch.ops.aten, name)))(*args, **kwargs)


def put_by_scatter(x: torch.Tensor, indices: Any, values: torch.Tensor, accumulate: bool = False) -> torch.Tensor:
    """`index_put`, computed with `where` or `scatter`."""
    first, *others = tensors_in(indices)
    if not others and first.dtype == torch.bool and values.numel() == 1:
        after = x.dim() - first.dim() - [index is None for index in indices].index(False)
        mask, value = with_rank(first, first.dim() + after, -1).expand(x.shape), values.reshape([1] * x.dim())
        return torch.where(mask, x + value if accumulate else value, x)
    shape = fixed_shape(x)
    with uncaptured():
        numbered = torch.arange(math.prod(shape)).view(shape)
    positions = torch.ops.aten.index(numbered, indices)
    scatter = torch.scatter_add if accumulate else torch.scatter
    return scatter(x.reshape(-1), 0, positions.reshape(-1), values.expand_as(positions).reshape(-1)).reshape(shape)


def drop_no_op(call: AtenCall) -> Any:
    """Drops an op that returns an identical view of its operand, or a `ceil_mode` that changes no size."""
    if call.args.get("ceil_mode"):
        return call.rerun(ceil_mode=False)
    (x,), (result,) = tensors_in(call.args[call.first]), tensors_in(call.result)
    is_view = result is x or result._base is (x if x._base is None else x._base)
    return x if is_view and (result.stride(), result.storage_offset()) == (x.stride(), x.storage_offset()) else None


class WithoutMarkers(Remedy):
    """Drops the profiler's `record_function` calls, which compute nothing."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return True if op_name(func).startswith("_record_function") else func(*args, **(kwargs or {}))
