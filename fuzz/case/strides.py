"""Arithmetic on strides, which are counted in elements, as in torch. Standard library only."""

import math
from collections.abc import Sequence
from enum import StrEnum


class Layout(StrEnum):
    """The ways in which the tensors of real models are not contiguous."""

    CHANNELS_LAST = "channels-last"  # of rank 4
    CHANNELS_LAST_3D = "channels-last 3-D"  # of rank 5
    TRANSPOSED = "transposed"
    SLICED = "sliced"
    EXPANDED = "expanded"


def row_major(shape: Sequence[int]) -> list[int]:
    """The strides that torch gives a new tensor."""
    return [math.prod(max(1, size) for size in shape[axis + 1 :]) for axis in range(len(shape))]


def unless_row_major(shape: Sequence[int], strides: Sequence[int]) -> list[int] | None:
    """The value of `Array.strides`. An axis of size 1 counts too, since torch.export reads the order of all axes."""
    return None if 0 in shape or list(strides) == row_major(shape) else list(strides)


def is_contiguous(shape: Sequence[int], strides: Sequence[int] | None) -> bool:
    """As `Tensor.is_contiguous`, which ignores the stride of an axis of size 1."""
    plain = row_major(shape)
    return strides is None or all(size == 1 or strides[axis] == plain[axis] for axis, size in enumerate(shape))


def is_channels_last(shape: Sequence[int], strides: Sequence[int] | None) -> bool:
    """Whether they are exactly those of `torch.channels_last` or `torch.channels_last_3d`."""
    return strides is not None and len(shape) in (4, 5) and list(strides) == channels_last(shape)


def channels_last(shape: Sequence[int]) -> list[int]:
    """The strides of `torch.channels_last` for rank 4, and of `torch.channels_last_3d` for rank 5."""
    batch, *spatial, channel = row_major([shape[0], *shape[2:], shape[1]])
    return [batch, channel, *spatial]


def transposed(shape: Sequence[int], first: int, second: int) -> list[int]:
    """The strides of a tensor that has this shape after `transpose(first, second)`."""
    stored = list(shape)
    stored[first], stored[second] = stored[second], stored[first]
    strides = row_major(stored)
    strides[first], strides[second] = strides[second], strides[first]
    return strides


def sliced(shape: Sequence[int], axis: int, step: int = 2) -> list[int]:
    """The strides of half of a tensor: its first half along the axis if `step` is 1, or every other element if 2."""
    stored = list(shape)
    stored[axis] *= 2
    strides = row_major(stored)
    strides[axis] *= step
    return strides


def expanded(shape: Sequence[int], axis: int) -> list[int]:
    """The strides of a tensor that was expanded along the axis. Its values must repeat along that axis."""
    stored = list(shape)
    stored[axis] = 1
    strides = row_major(stored)
    strides[axis] = 0
    return strides


def span(shape: Sequence[int], strides: Sequence[int]) -> int:
    """How many elements of memory lie from the first element to the last."""
    return 0 if 0 in shape else 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def restrided(shape: Sequence[int], strides: Sequence[int] | None, new_shape: Sequence[int]) -> list[int] | None:
    """The same layout at other sizes: the order of the axes, the expanded ones, and those with a gap before them.

    At another rank there is no such layout, and the result is None.
    """
    if strides is None or len(shape) != len(new_shape):
        return None
    if list(shape) == list(new_shape):
        return list(strides)
    new, old_extent, new_extent = [0] * len(shape), 1, 1
    for axis in sorted(range(len(shape)), key=lambda axis: (strides[axis], shape[axis] > 1, -axis)):
        if strides[axis]:
            new[axis] = 2 * new_extent if strides[axis] > old_extent else new_extent
            old_extent, new_extent = strides[axis] * shape[axis], new[axis] * new_shape[axis]
    return unless_row_major(new_shape, new)
