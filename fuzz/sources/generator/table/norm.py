"""Normalisation layers."""

from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.record import Arguments, call, op
from fuzz.sources.generator.values import POSITIVE


def affine(b: Builder, shape: list[int], x: Value) -> list[Value | None]:
    style = b.between(0, 5)  # weight and bias, as layers have by default, or one of them, or neither
    return [b.tensor(shape, x.dtype, 0.92) if wanted else None for wanted in (style < 4, style < 3 or style == 4)]


def epsilon(b: Builder) -> float:
    return b.pick((1e-5, 1e-5, 1e-3, 0.1, 1.0))


@op("layer_norm", 2)
def _(b: Builder) -> Arguments:
    x = b.operand("f", 1)
    shape = x.shape[-b.one_of(1, 1, 2, x.rank) :]
    return call(x, shape, *affine(b, shape, x), epsilon(b))


@op("rms_norm")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 1)
    shape = x.shape[-b.between(1, 2) :]
    return call(x, shape, affine(b, shape, x)[0], epsilon(b))


def _with_statistics(b: Builder, low: int, own_statistics: float) -> Arguments:
    x = b.operand("f", low, 5)
    channels, own = x.shape[1:2], b.chance(own_statistics)
    running = [None, None] if own else [b.tensor(channels, x.dtype, 1), b.tensor(channels, x.dtype, 1, POSITIVE)]
    return call(x, *affine(b, channels, x), *running, own, b.one_of(0.1, 0.01), epsilon(b), b.flag())


@op("batch_norm", 2)
def _(b: Builder) -> Arguments:
    return _with_statistics(b, 2, 0.15)


@op("instance_norm")
def _(b: Builder) -> Arguments:
    return _with_statistics(b, 3, 0.8)


@op("group_norm")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 2)
    groups = b.pick([count for count in range(1, x.shape[1] + 1) if x.shape[1] % count == 0] or [1])
    return call(x, groups, *affine(b, x.shape[1:2], x), epsilon(b))


@op("_weight_norm")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 2, 4)
    if 0 in x.shape:
        raise Rejected  # eager divides by zero, which kills the process
    axis = b.between(0, x.rank - 1)
    return call(x, b.tensor([size if dim == axis else 1 for dim, size in enumerate(x.shape)], x.dtype, 0.9), axis)
