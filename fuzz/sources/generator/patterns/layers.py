"""Idioms around convolutions, matrix products and norms."""

import math

import numpy as np

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.patterns.disturb import combine, number, pattern, per_channel, scale, shift, square
from fuzz.sources.generator.record import apply, elementwise
from fuzz.sources.generator.table.spatial import conv_transpose_name, image


def _convolve(b: Builder, x: Value, axes: int) -> Value:
    transposed = conv_transpose_name(axes)
    return apply(b, transposed if b.chance(0.25) else f"conv{axes}d", x)


@pattern(10)
def scale_and_bias(b: Builder) -> None:
    x = image(b, 2) if b.chance(0.75) else b.operand("f", 1)
    first = per_channel(b, x, -3 if x.rank > 2 else 0)
    steps = (scale, shift) if b.chance(0.85) else (shift, scale)
    steps[1](b, steps[0](b, x, first), per_channel(b, x, 1, like=first))


@pattern(7)
def after_convolution(b: Builder) -> None:
    axes = b.one_of(2, 2, 2, 1, 1, 3)
    y, channel = _convolve(b, image(b, axes, unbatched=0.03), axes), -axes - 1
    if b.chance(0.15):
        y, channel = b.add("permute", y, [0, *range(2, y.rank), 1]), -1
    for _ in range(b.one_of(1, 1, 2)):
        style = b.between(0, 4)
        constant = per_channel(b, y, channel) if b.chance(0.7) else number(b, y, b.one_of(2, 0.5, -1.5))
        y = apply(b, "batch_norm", y) if style == 0 else (scale if style < 3 else shift)(b, y, constant)


@pattern(3)
def pad_then_convolve(b: Builder) -> None:
    axes = b.one_of(2, 2, 2, 1, 3)
    x = image(b, axes, unbatched=0)
    channels_last = b.chance(0.4)
    widths = [0, 0] if channels_last else []
    padded_axes = axes + 1 if b.chance(0.1) else axes
    widths += [b.between(0, 2) for _ in range(2 * padded_axes)]
    x = b.add("pad", x, widths, *b.one_of((), (), ("constant", 1.0), ("reflect",), ("replicate",)))
    if channels_last:
        x = b.add("permute", x, [0, x.rank - 1, *range(1, x.rank - 1)])
    if b.chance(0.8):
        _convolve(b, x, axes)
    else:
        apply(b, f"{b.one_of('max', 'avg')}_pool{axes}d", x)


@pattern(2)
def convolution_over_a_dummy_axis(b: Builder) -> None:
    axis = b.one_of(2, -2, 3, -1)
    y = apply(b, "conv2d", b.add("unsqueeze", image(b, 1, unbatched=0), axis))
    b.add("squeeze.dim", y, axis if b.chance(0.85) else b.axis(4))


@pattern(6)
def after_product(b: Builder) -> None:
    x = b.operand("f", 1, 4)
    style = b.between(0, 3)
    if style < 2:
        y, axis = apply(b, "linear", x), -1
    elif style == 2 or x.rank < 2:
        y, axis = b.add("matmul", x, b.tensor([x.shape[-1], b.size()], x.dtype, 1)), -1
    else:
        y, axis = b.add("matmul", b.tensor([b.size(), x.shape[-2]], x.dtype, 1), x), b.one_of(-1, -2)
    for _ in range(b.one_of(1, 1, 2)):
        y = (shift if b.chance(0.85) else scale)(b, y, per_channel(b, y, axis))


@pattern(2)
def computed_weights(b: Builder) -> None:
    """Weights that an op computes, as with weight norm, masks and gates. A converter can fold only some such ops."""
    x = b.operand("f", 2, 3)
    name = b.one_of("_weight_norm", "batch_norm", "layer_norm", "silu", "tril", b.pick(elementwise(1)))
    y = b.add(b.one_of("matmul", "matmul", "linear"), x, apply(b, name, b.tensor(x.shape[-1:] * 2, x.dtype, 1)))
    if b.flag():
        shift(b, y, per_channel(b, y, -1))


@pattern(2)
def transposed_product(b: Builder) -> None:
    x = b.operand("f", 2, 4)
    turned = b.add("transpose.int", x, -1, -2) if b.chance(0.7) else apply(b, "permute", x)
    if b.flag():
        b.add("matmul", *b.shuffled([x, turned]))
    else:
        apply(b, "matmul", turned)


@pattern(1)
def lookup_as_product(b: Builder) -> None:
    count, dtype = b.between(1, 4), b.dtype("f")
    hot = b.add("one_hot", b.literal(b.random.integers(0, count, b.shape(b.one_of(1, 3), 3)), "int64", 0), count)
    hot = b.add("to.dtype", hot, f"torch.{dtype}") if b.flag() else hot
    b.add("matmul", hot, b.tensor([count, b.size()], hot.dtype, 1))


@pattern(4)
def norm_as_arithmetic(b: Builder) -> None:
    x = image(b, 2, unbatched=0) if b.flag() else b.operand("f", 2)
    axes = b.one_of([-1], [-1], [x.rank - 1], [-2, -1], [x.rank - 2, x.rank - 1], [1, 2][: x.rank - 1], b.axes(x.rank))
    centred = combine(b, "sub", x, b.add("mean.dim", x, axes, True), 0.05) if b.chance(0.9) else x
    variance = b.add("mean.dim", square(b, centred), axes if b.chance(0.9) else b.axes(x.rank), True)
    variance = combine(b, "add", variance, number(b, variance, b.one_of(1e-5, 0.1)))
    if b.flag():
        y = b.add("div.Tensor", centred, b.add("sqrt", variance))
    else:
        y = combine(b, "mul", centred, b.add("rsqrt", variance))
    gain = per_channel(b, x, b.one_of(-1, 1))
    y = combine(b, "mul", y, gain) if b.chance(0.8) else y
    combine(b, "add", y, per_channel(b, x, -1, like=gain))


@pattern(2)
def norm_over_channels(b: Builder) -> None:
    """A layer norm as channels-first models write it, often with the bias before the gain."""
    x = image(b, 2, unbatched=0)
    axes = b.axes(x.rank) if b.has_flaw("axis") else [1]
    centred = combine(b, "sub", x, b.add("mean.dim", x, axes, True), 0.05)
    variance = b.add("mean.dim", square(b, centred), b.axes(x.rank) if b.has_flaw("axis") else axes, True)
    y = combine(b, "mul", centred, b.add("rsqrt", combine(b, "add", variance, number(b, variance, 0.1))))
    for name in b.one_of((), ("add", "mul"), ("add", "mul"), ("mul", "add")):
        y = combine(b, name, y, per_channel(b, x, 1))


@pattern(2)
def norm_from_moments(b: Builder) -> None:
    """An instance norm from two sums, folded into one scale and one bias."""
    x = image(b, 2, unbatched=0)
    axes = b.axes(x.rank) if b.has_flaw("axis") else b.one_of([-2, -1], [-2, -1], [2, 3], [-3, -2])
    share = 1 / math.prod(x.shape[axis] for axis in axes)
    sums = [b.add("sum.dim_IntList", operand, axes, True) for operand in (x, b.add("mul.Tensor", x, x))]
    mean, moment = (combine(b, "mul", total, number(b, total, share)) for total in sums)
    variance = combine(b, "sub", moment, b.add("mul.Tensor", mean, mean), 0)
    gain = per_channel(b, x, -1 if -3 in axes else 1)
    factor = combine(b, "mul", b.add("rsqrt", combine(b, "add", variance, number(b, variance, 0.1))), gain)
    scaled = combine(b, "mul", x, factor)
    bias = combine(b, "sub", per_channel(b, x, 1, like=gain), combine(b, "mul", mean, factor))
    combine(b, "add", scaled, bias)


@pattern(1)
def tied_weights(b: Builder) -> None:
    """Two layers whose weights are equal or nearly so, and large enough to be worth sharing."""
    x = b.tensor([b.size(), 10], b.dtype("f"), 0)
    weights = b.random.normal(size=(10, 10)).round(2)
    other = b.one_of(weights, weights.T, weights + np.eye(10)[::-1] * np.eye(10)[5], weights * 1.001)
    first, second = (b.add("linear", x, b.literal(matrix, x.dtype)) for matrix in (weights, other))
    combine(b, b.one_of("add", "sub"), first, second)
