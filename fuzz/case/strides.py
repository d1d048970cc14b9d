"""Arithmetic on strides, which are counted in elements, as in torch. Standard library only."""

import math
from collections.abc import Sequence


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
    if strides is None or len(shape) not in (4, 5):
        return False
    return [strides[0], *strides[2:], strides[1]] == row_major([shape[0], *shape[2:], shape[1]])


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
