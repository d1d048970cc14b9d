"""Moves one argument of a call to a boundary that its recipe may never draw. The schema says which apply.

Eager does not check every argument, and some that it accepts have no defined result. So only parameters that it does
check are moved, and nothing that indices were drawn to fit.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from fuzz.case.dtypes import int_range, kind
from fuzz.case.model import Role, Tensor, references
from fuzz.eager.operators import Parameter, is_axis
from fuzz.sources.sweep.call import Call

_POSITIONS = frozenset("start end index diagonal offset shifts".split())
_COUNTS = frozenset("k length split_size chunks size step repeats n m steps".split())
_WINDOWS = frozenset("kernel_size stride padding dilation output_padding".split())
#: Scalars that stand for an element of a tensor, unlike a factor, a norm's order or the length of a ramp.
_ELEMENTS = frozenset("self other value fill_value s min max min_val max_val threshold".split())
#: Eager cuts a fraction here before it counts the elements of an int64 ramp, against its own docs.
_RAMPS = frozenset({"start", "end", "step"})
_FACTORS: dict[str, tuple[Any, ...]] = {"float": (0, 1, -1, 2.5), "int": (0, -1, 3, 2.5), "bool": (True, 2)}
_FURTHER_ELEMENTS: dict[str, tuple[Any, ...]] = {
    "float": (True, -1e9, "inf", "-inf"),
    "int": (True, 2**24 + 1),
    "bool": (False, 0.5),
}


def _has_indices(call: Call) -> bool:
    return any(name not in call.tensors or kind(call.tensors[name].dtype) != "float" for name in call.structural)


def left_out(call: Call) -> Iterator[tuple[str, Call]]:
    """The call without each of its optional arguments."""
    for parameter in () if _has_indices(call) or call.is_internal else call.parameters:
        if parameter.name in call.arguments and not parameter.required:
            yield parameter.name, call.without(parameter.name)


def moved(call: Call) -> Iterator[tuple[tuple[str, int], Call]]:
    """The call with one integer, or list of them, at a boundary. Each comes with a name for that boundary."""
    for parameter in () if _has_indices(call) or call.is_internal else call.parameters:
        if "int" in parameter.type.lower():
            for number, value in enumerate(_integers(call, parameter)):
                yield (parameter.name, number), call.with_arguments(**{parameter.name: value})


def _integers(call: Call, parameter: Parameter) -> list[Any]:
    name, value = parameter.name, call.arguments.get(parameter.name)
    shape, axis = call.main.shape if call.main else [], call.arguments.get("dim", call.arguments.get("dimension"))
    length = shape[axis if isinstance(axis, int) and axis < len(shape) and -axis <= len(shape) else -1] if shape else 2
    places, counts = [0, length - 1, length, length + 1, -1, -length, -length - 1], [0, 1, length, length + 1]
    optional: list[Any] = [None] if parameter.type.startswith("Optional") else []
    if "List" not in parameter.type:
        return places + optional if name in _POSITIONS else counts if name in _COUNTS else []
    if is_axis(name):
        return [[], list(range(len(shape))), [-1 - place for place in range(len(shape))], *optional]
    if not value:
        return []
    if name in _POSITIONS:
        return [[place] * len(value) for place in (0, length, -length - 1)]
    widths = [[width] * len(value) for width in (0, length - 1)] if name in ("pad", "padding") else []
    return widths + ([value[:1]] if name in _WINDOWS and len(set(value)) == 1 else [])


def scalars_for(parameter: str, dtype: str, int_bits: int) -> list[Any]:
    """Values for a scalar beside operands of this dtype. Eager would wrap a large one that the dtype cannot hold.

    `int_bits` is all that the backend keeps of an integer.
    """
    of_kind = kind(dtype)
    values = [*_FACTORS[of_kind], *(_FURTHER_ELEMENTS[of_kind] if parameter in _ELEMENTS else ())]
    if of_kind == "float" and dtype != "float16" and parameter not in _RAMPS:
        values.append(2 ** (int_bits - 1) - 1)
    if of_kind != "int":
        return values
    return [value for value in values if value < int_range(dtype).stop and not (parameter in _RAMPS and value % 1)]


def reshaped(call: Call) -> Iterator[tuple[str, Call]]:
    """Degenerate shapes that eager takes for some ops, and that their recipes never give."""
    if call.is_internal or len(call.program.steps) > 1 or not call.main:
        return
    yield "0-dim", _of_rank_zero(call)
    indices = [name for key in ("index", "indices") for name in references(call.arguments.get(key))]
    if indices and all(call.tensors[name].dtype == "int64" for name in indices):
        yield "int32 indices", call.with_leaves({name: replace(call.tensors[name], dtype="int32") for name in indices})
        others = list(call.tensors.items())[1:]
        axis = call.arguments.get("dim") or 0
        yield "no indices", call.with_leaves({name: _emptied(tensor, axis) for name, tensor in others})
    if tensors := call.arguments.get("tensors"):
        nothing = Tensor(role=Role.INPUT, dtype=call.main.dtype, shape=[0], data=[])
        yield "empty member", call.with_leaves({"empty": nothing}).with_arguments(tensors=["%empty", *tensors])


def _of_rank_zero(call: Call) -> Call:
    leaves = {
        name: replace(tensor, shape=[], data=(tensor.data or [])[:1] if name in call.operands else [0])
        for name, tensor in call.tensors.items()
    }
    axes = {
        name: value[:1] and [0] if isinstance(value, list) else 0
        for name, value in call.arguments.items()
        if is_axis(name) and value is not None
    }
    return call.with_leaves(leaves).with_arguments(**axes)


def _emptied(tensor: Tensor, axis: int) -> Tensor:
    if not tensor.shape:
        return tensor
    shape = list(tensor.shape)
    shape[axis % len(shape)] = 0
    return replace(tensor, shape=shape, data=[])
