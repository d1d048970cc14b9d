"""Slicing, gathering and scattering. A scatter repeats an index only if it accumulates."""

from typing import Any

import numpy as np

from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.record import Arguments, call, define, op
from fuzz.sources.generator.table.elementwise import mask

END = 2**63 - 1  # how torch records `x[1:]`


def _along(b: Builder) -> tuple[Value, int, int]:
    x = b.operand(low=1)
    axis = b.axis(x.rank)
    return x, axis, x.shape[axis]


def _bounds(b: Builder, length: int) -> list[int]:
    shortest = 0 if b.empty else 1
    start = b.between(0, length - shortest)
    end = b.between(start + shortest, length)
    ends = (end, end - length) if end < length else (end, END, END, length + 2)
    return [b.maybe_negative(start, length, 0.3), b.pick(ends), *b.maybe_positional(0.25, b.between(2, 3))]


def _resized(x: Value, axis: int, size: int) -> list[int]:
    shape = x.shape
    shape[axis] = size
    return shape


def _distinct(b: Builder, shape: list[int], axis: int, limit: int) -> Value:
    full = list(shape)
    full[axis] = limit
    order = b.random.random(full).argsort(axis)
    return b.literal(order.take(np.arange(shape[axis]), axis), "int64", 0.6)


@op("slice.Tensor", 5)
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    return call(x, axis, *_bounds(b, length))


@op("select.int", 3)
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    return call(x, axis, b.axis(length))


@op("narrow", 2)
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    start = b.between(0, length - 1)
    return call(x, axis, b.maybe_negative(start, length, 0.4), b.between(1, length - start))


@op("index_select", 2)
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    return call(x, axis, b.indices(b.one_of([1], [2], [3], [4], []), length))


@op("gather", 2)
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    shape = [b.between(1, size) if b.chance(0.15) else size for size in x.shape]
    shape[axis] = b.between(1, 4)
    return call(x, axis, b.indices(shape, length))


@op("take_along_dim")
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    return call(x, b.indices(_resized(x, axis, b.between(1, 3)), length), axis)


def scatter(b: Builder, x: Value, accumulates: bool, source: bool) -> tuple[Any, ...]:
    axis = b.axis(x.rank)
    if not x.rank or not x.shape[axis]:
        raise Rejected
    shape = _resized(x, axis, b.between(1, x.shape[axis]))
    index = b.indices(shape, x.shape[axis]) if accumulates else _distinct(b, shape, axis, x.shape[axis])
    larger = [size + 1 if b.chance(0.1) else size for size in shape]
    return x, axis, index, b.tensor(larger, x.dtype) if source else b.scalar(x, promote=False)


define("scatter.src", lambda b: call(*scatter(b, b.operand(low=1), False, True)))
define("scatter.value", lambda b: call(*scatter(b, b.operand(low=1), False, False)))
define("scatter.reduce", lambda b: call(*scatter(b, b.operand("f", 1), True, True), reduce=b.one_of("add", "multiply")))
define("masked_select", lambda b: call(x := b.operand(low=1), mask(b, x)))
define("nonzero nonzero_numpy", lambda b: call(b.operand(low=1)))
define("one_hot", lambda b: call(b.indices(b.shape(1, 2), count := b.between(1, 4)), count + b.between(0, 1)))


@op("scatter_add")
def _(b: Builder) -> Arguments:
    x = b.operand("fi")
    if x.rank:
        return call(*scatter(b, x, True, True))
    index = b.indices([b.between(2, 3)], 1)  # eager takes a 0-dim tensor for a vector of one element
    return call(x, b.axis(0), index, b.tensor(index.shape, x.dtype))


@op("index_add")
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    count = b.between(1, 3)
    return call(x, axis, b.indices([count], length), b.tensor(_resized(x, axis, count), x.dtype))


@op("index_fill.int_Scalar")
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    return call(x, axis, b.indices([b.between(1, 2)], length), b.scalar(x, promote=False))


@op("select_scatter")
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    shape = x.shape
    del shape[axis]
    return call(x, b.tensor(shape, x.dtype), axis, b.axis(length))


@op("slice_scatter")
def _(b: Builder) -> Arguments:
    x, axis, length = _along(b)
    bounds = _bounds(b, length)
    return call(x, b.tensor(_resized(x, axis, len(range(length)[slice(*bounds)])), x.dtype), axis, *bounds)


def _advanced(b: Builder, x: Value, distinct: bool) -> list[Value | None]:
    """The indices of `x[i]`, `x[:, i]`, `x[i, :, j]` or `x[mask]`."""
    if not x.rank or 0 in x.shape:
        raise Rejected
    if b.chance(0.25):
        first = b.between(0, x.rank - 1) if b.chance(0.3) else 0
        return [*[None] * first, b.tensor(x.shape[first : b.between(first + 1, x.rank)], "bool")]
    axes = sorted(b.shuffled(range(x.rank))[: b.one_of(1, 1, 2, 3)])
    shape = [b.between(1, x.shape[axes[0]])] if distinct else b.one_of([1], [2], [3], [2, 2], [2, 1])
    indices: list[Value | None] = [None] * (axes[-1] + 1)
    for axis in axes:
        if distinct and axis == axes[0]:
            indices[axis] = _distinct(b, shape, 0, x.shape[axis])
        else:
            indices[axis] = b.indices(shape if b.chance(0.8) else [1], x.shape[axis], negative=True)
    return indices


def index_put(b: Builder, x: Value) -> Arguments:
    accumulate = b.chance(0.25)
    indices = _advanced(b, x, distinct=not accumulate)
    picked = x.tensor[tuple(slice(None) if index is None else index.tensor for index in indices)]
    values = b.tensor(b.broadcast(list(picked.shape), widen=False), x.dtype)
    return call(x, indices, values, True) if accumulate else call(x, indices, values)


define("index.Tensor", lambda b: call(x := b.operand(low=1), _advanced(b, x, distinct=False)), 4)
define("index_put", lambda b: index_put(b, b.operand(low=1)), 2)


@op("embedding")
def _(b: Builder) -> Arguments:
    table = b.operand("f", 2, 2) if b.chance(0.3) else b.tensor(b.shape(2, 2), b.dtype("f"), 0.9)
    return call(table, b.indices(b.shape(0, 3), table.shape[0]))


@op("searchsorted.Tensor")
def _(b: Builder) -> Arguments:
    x = b.operand("fi", 1)
    edges = np.sort(b.random.integers(-3, 4, [*(x.shape[:-1] if b.flag() else []), b.between(1, 4)]))
    if b.chance(b.profile.spare):
        backwards = np.flip(edges, -1)
        return call(b.literal(backwards, x.dtype, 0.6), x, sorter=b.literal(backwards.argsort(), "int64"))
    return call(b.literal(edges, x.dtype, 0.6), x, **b.maybe(right=True))


@op("bucketize.Tensor")
def _(b: Builder) -> Arguments:
    x = b.operand("fi")
    return call(x, _sorted_edges(b, x.dtype), **b.maybe(right=True))


@op("bucketize.Scalar", 0)
def _(b: Builder) -> Arguments:
    edges = _sorted_edges(b, b.dtype("fi"))
    return call(b.scalar(edges), edges, **b.maybe(right=True))


def _sorted_edges(b: Builder, dtype: str) -> Value:
    return b.literal(np.sort(b.random.integers(-3, 4, b.between(1, 4))), dtype, 0.6)


@op("masked_scatter")
def _(b: Builder) -> Arguments:
    x = b.operand(low=1)
    return call(x, mask(b, x, widen=False), b.tensor(x.shape if b.flag() else [x.tensor.numel()], x.dtype))
