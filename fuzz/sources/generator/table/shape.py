"""Ops that rearrange, join, split, repeat and pad."""

import math

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.record import Arguments, call, define, op


def regrouped(b: Builder, count: int, rank: int) -> list[int]:
    """A shape of about that rank with `count` elements."""
    shape = [1] * (rank or int(count != 1))
    if count == 0:
        return b.shuffled([0, *(b.between(1, 3) for _ in shape[1:])])
    for prime in range(2, count + 1):
        while count % prime == 0:
            shape[b.between(0, len(shape) - 1)] *= prime
            count //= prime
        if count == 1:
            break
    return shape


def _of_size_one(b: Builder, x: Value) -> int:
    ones = [b.maybe_negative(axis, x.rank) for axis, size in enumerate(x.shape) if size == 1]
    return b.pick(ones) if ones and b.chance(0.8) else b.axis(x.rank)


def _siblings(b: Builder, x: Value, axis: int | None = None) -> list[Value]:
    """`x` and other tensors of its shape, which may differ along `axis` and occasionally in dtype."""
    group = [x]
    for _ in range(b.one_of(1, 1, 1, 2, 0)):
        shape = x.shape
        if axis is not None and shape and b.flag():
            shape[axis] = b.size()
        earlier = b.earlier(lambda value: value.shape == x.shape and value.dtype == x.dtype) if b.flag() else None
        group.append(earlier or b.tensor(shape, b.dtype() if b.chance(0.08) else x.dtype, 0.3))
    return b.shuffled(group)


@op("reshape view", 4)
def _(b: Builder) -> Arguments:
    x = b.operand()
    shape = regrouped(b, math.prod(x.shape), len(b.shape()))
    if shape and b.chance(0.35):
        shape[b.axis(len(shape))] = -1
    return call(x, shape)


@op("reshape_as view_as")
def _(b: Builder) -> Arguments:
    x = b.operand()
    return call(x, b.tensor(regrouped(b, math.prod(x.shape), b.between(1, 3)), x.dtype))


@op("flatten.using_ints", 3)
def _(b: Builder) -> Arguments:
    x = b.operand()
    start = b.between(0, x.rank - 1)
    end = b.between(start, x.rank - 1)
    return call(x, *b.pick([(), (b.maybe_negative(start, x.rank),), (start, b.maybe_negative(end, x.rank))]))


@op("unflatten.int")
def _(b: Builder) -> Arguments:
    x = b.operand(low=1)
    axis = b.axis(x.rank)
    sizes = regrouped(b, x.shape[axis], b.between(1, 3))
    return call(x, axis, [-1, *sizes[1:]] if b.chance(0.3) else sizes)


define("squeeze t atleast_1d atleast_2d atleast_3d", lambda b: call(b.operand()))
define("numpy_T mT fliplr flipud", lambda b: call(b.operand(low=2)))
define("squeeze.dim", lambda b: call(x := b.operand(), _of_size_one(b, x)), 2)
define("squeeze.dims", lambda b: call(x := b.operand(), b.axes(x.rank)))
define("unsqueeze", lambda b: call(x := b.operand(), b.axis(x.rank + 1)), 4)
define("transpose.int", lambda b: call(x := b.operand(), b.axis(x.rank), b.axis(x.rank)), 4)
define("movedim.int", lambda b: call(x := b.operand(), b.axis(x.rank), b.axis(x.rank)))
define("permute", lambda b: call(x := b.operand(), b.axes(x.rank, x.rank)[: x.rank]), 4)
define("flip", lambda b: call(x := b.operand(), b.axes(x.rank)), 2)
define("tril triu", lambda b: call(b.operand(low=2), **b.maybe(0.7, diagonal=b.between(-3, 3))))
define("cat", lambda b: call(_siblings(b, x := b.operand(low=1), axis := b.axis(x.rank)), axis), 4)
define("stack", lambda b: call(_siblings(b, x := b.operand()), **b.maybe(0.7, dim=b.axis(x.rank + 1))), 3)
define("hstack vstack", lambda b: call(_siblings(b, b.operand())))
define("broadcast_tensors", lambda b: call([x := b.operand(), b.partner(x)]))
define("unbind.int", lambda b: call(x := b.operand(low=1), b.axis(x.rank)))
define("chunk", lambda b: call(x := b.operand(low=1), b.between(1, 4), b.axis(x.rank)), 2)
define("split.Tensor", lambda b: call(x := b.operand(low=1), b.pick(b.profile.sizes), b.axis(x.rank)), 2)
define("repeat", lambda b: call(x := b.operand(), _repeats(b, x.rank + b.one_of(0, 0, 1))), 2)
define("tile", lambda b: call(x := b.operand(), _repeats(b, b.between(1, x.rank + 1))))
define("expand", lambda b: call(x := b.operand(), _expanded(b, x, keep=b.flag())), 3)
define("expand_as", lambda b: call(x := b.operand(), b.tensor(_expanded(b, x, keep=False), x.dtype)))
define("diag_embed", lambda b: call(b.operand(low=1), **b.maybe(offset=b.between(-1, 1))))


def _repeats(b: Builder, count: int) -> list[int]:
    return [0 if b.empty and b.chance(0.2) else b.one_of(1, 1, 2, 3) for _ in range(count)]


def _expanded(b: Builder, x: Value, keep: bool) -> list[int]:
    own = [b.size() if size == 1 and b.chance(0.7) else -1 if keep else size for size in x.shape]
    return [b.between(1, 3) for _ in range(b.one_of(0, 0, 1, 2))] + own


@op("split_with_sizes")
def _(b: Builder) -> Arguments:
    x = b.operand(low=1)
    axis = b.axis(x.rank)
    first = b.between(0 if b.empty else 1, x.shape[axis])
    return call(x, [first, x.shape[axis] - first] if first < x.shape[axis] else [first], axis)


@op("roll", 2)
def _(b: Builder) -> Arguments:
    x = b.operand(low=1)
    axes = b.axes(x.rank) if b.chance(0.8) else []
    shifts = [b.between(-5, 5) for _ in axes or [0]]
    return call(x, shifts, axes) if axes else call(x, shifts)


@op("repeat_interleave.self_int")
def _(b: Builder) -> Arguments:
    x = b.operand()
    count, axis = b.between(1, 3), b.axis(x.rank)
    if x.rank and b.chance(b.profile.spare):
        return call(x, count, axis, output_size=count * x.shape[axis])
    return call(x, count, **b.maybe(0.7, dim=axis))


@op("repeat_interleave.self_Tensor")
def _(b: Builder) -> Arguments:
    x = b.operand(low=1)
    axis = b.axis(x.rank)
    counts = b.random.integers(1, 3, b.one_of(1, x.shape[axis]))
    return call(x, b.literal(counts, "int64"), axis, **b.maybe(b.profile.spare, output_size=int(counts.sum())))


@op("diagonal")
def _(b: Builder) -> Arguments:
    x = b.operand(low=2)
    return call(x, *[b.between(-1, 1), *b.axes(x.rank, 2)][: b.one_of(0, 1, 3, 3)])


@op("unfold")
def _(b: Builder) -> Arguments:
    x = b.operand(low=1)
    axis = b.axis(x.rank)
    return call(x, axis, b.between(1, x.shape[axis]), b.between(1, 2))


@op("meshgrid.indexing")
def _(b: Builder) -> Arguments:
    x = b.operand("fi", 0, 1)
    return call([x, *(b.tensor([b.size()], x.dtype) for _ in range(b.between(1, 2)))], indexing=b.one_of("ij", "xy"))


@op("pad", 4)
def _(b: Builder) -> Arguments:
    x = b.operand(low=1)
    if x.rank < 2 or x.kind != "float" or b.chance(0.6):
        widths = _widths(b, b.between(1, min(x.rank, 3)))
        return call(x, widths, *b.maybe_positional(0.5, "constant", b.scalar(x, promote=False) * 1.0))
    return call(x, _widths(b, max(1, x.rank - b.between(1, 2))), b.one_of("reflect", "replicate", "circular"))


define("constant_pad_nd", lambda b: call(x := b.operand(low=1), _widths(b, 1), b.scalar(x, promote=False)))
define("reflection_pad1d replication_pad1d", lambda b: call(b.operand("f", 2, 3), _widths(b, 1)))
define("reflection_pad2d replication_pad2d", lambda b: call(b.operand("f", 3, 4), _widths(b, 2)))
define("reflection_pad3d replication_pad3d", lambda b: call(b.operand("f", 4, 5), _widths(b, 3)))


def _widths(b: Builder, axes: int) -> list[int]:
    return [b.one_of(0, 0, 0, 1, 1, 1, 1, 2, 2, 1, 0, -1) for _ in range(2 * axes)]
