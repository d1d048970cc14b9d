"""Reading and writing strided slices."""

import numpy as np

from ..errors import InvalidProgram, NotCovered
from ..registry import Array, op
from .common import broadcasts_to, integers, require_shape


def _index(
    x: Array,
    begin: Array,
    end: Array,
    stride: Array | None = None,
    begin_mask: Array | None = None,
    end_mask: Array | None = None,
    squeeze_mask: Array | None = None,
) -> tuple[slice | int, ...]:
    """The NumPy index that the bounds stand for. As in NumPy, bounds beyond an axis are clamped."""

    def per_axis(values: Array | None, default: int) -> list[int]:
        if values is None:
            return [default] * x.ndim
        if values.size != x.ndim:
            raise NotCovered(f"{values.size} bounds for a tensor of rank {x.ndim}")
        return integers(values)

    starts, stops, steps = per_axis(begin, 0), per_axis(end, 0), per_axis(stride, 1)
    from_start, to_end, squeezed = per_axis(begin_mask, 0), per_axis(end_mask, 0), per_axis(squeeze_mask, 0)
    index: list[slice | int] = []
    for axis, size in enumerate(x.shape):
        start = None if from_start[axis] else starts[axis]
        if not squeezed[axis]:
            index.append(slice(start, None if to_end[axis] else stops[axis], steps[axis]))
        elif -size <= (start or 0) < size:
            index.append(start or 0)
        else:
            raise NotCovered("an index out of range")
    return tuple(index)


@op
def slice_by_index(x: Array, **bounds: Array) -> Array:
    return x[_index(x, **bounds)]


@op
def slice_by_size(x: Array, begin: Array, size: Array) -> Array:
    if not begin.size == size.size == x.ndim:
        raise InvalidProgram(f"{begin.size} starts and {size.size} sizes for a tensor of rank {x.ndim}")
    index = []
    for first, count, length in zip(integers(begin), integers(size), x.shape, strict=True):
        start = first + length if first < 0 else first
        stop = length if count == -1 else start + count
        if not 0 <= start <= stop <= length:
            raise NotCovered("a slice out of range")
        index.append(slice(start, stop))
    return x[tuple(index)]


@op
def slice_update(x: Array, update: Array, **bounds: Array) -> Array:
    index = _index(x, **bounds)
    require_shape("update", update, np.shape(x[index]))
    result = x.copy()
    result[index] = update
    return result


@op
def torch_tensor_assign(x: Array, updates: Array, **bounds: Array) -> Array:
    """The torch frontend's `x[...] = updates`, so the value may broadcast, or differ by axes of size 1."""
    target = np.shape(x[_index(x, **bounds)])
    if broadcasts_to(updates.shape, target):
        updates = np.broadcast_to(updates, target)
    elif updates.squeeze().shape == tuple(size for size in target if size != 1):
        updates = updates.reshape(target)
    return slice_update(x, updates, **bounds)
