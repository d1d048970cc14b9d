"""The ways in which an idiom is written a little differently."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzz.generate.builder import Builder, Value
from fuzz.generate.values import NONZERO

Pattern = Callable[[Builder], object]

PATTERNS: list[Pattern] = []


def pattern(weight: int) -> Callable[[Pattern], Pattern]:
    def decorate(function: Pattern) -> Pattern:
        PATTERNS.extend([function] * weight)
        return function

    return decorate


def number(b: Builder, x: Value, value: float) -> Any:
    """That number or a near miss, as a Python scalar or as a constant that may add axes to `x` or widen one."""
    if b.chance(0.1):
        value = b.one_of(value + 1, -value, value * 2, value * 1.03, 0.5)
    if b.chance(0.6):
        return int(value) if value == int(value) and b.flag() else float(value)
    shape = b.one_of([], [1], [1] * x.rank, [1] * (x.rank + 1), b.broadcast(x.shape))
    return b.literal(np.full(shape, value), x.dtype)


def per_channel(b: Builder, x: Value, axis: int, like: Value | None = None) -> Value:
    """A constant with a value for each place along an axis of `x`, or with the shape of `like`."""
    if like is not None and b.chance(0.7):
        return b.tensor(like.shape, x.dtype, 0.95, NONZERO)
    if not x.rank or b.chance(0.12):
        return b.tensor(b.one_of([], [1], [1] * x.rank, b.broadcast(x.shape)), x.dtype, 0.95, NONZERO)
    axis = (b.axis(x.rank) if b.chance(0.12) else axis) % x.rank
    size = b.between(2, 3) if x.shape[axis] == 1 and b.chance(0.6) else x.shape[axis]
    leading = [1] * b.one_of(0, 0, axis, axis, axis + 1)
    return b.tensor([*leading, size, *[1] * (x.rank - axis - 1)], x.dtype, 0.95, NONZERO)


def combine(b: Builder, name: str, x: Value, other: Any, swap: float = 0.3) -> Value:
    """`x op other`, or the other way round."""
    op = name if "." in name or name in ("maximum", "minimum") else f"{name}.Tensor"
    if not b.chance(swap):
        return b.add(op, x, other)
    if isinstance(other, Value):
        return b.add(op, other, x)
    return b.add("rsub.Scalar", x, other) if name == "sub" else b.add(op, b.literal(other, x.dtype), x)


def scale(b: Builder, x: Value, constant: Any) -> Value:
    return combine(b, b.one_of("mul", "mul", "div"), x, constant)


def shift(b: Builder, x: Value, constant: Any) -> Value:
    return combine(b, b.one_of("add", "add", "sub"), x, constant)


def power(b: Builder, x: Value, exponent: float) -> Value:
    written = number(b, x, exponent)
    return b.add("pow.Tensor_Tensor" if isinstance(written, Value) else "pow.Tensor_Scalar", x, written)


def square(b: Builder, x: Value) -> Value:
    style = b.between(0, 3)
    return b.add("square", x) if style == 0 else b.add("mul.Tensor", x, x) if style == 1 else power(b, x, 2)
