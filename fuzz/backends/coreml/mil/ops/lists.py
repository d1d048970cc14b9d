"""Lists of tensors, which loops use to collect their results."""

from dataclasses import dataclass

import numpy as np

from ..errors import NotCovered
from ..registry import Array, op
from .common import integers


@dataclass(frozen=True)
class TensorList:
    items: tuple[Array | None, ...]  # None where nothing has been written
    grows: bool
    shape: tuple[int, ...] | None  # of every element, if it is fixed


@op
def make_list(
    elem_shape: tuple[Array | str, ...] = (),
    init_length: Array | int = 1,
    dynamic_length: Array | bool = True,
    dtype: str = "fp32",
) -> TensorList:
    (length,) = integers(init_length)
    fixed = not any(isinstance(size, str) for size in elem_shape)
    return TensorList((None,) * length, bool(dynamic_length), tuple(integers(elem_shape)) if fixed else None)


@op
def list_length(ls: TensorList) -> Array:
    return np.array(len(ls.items))


@op
def list_scatter(ls: TensorList, indices: Array, value: Array) -> TensorList:
    positions = integers(indices)
    length = max(len(ls.items), max(positions, default=-1) + 1)
    if min(positions, default=0) < 0 or (length > len(ls.items) and not ls.grows):
        raise NotCovered("an index out of range")
    items = [*ls.items, *[None] * (length - len(ls.items))]
    for position, item in zip(positions, value, strict=True):
        items[position] = np.asarray(item)
    return TensorList(tuple(items), ls.grows, ls.shape)


@op
def list_write(ls: TensorList, index: Array, value: Array) -> TensorList:
    return list_scatter(ls, index, value[None])


@op
def list_read(ls: TensorList, index: Array) -> Array:
    """An element that was never written is zeros, as Apple's tests expect."""
    (position,) = integers(index)
    if not 0 <= position < len(ls.items):
        raise NotCovered("an index out of range")
    if (item := ls.items[position]) is not None:
        return item
    if ls.shape is None:
        raise NotCovered("the shape of an element that was never written")
    return np.zeros(ls.shape, np.float32)


@op
def list_gather(ls: TensorList, indices: Array) -> Array:
    return np.stack([list_read(ls, index) for index in indices])
