"""Rewrites that replace an op by torch's own decomposition of it."""

import re
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_pre_dispatch, enable_python_dispatcher
from torch._subclasses.schema_check_mode import SchemaCheckMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from fuzz.remedies.calls import AtenCall, as_args_kwargs, fixed_shape, op_name, tensors_in, uncaptured, view_key


def as_strided_by_indexing(x: torch.Tensor, size: list[int], stride: list[int], offset: int = 0) -> torch.Tensor:
    """`as_strided`, computed with `index_select`."""
    if not x.is_contiguous() or x.storage_offset():
        raise ValueError("the tensor must be contiguous, with no storage offset")
    count = int(x.numel())
    with uncaptured():
        positions = torch.arange(count).as_strided(size, stride, offset).flatten().clone()
    return x.reshape(-1).index_select(0, positions).reshape(size)


#: Internal ops that torch's decompositions call and converters lack, each with an ordinary equivalent.
ORDINARY = {
    "_unsafe_index": torch.ops.aten.index.Tensor,
    "_unsafe_index_put": torch.ops.aten.index_put.default,
    "_unsafe_view": torch.ops.aten.reshape.default,
    "mT": lambda x: x.transpose(-2, -1),
    "as_strided": as_strided_by_indexing,
    "lift_fresh": lambda x: x,
    "alias": lambda x: x,
    "detach_": lambda x: x,
}


def ordinary(func: Any) -> Any:
    """An equivalent of `func` that converters support, or `func` itself."""
    if re.search("full|fill|scalar_tensor", op_name(func)):  # the tracer cannot record a bool as a fill value
        return lambda *args, **kwargs: func(*(int(arg) if isinstance(arg, bool) else arg for arg in args), **kwargs)
    is_op = isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket))
    return getattr(func, "impl_aten", ORDINARY.get(op_name(func), func)) if is_op else func


class InOrdinaryOps(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return ordinary(func)(*args, **(kwargs or {}))


class OpRecorder(SchemaCheckMode):
    """Records the ops that code calls. Only modes of this base class see ops before torch decomposes them."""

    def __init__(self) -> None:
        TorchDispatchMode.__init__(self, torch._C.DispatchKey.PreDispatch)
        self.calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        by_position = op_name(func) == "index" and all(index.dtype != torch.bool for index in tensors_in(args[1]))
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags) and not by_position:
            raise ValueError("the decomposition depends on values")
        result = func(*args, **(kwargs or {}))
        if tensors_in(result):
            self.calls.append((func, args, kwargs or {}, result))
        return result


def decomposition_of(op: Any) -> Any:
    def decomposition(*args: Any, **kwargs: Any) -> Any:
        with InOrdinaryOps():
            return decomposition_table[op](*args, **kwargs)

    return decomposition


def replayed(call: AtenCall, decomposition: Any) -> Any:
    """Records the decomposition's ops on zeros, then replays them on the operands. Sizes become constants."""
    operands = tensors_in([value for name, value in call.args.items() if "Tensor" in call.types[name]])
    shapes = [fixed_shape(x) for x in operands]
    with uncaptured():
        zeros = {id(x): torch.zeros(shape, dtype=x.dtype) for x, shape in zip(operands, shapes, strict=True)}
        named = tree_map_only(torch.Tensor, lambda x: zeros[id(x)] if id(x) in zeros else x.item(), call.args)
        args, kwargs = as_args_kwargs(call.op, named)
        with enable_python_dispatcher(), enable_pre_dispatch(), OpRecorder() as recorder:
            result = decomposition(*args, **kwargs)
    values = {view_key(zeros[id(x)]): x for x in operands}
    pure = not any(op._schema.is_mutable or torch.Tag.nondeterministic_seeded in op.tags for op, *_ in recorder.calls)
    for func, args, kwargs, results in recorder.calls:
        if pure and not any(view_key(x) in values for x in tensors_in((args, kwargs))):
            continue  # its result is a constant
        is_no_op = op_name(func) in ("to", "contiguous") and results is args[0]
        args, kwargs = tree_map_only(torch.Tensor, lambda x: values.get(view_key(x), x), (args, kwargs))
        kwargs = {key: value for key, value in kwargs.items() if key not in ("memory_format", "pin_memory")}
        found = args[0] if is_no_op else ordinary(func)(*args, **kwargs)
        values.update(zip(map(view_key, tensors_in(results)), tensors_in(found), strict=True))
    return [values[view_key(x)] if view_key(x) in values else x.clone() for x in tensors_in(result)]


def decomposed(call: AtenCall) -> Any:
    """Replaces the op by its entry in torch's decomposition table."""
    return replayed(call, decomposition_of(call.op))


def composite_parts(call: AtenCall) -> Any:
    """Replaces a composite op by the ops that its own kernel calls."""
    return replayed(call, call.op.decompose)


def decomposed_at_any_size(call: AtenCall) -> Any:
    """Replaces the op by its entry in torch's decomposition table, and keeps sizes dynamic."""
    args, kwargs = as_args_kwargs(call.op, call.args)
    if call.name == "narrow":  # torch's own decomposition makes the sizes static
        return narrowed_by_slices(*args, **kwargs)
    return decomposition_of(call.op)(*args, **kwargs)


def narrowed_by_slices(x: torch.Tensor, dim: int, start: Any, length: Any) -> torch.Tensor:
    """`narrow` as two slices. One would not do, since `start + length` is the wrong end for a negative start."""
    before = (slice(None),) * (dim % x.dim())
    if type(start) is not int or start != 0:
        x = x[(*before, slice(start, None))]
    return x[(*before, slice(None, length))]
