"""Convolution, pooling, resampling and other ops on images."""

import functools
import itertools
import math
from typing import Any

from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.record import Arguments, call, define, op
from fuzz.sources.generator.values import Domain


def image(b: Builder, axes: int, unbatched: float = 0.12) -> Value:
    """A float tensor with a channel axis and that many spatial ones."""
    if b.pinned is not None:
        return b.operand("f", axes + 1 if unbatched else axes + 2, axes + 2)
    rank = axes + 1 if b.chance(unbatched) else axes + 2
    if b.flaw != "widen" and b.results and b.results[-1].rank == rank and b.results[-1].kind == "float":
        return b.results[-1]
    spatial = [b.side or b.between(1, 6 if axes < 3 else 4) for _ in range(axes)]
    channels = 1 if b.flaw == "widen" else b.side or b.between(1, 4)
    return b.tensor([b.between(1, 2), channels, *spatial][-rank:], b.dtype("f"), 0.03)


def conv_transpose_name(axes: int) -> str:
    return "conv_transpose1d" if axes == 1 else f"conv_transpose{axes}d.input"


def _per_axis(b: Builder, axes: int, *choices: int) -> list[int]:
    """One number for each axis, or a single one, which torch repeats for all axes."""
    return [b.pick(choices)] * b.one_of(axes, axes, 1) if b.flag() else [b.pick(choices) for _ in range(axes)]


def _window(b: Builder, x: Value, axes: int) -> list[int]:
    if b.side and b.flag():  # the result is then as square as the operand
        return [1] * axes
    return [b.between(1, min(3, size)) for size in x.shape[-axes:]]


def _groups(b: Builder, channels: int) -> int:
    if not channels:
        raise Rejected  # eager then gives a result without channels, whatever the weight has
    return b.pick([1, 1, 1, *(count for count in range(2, channels + 1) if channels % count == 0)])


def _convolution(axes: int, named_padding: bool, b: Builder) -> Arguments:
    x = image(b, axes)
    channels = x.shape[-axes - 1]
    groups = _groups(b, channels)
    width = groups * (1 if b.has_flaw("widen") else channels // groups if b.side else b.between(1, 3))
    weight = b.tensor([width, channels // groups, *_window(b, x, axes)], x.dtype, 0.9)
    bias = b.tensor([width], x.dtype, 0.9) if b.flag() else None
    if named_padding:
        stride, padding = ([1] * axes, "same") if b.chance(0.67) else (_per_axis(b, axes, 1, 2), "valid")
        return call(x, weight, bias, stride, padding, _per_axis(b, axes, 1, 1, 2), groups)
    if groups == 1 and b.chance(0.4):
        return call(x, weight) if bias is None else call(x, weight, bias)
    return call(
        x, weight, bias, _per_axis(b, axes, 1, 1, 2), _per_axis(b, axes, 0, 1, 2), _per_axis(b, axes, 1, 1, 2), groups
    )


def _transposed(axes: int, b: Builder) -> Arguments:
    x = image(b, axes)
    channels, width = x.shape[-axes - 1], b.between(1, 2)
    groups = _groups(b, channels)
    weight = b.tensor([channels, width, *(b.between(1, 3) for _ in range(axes))], x.dtype, 0.9)
    bias = b.tensor([width * groups], x.dtype, 0.9) if b.flag() else None
    stride, dilation = [b.between(1, 3) for _ in range(axes)], _per_axis(b, axes, 1, 1, 2, 4)
    extra = [b.between(0, max(steps) - 1) if b.flag() else 0 for steps in zip(stride, itertools.cycle(dilation))]
    return call(x, weight, bias, stride, _per_axis(b, axes, 0, 0, 1, 2), extra, groups, dilation)


def _pool(axes: int, is_max: bool, b: Builder) -> Arguments:
    x = image(b, axes, unbatched=0.2)
    window = _window(b, x, axes)
    if not is_max and b.chance(0.25):
        window = [min(window)]  # torch repeats it for all axes
    options: dict[str, Any] = {"stride": _per_axis(b, axes, 1, 2, 3), "padding": [b.between(0, k // 2) for k in window]}
    options |= {"dilation": _per_axis(b, axes, 1, 1, 2)} if is_max else {"count_include_pad": False}
    divisor = b.maybe(0.1 if axes > 1 and not is_max else 0, divisor_override=b.between(1, 3))
    return call(x, window, **b.maybe(0.45, ceil_mode=True, **options), **divisor)


def _adaptive(axes: int, b: Builder) -> Arguments:
    return call(image(b, axes, unbatched=0.2), [b.between(1, 4) for _ in range(axes)])


def _resample(axes: int, has_corners: bool, b: Builder) -> Arguments:
    x, align_corners = image(b, axes, unbatched=0), b.flag()
    corners = [align_corners] if has_corners else []
    if b.flag():
        return call(x, [b.between(1, 8) for _ in range(axes)], *corners, None)
    return call(x, None, *corners, [b.one_of(2.0, 2.0, 1.0, 3.0, 1.5, 0.5, 2.5) for _ in range(axes)])


for _axes in (1, 2, 3):
    _weight = 3 if _axes == 2 else 1
    define(f"conv{_axes}d", functools.partial(_convolution, _axes, False), _weight)
    define(f"conv{_axes}d.padding", functools.partial(_convolution, _axes, True))
    define(conv_transpose_name(_axes), functools.partial(_transposed, _axes))
    define(f"max_pool{_axes}d", functools.partial(_pool, _axes, True), _weight)
    define(f"avg_pool{_axes}d", functools.partial(_pool, _axes, False), _weight)
    define(f"adaptive_avg_pool{_axes}d adaptive_max_pool{_axes}d", functools.partial(_adaptive, _axes))
    define(f"upsample_nearest{_axes}d.vec", functools.partial(_resample, _axes, False))
define("max_pool2d_with_indices", functools.partial(_pool, 2, True))
define("upsample_linear1d.vec", functools.partial(_resample, 1, True))
define("upsample_bilinear2d.vec", functools.partial(_resample, 2, True), 2)
define(
    "upsample_bicubic2d.vec _upsample_bilinear2d_aa.vec _upsample_bicubic2d_aa.vec",
    functools.partial(_resample, 2, True),
)


@op("pixel_shuffle")
def _(b: Builder) -> Arguments:
    factor = b.between(1, 2)
    shape = [*b.shape(0, 2), factor**2 * b.between(1, 2), b.between(1, 3), b.between(1, 3)]
    return call(b.tensor(shape, b.dtype("fi"), 0.05), factor)


@op("pixel_unshuffle")
def _(b: Builder) -> Arguments:
    factor = b.between(1, 2)
    shape = [*b.shape(1, 3), factor * b.between(1, 2), factor * b.between(1, 2)]
    if 0 in shape:
        raise Rejected  # eager returns an empty tensor in its old shape, which is wrong
    return call(b.tensor(shape, b.dtype("fi"), 0), factor)


@op("im2col")
def _(b: Builder) -> Arguments:
    x = image(b, 2)
    return call(x, _window(b, x, 2), *([b.pick(options), b.pick(options)] for options in ((1, 1, 2), (0, 1), (1, 2))))


@op("col2im")
def _(b: Builder) -> Arguments:
    window, blocks = [b.between(1, 2), b.between(1, 2)], [b.between(1, 3), b.between(1, 3)]
    stride = window if b.chance(0.7) else [1, 1]
    dilation, padding = b.one_of(1, 1, 1, 2), b.one_of(0, 0, 0, 1)
    axes = zip(blocks, stride, window, strict=True)
    size = [(count - 1) * step + (kernel - 1) * dilation + 1 - 2 * padding for count, step, kernel in axes]
    shape = [b.between(1, 2), b.between(1, 2) * math.prod(window), math.prod(blocks)]
    if b.chance(0.15):  # unbatched
        shape = shape[1:]
    return call(b.tensor(shape, b.dtype("f"), 0), size, window, [dilation] * 2, [padding] * 2, stride)


@op("grid_sampler")
def _(b: Builder) -> Arguments:
    x = image(b, 2, unbatched=0)
    grid = b.tensor([x.shape[0], b.between(1, 3), b.between(1, 3), 2], x.dtype, 0.4, Domain(-1.4, 1.4))
    return call(x, grid, b.one_of(0, 0, 0, 1, 1, 2), b.between(0, 2), b.flag())


@op("affine_grid_generator")
def _(b: Builder) -> Arguments:
    batch = b.between(1, 2)
    return call(b.tensor([batch, 2, 3], b.dtype("f"), 0.2), [batch, 1, b.between(2, 4), b.between(2, 4)], b.flag())
