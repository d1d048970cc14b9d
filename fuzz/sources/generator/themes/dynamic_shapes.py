"""Inputs with dynamic shapes, and the steps to which models pass sizes that they read at run time."""

from collections.abc import Callable
from typing import Any

from fuzz.sources.generator.builder import Rejected, Value
from fuzz.sources.generator.multi_call import MultiCallBuilder
from fuzz.sources.generator.record import apply
from fuzz.sources.generator.table.indexing import END

#: One character for each axis: a digit is a static axis of about that size, and n and m are dynamic.
_LAYOUTS = ("n3", "1n3", "1n3", "2n3", "n23", "13n", "12n3", "12nn", "13nm", "13nm", "13nm", "12n4", "n244", "12nm4")
_ON_IMAGES = """upsample_bilinear2d.vec upsample_bilinear2d.vec upsample_nearest2d.vec adaptive_avg_pool2d max_pool2d
    avg_pool2d conv2d conv2d.padding conv_transpose2d.input pad group_norm instance_norm im2col flatten.using_ints"""
_ON_SEQUENCES = """upsample_linear1d.vec upsample_nearest1d.vec adaptive_avg_pool1d max_pool1d avg_pool1d conv1d
    conv1d.padding conv_transpose1d pad lstm.input gru.input scaled_dot_product_attention cumsum chunk"""

Use = Callable[[MultiCallBuilder, Value, int], object]
_USES: list[Use] = []


def dynamic_input(b: MultiCallBuilder) -> Value:
    """An input with a dynamic shape, usually laid out like a batch, a sequence or an image."""
    dtype = b.dtype("f" if b.chance(0.9) else "fib")
    if b.chance(0.25):
        shape = b.shape(1, 4)
        shape[b.axis(len(shape))] = b.dynamic_size()
        return b.tensor(shape, dtype, 0)
    sizes = {"n": b.dynamic_size(), "m": b.dynamic_size(), "1": 1}
    return b.tensor([sizes.get(letter) or int(letter) + b.between(-1, 1) for letter in b.pick(_LAYOUTS)], dtype, 0)


def through_a_layer(b: MultiCallBuilder, x: Value) -> None:
    apply(b, b.pick((_ON_IMAGES if x.rank == 4 else _ON_SEQUENCES).split()), x)


def feed_a_size(b: MultiCallBuilder) -> None:
    """Reads a dynamic size from the newest value that has one, and passes it to an op."""
    x = next((value for value in reversed(b.leaves + b.results) if b.dynamic_axes(value)), None)
    if x is None:
        raise Rejected
    b.pick(_USES)(b, x, b.pick(b.dynamic_axes(x)))


def _use(weight: int) -> Callable[[Use], Use]:
    def decorate(use: Use) -> Use:
        _USES.extend([use] * weight)
        return use

    return decorate


def _size(b: MultiCallBuilder, x: Value, axis: int) -> Any:
    return b.add("sym_size.int", x, b.maybe_negative(axis, x.rank, 0.3)) if axis in b.dynamic_axes(x) else x.shape[axis]


def _derived(b: MultiCallBuilder, x: Value, axis: int, ways: str = "add sub mul floordiv floordiv") -> Any:
    size = _size(b, x, axis)
    if isinstance(size, int) or b.chance(0.4):
        return size
    name = b.pick(ways.split())
    return b.add(f"operator.{name}", size, b.between(1, 2) if name in ("add", "sub") else 2)


@_use(4)
def _reshape(b: MultiCallBuilder, x: Value, axis: int) -> None:
    shape, style = [_size(b, x, dim) for dim in range(x.rank)], b.between(0, 4)
    if style == 0:
        shape = [*shape[: axis + 1], -1]
    elif style == 1:
        shape = [-1, *shape[b.between(axis, x.rank - 1) :]]
    elif style == 2 and x.rank > 1:
        start = min(axis, x.rank - 2)
        shape[start : start + 2] = [b.add("operator.mul", *shape[start : start + 2])]
    elif style == 3:
        shape[-1:] = [b.one_of(1, 2, x.shape[-1]), -1]
    else:
        shape.insert(b.between(0, x.rank), 1)
    y = b.add(b.one_of("reshape", "view"), x, shape)
    if b.chance(0.4):
        y = apply(b, b.one_of("transpose.int", "softmax.int", "relu", "linear"), y)
        b.add("reshape", y, [-1 if dim == x.rank - 1 else _size(b, x, dim) for dim in range(x.rank)])


@_use(3)
def _resize(b: MultiCallBuilder, x: Value, axis: int) -> None:
    if x.rank not in (3, 4):
        raise Rejected
    size = [_derived(b, x, dim) for dim in range(2, x.rank)]
    source = x if b.flag() else b.tensor([1, b.size(), *(b.between(2, 4) for _ in size)], x.dtype, 0.3)
    if b.flag():
        b.add(f"upsample_nearest{len(size)}d.vec", source, size, None)
    else:
        b.add("upsample_linear1d.vec" if x.rank == 3 else "upsample_bilinear2d.vec", source, size, b.flag(), None)


@_use(3)
def _pad(b: MultiCallBuilder, x: Value, axis: int) -> None:
    """Pads up to a multiple, up to a fixed length, or by a fraction of the axis."""
    size, style, block = _size(b, x, axis), b.between(0, 2), b.between(2, 4)
    if style == 0:
        width = b.add("operator.mod", b.add("operator.sub", block, b.add("operator.mod", size, block)), block)
    else:
        width = b.add("operator.sub", 18, size) if style == 1 else b.add("operator.floordiv", size, block)
    widths = [0, 0] * (x.rank - axis - 1) + b.one_of([0, width], [0, width], [width, 0], [width, width])
    y = b.add("pad", x, widths, *b.one_of((), (), ("constant", -1.0), ("reflect",), ("replicate",)))
    if b.chance(0.3):
        b.add("slice.Tensor", b.add("relu", y), axis, 0, size)


@_use(4)
def _slice(b: MultiCallBuilder, x: Value, axis: int) -> None:
    style = b.between(0, 4)
    if style == 0:  # as positional embeddings are cut to the sequence's length
        shape = [18 if dim == axis else 1 if dim in b.dynamic_axes(x) else size for dim, size in enumerate(x.shape)]
        table = b.add("slice.Tensor", b.tensor(shape, x.dtype, 0.9), axis, 0, _size(b, x, axis))
        b.add(b.one_of("add.Tensor", "mul.Tensor"), x, table)
        return
    size = _derived(b, x, axis, "sub floordiv")
    if style == 1:
        b.add("narrow", x, axis, *b.one_of((0, size), (size, 1)))
    elif style == 2:
        b.add(*b.one_of(("select.int", x, axis, size), ("split.Tensor", x, size, axis), ("roll", x, [size], [axis])))
    else:
        bounds = b.one_of((0, size), (size, END), (1, size), (0, size, 2), (b.add("operator.neg", size), END))
        b.add("slice.Tensor", x, axis, *bounds)


@_use(2)
def _pool(b: MultiCallBuilder, x: Value, axis: int) -> None:
    if x.rank not in (3, 4):
        raise Rejected
    name = b.one_of("avg_pool", "max_pool", "adaptive_avg_pool", "adaptive_max_pool")
    b.add(f"{name}{x.rank - 2}d", x, [_derived(b, x, dim, "floordiv") for dim in range(2, x.rank)])


@_use(3)
def _make(b: MultiCallBuilder, x: Value, axis: int) -> None:
    size, style = _derived(b, x, axis), b.between(0, 6)
    if style == 0:
        b.add("tril" if b.flag() else "triu", b.add("ones", [size, size]), *b.maybe_positional(0.5, 1))
    elif style == 1:
        b.add(*b.one_of(("arange", size), ("arange.start", 1, size), ("arange.start_step", size, 0, -1)))
    elif style == 2:
        b.add(*b.one_of(("linspace", -1, 1, size), ("eye", size), ("full", [size, 2], b.one_of(1, 0.5))))
    elif style == 3:
        b.add(*b.one_of(("new_zeros", x, [size, b.size()]), ("new_full", x, [b.size(), size], 2)))
    elif style == 4:
        b.add("expand", b.tensor([1, b.size()], x.dtype, 0.7), [size, -1])
    elif style == 5:
        b.add("repeat", b.tensor([1, b.size()], x.dtype, 0.7), [size, 1])
    else:
        b.add("topk", x, size, axis)


@_use(1)
def _scale(b: MultiCallBuilder, x: Value, axis: int) -> None:
    b.add(b.one_of("div.Tensor", "div.Tensor", "mul.Tensor", "add.Tensor", "gt.Scalar"), x, _derived(b, x, axis))
