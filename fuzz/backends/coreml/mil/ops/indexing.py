"""Gathers and scatters. An index out of range has no defined result, and from iOS17 nor has a negative one."""

from typing import Any

import numpy as np

from ..errors import InvalidProgram, NotCovered
from ..registry import IOS17, Array, Context, as_stored, op
from .common import axis_of, is_integer, require_shape

Flag = Array | bool

SCATTER_MODES: dict[str, np.ufunc] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "max": np.maximum,
    "min": np.minimum,
}


def _in_range(indices: Array, sizes: Any, wraps: bool) -> Array:
    """The indices counted from the front. `sizes` is one axis's size, or one for each entry of the last axis."""
    limit = np.asarray(sizes, np.int64)
    if np.any((indices < -limit) | (indices >= limit)):
        raise NotCovered("an index out of range")
    if not wraps and np.any(indices < 0):
        raise NotCovered("a negative index, which is undefined from iOS17")
    return np.where(indices < 0, indices + limit, indices)


def _wraps(context: Context) -> bool:
    return context.opset < IOS17


def _wraps_until_guarded(context: Context) -> bool:
    """A graph pass makes the indices of `gather` and `gather_nd` positive, so frontends may leave them negative."""
    return _wraps(context) or not context.serialised


def _batch_shape(x: Array, indices: Array, batch_dims: Array | int) -> tuple[int, ...]:
    batch = x.shape[: int(batch_dims)]
    if batch_dims < 0 or indices.shape[: len(batch)] != batch:
        raise NotCovered(f"{batch_dims} batch axes with shapes {x.shape} and {indices.shape}")
    return batch


def _along_axis(context: Context, x: Array, indices: Array, axis: Array) -> tuple[Array, ...]:
    """The index that takes `indices` on one axis, and each element's own position on the others."""
    if indices.ndim != x.ndim:
        raise InvalidProgram(f"indices of shape {indices.shape} for a tensor of shape {x.shape}")
    along = axis_of(axis, x.ndim)
    if any(indices.shape[other] > x.shape[other] for other in range(x.ndim) if other != along):
        raise NotCovered(f"indices of shape {indices.shape} reach outside shape {x.shape}")
    index = list(np.indices(indices.shape, sparse=True))
    index[along] = _in_range(indices, x.shape[along], _wraps(context))
    return tuple(index)


def _coordinates(indices: Array, shape: tuple[int, ...], wraps: bool) -> tuple[Array, ...]:
    """The index whose coordinates lie along the last axis of `indices`."""
    depth = indices.shape[-1]
    if depth > len(shape):
        raise InvalidProgram(f"{depth} coordinates for a tensor of shape {shape}")
    if depth == 0:
        raise NotCovered("indices without coordinates")
    return tuple(np.moveaxis(_in_range(indices, shape[:depth], wraps), -1, 0))


@as_stored("x")
def gather(
    context: Context, x: Array, indices: Array, axis: Array, batch_dims: Array | int = 0, validate_indices: Flag = False
) -> Array:
    along = axis_of(axis, x.ndim)
    positions = _in_range(indices, x.shape[along], _wraps_until_guarded(context))
    batch = _batch_shape(x, indices, batch_dims)
    if along < len(batch):
        raise NotCovered("gathering along a batch axis")
    result = np.empty(x.shape[:along] + indices.shape[len(batch) :] + x.shape[along + 1 :], x.dtype)
    for item in np.ndindex(batch):
        result[item] = x[item].take(positions[item], along - len(batch))
    return result


@op
def gather_along_axis(context: Context, x: Array, indices: Array, axis: Array, validate_indices: Flag = False) -> Array:
    return x[_along_axis(context, x, indices, axis)]


@op
def gather_nd(
    context: Context, x: Array, indices: Array, batch_dims: Array | int = 0, validate_indices: Flag = False
) -> Array:
    batch = _batch_shape(x, indices, batch_dims)
    items = np.indices(indices.shape[:-1], sparse=True)[: len(batch)]
    return x[(*items, *_coordinates(indices, x.shape[len(batch) :], _wraps_until_guarded(context)))]


def _scatter(data: Array, index: tuple[Any, ...], updates: Array, mode: str) -> Array:
    require_shape("updates", updates, np.shape(data[index]))
    result = data.copy()
    if mode == "update":
        result[index] = updates  # of several updates to one element, Apple's tests expect the last
    elif mode == "div" and is_integer(data):
        raise NotCovered("the rounding of an integer quotient")
    else:
        SCATTER_MODES[mode].at(result, index, updates)
    return result


@op
def scatter(
    context: Context,
    data: Array,
    indices: Array,
    updates: Array,
    axis: Array,
    mode: str,
    validate_indices: Flag = False,
) -> Array:
    along = axis_of(axis, data.ndim)
    positions = _in_range(indices, data.shape[along], _wraps(context))
    return _scatter(data, (*[slice(None)] * along, positions), updates, mode)


@op
def scatter_along_axis(
    context: Context,
    data: Array,
    indices: Array,
    updates: Array,
    axis: Array,
    mode: str,
    validate_indices: Flag = False,
) -> Array:
    return _scatter(data, _along_axis(context, data, indices, axis), updates, mode)


@op
def scatter_nd(
    context: Context, data: Array, indices: Array, updates: Array, mode: str, validate_indices: Flag = False
) -> Array:
    return _scatter(data, _coordinates(indices, data.shape, _wraps(context)), updates, mode)


@op
def non_zero(x: Array) -> Array:
    return np.argwhere(x)
