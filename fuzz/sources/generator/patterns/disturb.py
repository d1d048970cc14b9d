"""Registers idioms, and provides the building blocks that can add a flaw to one."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.record import elementwise
from fuzz.sources.generator.values import NONZERO

Pattern = Callable[[Builder], object]

PATTERNS: dict[str, tuple[Pattern, int]] = {}  # by name: the idiom, and its weight in the random choice
_ARITHMETIC = ("add.Tensor", "sub.Tensor", "mul.Tensor", "div.Tensor", "maximum", "minimum", "pow.Tensor_Tensor")
_FLAWS = ("", "order", "order", "rank", "rank", "widen", "widen", "axis", "value", "dtype", "consumer", "op", "several")


def pattern(weight: int) -> Callable[[Pattern], Pattern]:
    def decorate(function: Pattern) -> Pattern:
        PATTERNS[function.__name__] = function, weight
        return function

    return decorate


def add_idiom(b: Builder, name: str) -> None:
    """Adds the idiom, usually with at most one flaw: with two, a graph pass rarely matches at all."""
    b.flaw = b.pick(_FLAWS)
    b.side = b.one_of(0, 0, 0, 2, 3) if b.flaw != "widen" else 0  # with square shapes, a wrong axis raises no error
    with b.attempt():
        PATTERNS[name][0](b)
    if b.flaw == "consumer" and b.results:
        b.kept.append(b.pick(b.results).name)
    b.flaw, b.side = "", 0


def number(b: Builder, x: Value, value: float) -> Any:
    """That number or a near miss, as a Python scalar or as a constant that may add axes to `x` or widen one."""
    if b.has_flaw("value") and b.flag():
        value = b.one_of(value + 1, -value, value * 2, value * 1.03, 0.5)
    if b.has_flaw("rank") and b.chance(0.7):
        return b.literal(np.full([1] * (x.rank + b.one_of(0, 1, 1, 2)), value), x.dtype)
    if b.has_flaw("widen") and b.flag():
        return b.literal(np.full([b.between(2, 3) if size == 1 else 1 for size in x.shape], value), x.dtype)
    if b.chance(0.25):
        return b.literal(np.full(b.one_of([], [], [1]), value), x.dtype)
    return int(value) if value == int(value) and b.flag() else float(value)


def per_channel(b: Builder, x: Value, axis: int, like: Value | None = None) -> Value:
    """A constant with one value for each index along an axis of `x`, or with the shape of `like`."""
    dtype = b.dtype("i") if b.has_flaw("dtype") else x.dtype
    if like is not None and b.chance(0.8):
        return b.tensor(like.shape, dtype, 0.97, NONZERO)
    if not x.rank or b.chance(0.1):
        return b.tensor(b.one_of([], [1], [1] * x.rank, b.broadcast(x.shape)), dtype, 0.97, NONZERO)
    axis = (b.axis(x.rank) if b.has_flaw("axis") else axis) % x.rank
    size = b.between(2, 3) if x.shape[axis] == 1 and b.has_flaw("widen") else x.shape[axis]
    leading = [1] * (axis + b.between(1, 2) if b.has_flaw("rank") else b.one_of(0, axis))
    return b.tensor([*leading, size, *[1] * (x.rank - axis - 1)], dtype, 0.97, NONZERO)


def combine(b: Builder, name: str, x: Value, other: Any, swap: float | None = None) -> Value:
    """`x op other`, or with the operands swapped."""
    op = name if "." in name or name in ("maximum", "minimum") else f"{name}.Tensor"
    if b.flaw == "op" and b.chance(0.4):  # a graph pass may match more ops than it is correct for
        name = op = b.pick(_ARITHMETIC if b.chance(0.7) else elementwise(2))
        other = other if isinstance(other, Value) else b.literal(other, x.dtype)
    if not (b.has_flaw("order") if swap is None else b.chance(swap)):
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
