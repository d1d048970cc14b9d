"""Checks and conversions that several groups of kernels share."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ..errors import InvalidProgram, NotCovered
from ..registry import Array

# From about this many elements, torch's vectorised loops repay what it costs to call them.
LARGE = 2048


def to_torch(x: Array) -> torch.Tensor:
    """For reading only: a large tensor shares its memory, unless it has negative strides, which torch lacks."""
    if x.size < LARGE or min(x.strides) < 0:
        return torch.from_numpy(np.array(x, order="C"))
    if x.flags.writeable:
        return torch.from_numpy(x)
    with warnings.catch_warnings(action="ignore"):  # torch warns that it cannot keep memory read-only
        return torch.from_numpy(x)


def integers(values: Any) -> list[int]:
    return [int(value) for value in np.ravel(values)]


def is_integer(x: Array) -> bool:
    return x.dtype.kind in "iu"


def axis_of(axis: Any, rank: int) -> int:
    """The axis counted from the front."""
    (index,) = integers(axis)
    if not -rank <= index < rank:
        raise NotCovered(f"axis {index} of a tensor of rank {rank}")
    return index % rank


def axes_of(axes: Any, rank: int) -> tuple[int, ...]:
    """The axes counted from the front; all of them for None."""
    return tuple(range(rank)) if axes is None else tuple(axis_of(axis, rank) for axis in integers(axes))


def broadcast_shape(*shapes: Sequence[int]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise InvalidProgram(f"shapes {' and '.join(map(str, shapes))} do not broadcast") from None


def broadcasts_to(source: Sequence[int], target: Sequence[int]) -> bool:
    aligned = zip(reversed(source), reversed(target), strict=False)
    return len(source) <= len(target) and all(size in (1, wanted) for size, wanted in aligned)


def require_shape(name: str, value: Array, shape: Sequence[int]) -> None:
    """Checks an operand's documented shape. One that a lenient runtime could broadcast or reshape is not judged."""
    if value.shape == tuple(shape):
        return
    message = f"{name} has shape {value.shape}, not {tuple(shape)}"
    if broadcasts_to(value.shape, shape) or value.size == np.prod(shape):
        raise NotCovered(message)
    raise InvalidProgram(message)


def per_channel(name: str, value: Array, x: Array) -> Array:
    """A vector with one element per channel, shaped to broadcast along axis 1 of `x`."""
    require_shape(name, value, (x.shape[1],))
    return value.reshape((-1,) + (1,) * (x.ndim - 2))


def integer_quotient(x: Array, y: Array) -> Array:
    """`x / y` as an integer, where rounding down and rounding towards zero agree; the docs name neither."""
    if np.any(y == 0):
        raise NotCovered("integer division by zero")
    if np.any((x % y != 0) & ((x < 0) != (y < 0))):
        raise NotCovered("the rounding of a negative integer quotient")
    return x // y
