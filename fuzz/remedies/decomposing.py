"""Rewrites an op as the ops that torch itself defines it by."""

import re
from typing import Any

import torch
from torch._decomp import decomposition_table
from torch._dispatch.python import enable_pre_dispatch, enable_python_dispatcher
from torch._subclasses.schema_check_mode import SchemaCheckMode
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from fuzz.remedies.calls import Call, fixed_shape, in_order, op_name, place_of, tensors_in, uncaptured


def picked_by_strides(x: torch.Tensor, size: list[int], stride: list[int], offset: int = 0) -> torch.Tensor:
    if not x.is_contiguous() or x.storage_offset():
        raise ValueError("the strides count in memory that is laid out otherwise")
    count = int(x.numel())
    with uncaptured():
        positions = torch.arange(count).as_strided(size, stride, offset).flatten().clone()
    return x.reshape(-1).index_select(0, positions).reshape(size)


#: What torch's decompositions call, but converters do not know, each with its ordinary form.
ORDINARY = {
    "_unsafe_index": torch.ops.aten.index.Tensor,
    "_unsafe_index_put": torch.ops.aten.index_put.default,
    "_unsafe_view": torch.ops.aten.reshape.default,
    "mT": lambda x: x.transpose(-2, -1),
    "as_strided": picked_by_strides,
    "lift_fresh": lambda x: x,
    "alias": lambda x: x,
    "detach_": lambda x: x,
}


def ordinary(func: Any) -> Any:
    if re.search("full|fill|scalar_tensor", op_name(func)):  # the tracer cannot write down a bool as a number
        return lambda *args, **kwargs: func(*(int(it) if isinstance(it, bool) else it for it in args), **kwargs)
    is_op = isinstance(func, (torch._ops.OpOverload, torch._ops.OpOverloadPacket))
    return getattr(func, "impl_aten", ORDINARY.get(op_name(func), func)) if is_op else func


class InOrdinaryOps(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return ordinary(func)(*args, **(kwargs or {}))


class Listing(SchemaCheckMode):
    """Lists the ops that code calls. Only modes of this class see them before torch has taken them apart."""

    def __init__(self) -> None:
        TorchDispatchMode.__init__(self, torch._C.DispatchKey.PreDispatch)
        self.calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        by_position = op_name(func) == "index" and all(each.dtype != torch.bool for each in tensors_in(args[1]))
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


def replayed(call: Call, decomposition: Any) -> Any:
    """Lists the decomposition's ops on zeros, then runs those on the operands. Any size that it reads is fixed."""
    operands = tensors_in([value for name, value in call.args.items() if "Tensor" in call.types[name]])
    shapes = [fixed_shape(each) for each in operands]
    with uncaptured():
        zeros = {id(it): torch.zeros(shape, dtype=it.dtype) for it, shape in zip(operands, shapes, strict=True)}
        named = tree_map_only(torch.Tensor, lambda it: zeros[id(it)] if id(it) in zeros else it.item(), call.args)
        args, kwargs = in_order(call.op, named)
        with enable_python_dispatcher(), enable_pre_dispatch(), Listing() as listing:
            result = decomposition(*args, **kwargs)
    values = {place_of(zeros[id(each)]): each for each in operands}
    pure = not any(it._schema.is_mutable or torch.Tag.nondeterministic_seeded in it.tags for it, *_ in listing.calls)
    for func, args, kwargs, results in listing.calls:
        if pure and not any(place_of(each) in values for each in tensors_in((args, kwargs))):
            continue  # its result is a constant
        idle = op_name(func) in ("to", "contiguous") and results is args[0]
        args, kwargs = tree_map_only(torch.Tensor, lambda it: values.get(place_of(it), it), (args, kwargs))
        kwargs = {key: value for key, value in kwargs.items() if key not in ("memory_format", "pin_memory")}
        found = args[0] if idle else ordinary(func)(*args, **kwargs)
        values.update(zip(map(place_of, tensors_in(results)), tensors_in(found), strict=True))
    return [values[place_of(it)] if place_of(it) in values else it.clone() for it in tensors_in(result)]


def decomposed(call: Call) -> Any:
    """By torch's table of decompositions."""
    return replayed(call, decomposition_of(call.op))


def composite_parts(call: Call) -> Any:
    """By the op's own kernel, where that only calls other ops."""
    return replayed(call, call.op.decompose)


def decomposed_at_any_size(call: Call) -> Any:
    """By torch's table of decompositions, reading sizes as the model runs."""
    args, kwargs = in_order(call.op, call.args)
    if call.name == "narrow":  # torch's own decomposition reads the sizes as numbers
        return narrowed_by_slices(*args, **kwargs)
    return decomposition_of(call.op)(*args, **kwargs)


def narrowed_by_slices(x: torch.Tensor, dim: int, start: Any, length: Any) -> torch.Tensor:
    """Two slices, since `start + length` is no end for a negative start."""
    before = (slice(None),) * (dim % x.dim())
    if type(start) is not int or start != 0:
        x = x[(*before, slice(start, None))]
    return x[(*before, slice(None, length))]
