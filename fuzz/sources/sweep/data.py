"""Gives a call's operands another dtype, or values at the edges of their dtype."""

import enum
import functools
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch

from fuzz.case.dtypes import int_range, kind
from fuzz.case.model import Tensor, references
from fuzz.eager.arrays import encode_number
from fuzz.sources.sweep.call import Call
from fuzz.sources.sweep.seeds import SIDE


class Edge(enum.Enum):
    """A set of values. They are apart because one huge or infinite value leaves a whole sum without a bound."""

    SIGNS = enum.auto()  # mixed signs, both zeros, halves and whole numbers
    TIES = enum.auto()
    NEGATIVE = enum.auto()  # so that a maximum which starts from zero, or pads with it, is wrong
    MASKS = enum.auto()  # what models add to the scores that they want ignored
    EXPONENTS = enum.auto()  # on either side of where exp, or its square, overflows
    BEYOND_24_BITS = enum.auto()  # integers that float32 cannot hold
    ENDS = enum.auto()  # of the dtype's range
    INFINITE = enum.auto()
    NAN = enum.auto()


_FLOAT_SIGNS = (-2.5, 1, 0.0, -19.25, 0.5, 2, -1, -0.0, 7, -0.5, 1.5, 3, -0.125, 20.5, -3, 6, 0.75, -90, 2.5, 100)
_INT_SIGNS = (19, -7, 0, 3, -90, 1, -1, 2, -3, 100, 6, -2, 5, 64)


def edges_for(dtype: str) -> list[Edge]:
    """Kernels share most of their code between dtypes, so only the usual ones get every set."""
    further = {
        "float32": [Edge.TIES, Edge.NEGATIVE, Edge.MASKS, Edge.EXPONENTS, Edge.INFINITE, Edge.NAN],
        "float16": [Edge.MASKS, Edge.EXPONENTS, Edge.INFINITE],
        "int32": [Edge.NEGATIVE, Edge.BEYOND_24_BITS],
        "int64": [Edge.TIES, Edge.BEYOND_24_BITS],
    }
    return [Edge.SIGNS] if dtype == "bool" else [Edge.SIGNS, Edge.ENDS, *further.get(dtype, [])]


@functools.cache
def edge_values(edge: Edge, dtype: str, int_bits: int = 64) -> list[Any]:
    """Where operands meet in pairs, only the first `SIDE` are used. `int_bits` is all that the backend keeps."""
    if dtype == "bool":
        return [True, False, False]
    if kind(dtype) == "float":
        return [encode_number(float(value)) for value in _floats(edge, torch.finfo(getattr(torch, dtype)))]
    own = int_range(dtype)
    low, high = max(own.start, -(2 ** (int_bits - 1))), min(own.stop, 2 ** (int_bits - 1)) - 1
    values = {
        Edge.SIGNS: _INT_SIGNS,
        Edge.TIES: (1, -1, 1, 0, -1),
        Edge.NEGATIVE: (-3, -1, -20, -7, -2),
        Edge.BEYOND_24_BITS: (2**24 + 1, 3, 2**24, -(2**24) - 3, 1, 2**24 + 2, -7, 123456789, 2, 2**40 + 1, -(2**33)),
        Edge.ENDS: (high, 1, low, -2, high - 1, 0, low + 1, 2, high // 2 + 1),
    }[edge]
    return [abs(value) if low == 0 else value for value in values if low <= value <= high or (value < low == 0)]


def _floats(edge: Edge, limits: torch.finfo) -> list[float]:
    top, root = round(math.log(limits.max) * 4) / 4, math.sqrt(limits.max)
    values = {
        Edge.SIGNS: _FLOAT_SIGNS,
        Edge.TIES: (1, -1, 1, 0.0, -1, -0.0, 1),
        Edge.NEGATIVE: (-3, -0.5, -20.25, -7, -1.5),
        Edge.MASKS: (0.5, -1e4, -1.25, -65504, 2, -1e9, -1e30, limits.min),
        Edge.EXPONENTS: (top - 0.25, 0.5, 0.25 - top, top + 1, -top - 1, top / 2 + 1, -2, -top / 2 - 1, top - 1),
        Edge.ENDS: (
            *(limits.max, 1, limits.min, limits.tiny, -0.5, 2 * root, -limits.tiny / 4, 0, 2, -2 * root),
            *(1 / limits.eps + 1, 0.5 / root, 1 - limits.eps / 2, 1 + limits.eps, limits.eps / 4, 0.5 - limits.eps / 4),
        ),
        Edge.INFINITE: (0.5, -math.inf, -1, 0, 2, math.inf, -3, 1, -math.inf, 1.5, -0.25, 4, -2),
        Edge.NAN: (0.5, -1, math.nan, 0, 2, -3, 1),
    }[edge]
    return [value for value in values if not math.isfinite(value) or abs(value) <= limits.max]


def with_edge(call: Call, edge: Edge, int_bits: int = 64) -> Call | None:
    """Operands of one shape get every pair of the values. Otherwise only the main operand gets them."""
    free = {name: tensor for name, tensor in call.operands.items() if name not in call.structural}
    if not free:
        return None
    first = next(iter(free))
    paired = {name: tensor for name, tensor in free.items() if tensor.shape == free[first].shape}
    for has_zero in (True, False):  # eager refuses an integer division by zero
        filled = {}
        for place, (name, tensor) in enumerate(paired.items()):
            values = edge_values(edge, tensor.dtype, int_bits)[: SIDE if len(paired) > 1 else None]
            values = values if has_zero or (not place and len(paired) > 1) else [value or 1 for value in values]
            count = len(values)
            data = [values[(index + place * (index // count + 1)) % count] for index in range(tensor.size)]
            filled[name] = replace(tensor, data=data)
        if (result := call.with_leaves(filled)).evaluated:
            return result
    return None


def with_masks(call: Call, value: bool) -> Call:
    """With each mask all true, or all false."""
    names = references([call.arguments.get("mask"), call.arguments.get("condition")])
    masks = {name: tensor for name, tensor in call.tensors.items() if name in names}
    return call.with_leaves({name: replace(mask, data=[value] * mask.size) for name, mask in masks.items()})


def retyped(call: Call, dtype: str) -> Call:
    """Scalars follow, so that an integer call stays one. An op without operands gets the dtype as an argument."""
    if call.main is None:
        takes_dtype = any(parameter.name == "dtype" for parameter in call.parameters)
        call = call.with_arguments(dtype=f"torch.{dtype}") if takes_dtype else call
    elif call.main.dtype == dtype:
        return call
    scalars = {
        name: _converted(value, dtype)
        for name in call.scalar_parameters
        if kind(dtype) != "float" and isinstance(value := call.arguments.get(name), (int, float))
    }
    return with_dtypes(call, dict.fromkeys(call.operands, dtype)).with_arguments(**scalars)


def with_dtypes(call: Call, dtypes: Mapping[str, str]) -> Call:
    """`dtypes` are by the names of leaves."""
    return call.with_leaves(
        {name: _as(call.leaves[name], dtype, name in call.structural) for name, dtype in dtypes.items()}
    )


def without_negatives(call: Call) -> Call:
    """For a cast to an unsigned dtype, which is undefined for a negative float."""
    free = {name: tensor for name, tensor in call.operands.items() if name not in call.structural}
    return call.with_leaves(
        {
            name: replace(tensor, data=[abs(value) for value in tensor.data or ()])
            for name, tensor in free.items()
            if tensor.dtype != "bool"
        }
    )


def _as(tensor: Tensor, dtype: str, keeps_order: bool) -> Tensor:
    values = tensor.data or []
    if keeps_order and dtype.startswith("u"):
        values = [max(value, 0) for value in values]
    return replace(tensor, dtype=dtype, data=[_converted(value, dtype) for value in values])


def _converted(value: float, dtype: str) -> Any:
    """Rounds away from zero, so that a divisor stays nonzero."""
    if kind(dtype) != "int":
        return value > 0 if dtype == "bool" else float(value)
    size = min(math.ceil(abs(value)), int_range(dtype).stop - 1)
    return -size if value < 0 and not dtype.startswith("u") else size
