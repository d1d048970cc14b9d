"""Identities, inverse pairs, repeated work, and activations written out as arithmetic."""

import math
from dataclasses import replace

import numpy as np

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.patterns.disturb import combine, number, pattern, per_channel, power, square
from fuzz.sources.generator.record import apply, elementwise, usual_ops
from fuzz.sources.generator.values import mask_value


@pattern(4)
def neutral_element(b: Builder) -> None:
    x = b.operand("f" if b.chance(0.8) else "fi")
    name = b.one_of("add", "sub", "mul", "div", "pow", "floor_divide", "remainder")
    if name == "pow":
        power(b, x, b.one_of(1, 0, 2))
        return
    other = number(b, x, 0 if name in ("add", "sub") else b.one_of(1, 1, 1, 0 if name == "mul" else -1))
    if name == "remainder" and not isinstance(other, Value):
        b.add("remainder.Scalar", x, other)
    else:
        combine(b, "floor_divide.default" if name == "floor_divide" else name, x, other)


@pattern(3)
def inverse_pair(b: Builder) -> None:
    x = b.operand("f")
    style = b.between(0, 3)
    if style < 2:
        squared = square(b, x)
        if b.chance(0.7):
            b.add("sqrt", squared)
        else:
            power(b, squared, 0.5)
    else:
        pairs = ("exp log", "log exp", "neg neg", "reciprocal reciprocal", "sqrt square", "sqrt reciprocal", "abs abs")
        for name in b.one_of(*pairs, "relu relu", "relu relu6", "relu relu relu", "clamp clamp").split():
            x = apply(b, name, x)


@pattern(2)
def casts(b: Builder) -> None:
    x = b.operand()
    for _ in range(b.between(2, 3)):
        x = b.add("to.dtype", x, f"torch.{b.one_of(b.dtype(), b.dtype('i'), 'float16', 'bool', 'float32')}")


@pattern(3)
def repeated_work(b: Builder) -> None:
    """Applies one op twice to one operand, with arguments that are equal or nearly so."""
    x, op = b.operand("f"), b.pick(usual_ops())
    x = b.add("abs", x) if b.flag() else x
    b.pinned = x
    args, kwargs = op.recipe(b)
    name = op.name.removeprefix("aten.")
    first = b.add(name, *args, **kwargs)
    style = b.between(0, 2)
    if style == 0:
        b.pinned = x
        args, kwargs = op.recipe(b)
    elif style == 1:
        args = tuple(arg + 1e-5 if isinstance(arg, float) else arg for arg in reversed(args))[:: b.one_of(1, -1)]
    second = b.add(name, *args, **kwargs)
    b.add(b.one_of("sub.Tensor", "add.Tensor", "mul.Tensor"), first, second)


@pattern(3)
def constant_folding(b: Builder) -> None:
    """The converter computes ops on constants itself, with code that differs from the runtime's."""
    x = b.tensor(b.shape(1, 4), b.dtype(), 1)
    for _ in range(b.between(1, 2)):
        b.pinned = x
        before = set(b.tensors)
        x = b.pick(usual_ops()).add_to(b)
        for name in set(b.tensors) - before:
            b.tensors[name] = replace(b.tensors[name], role="constant", requires_grad=False)
    combine(b, b.one_of("add", "mul"), x, b.tensor(x.shape[-1:] or [1], b.dtype("f"), 0))


@pattern(3)
def gelu(b: Builder) -> None:
    x = b.operand("f")
    if b.flag():
        inner = b.add("erf", combine(b, "div", x, number(b, x, math.sqrt(2)), 0.05))
    else:
        cubic = combine(b, "add", x, combine(b, "mul", power(b, x, 3), number(b, x, 0.044715)))
        inner = b.add("tanh", combine(b, "mul", cubic, number(b, x, math.sqrt(2 / math.pi))))
    factors = b.shuffled([combine(b, "add", inner, number(b, x, 1)), x])
    if b.flag():
        combine(b, "mul", combine(b, "mul", factors[0], number(b, x, 0.5)), factors[1])
    else:
        combine(b, "mul", combine(b, "mul", factors[0], factors[1]), number(b, x, 0.5))


@pattern(2)
def leaky_relu(b: Builder) -> None:
    x = b.operand("f")
    scaled = combine(b, "mul", x, number(b, x, b.one_of(0.1, 0.5, 0, 1, 1.5)))
    combine(b, b.one_of("maximum", "maximum", "maximum", "minimum"), scaled, x if b.chance(0.9) else b.partner(x), 0.5)


@pattern(2)
def prelu(b: Builder) -> None:
    x = b.operand("f", 4, 4) if b.chance(0.8) else b.operand("f", 2)
    if b.chance(0.25):
        b.add("prelu", x, b.literal(0.25 + np.arange(x.shape[1]) * b.one_of(0, 0, 1e-3), x.dtype))
        return
    x = b.add("permute", x, [0, *range(2, x.rank), 1]) if b.chance(0.2) else x
    negative = b.add("relu", combine(b, "mul", x, number(b, x, -1)))
    combine(b, "add", b.add("relu", x), combine(b, "mul", negative, per_channel(b, x, b.one_of(1, 1, -1))), 0.5)


@pattern(1)
def gate(b: Builder) -> None:
    x = b.operand("f")
    if b.flag():
        combine(b, "mul", x, b.add("sigmoid", x if b.flag() else combine(b, "mul", x, number(b, x, 1.702))))
    else:
        clipped = b.add("relu6", combine(b, "add", x, number(b, x, 3)))
        combine(b, "div", combine(b, "mul", x, clipped), number(b, x, 6), 0)


@pattern(3)
def mean_as_sum(b: Builder) -> None:
    x = b.operand("f" if b.chance(0.85) else "fi", 1)
    axes = b.axes(x.rank)
    total = b.add("sum.dim_IntList", x, axes, b.flag())
    count = math.prod(x.shape[axis] for axis in axes) or 1
    if b.flag():
        combine(b, "div", total, number(b, total, count), 0.15)
    else:
        combine(b, "mul", total, number(b, total, 1 / count))


@pattern(3)
def constant_condition(b: Builder) -> None:
    x = b.operand("f")
    shape = b.broadcast(x.shape)
    condition = b.literal(np.full(shape, b.flag()) if b.chance(0.6) else b.random.random(shape) < 0.5, "bool")
    other = b.partner(x) if b.flag() else b.literal(np.full(b.broadcast(x.shape), b.one_of(0, -1e4)), x.dtype)
    y = b.add("where.self", condition, *b.shuffled([x, other]))
    if b.chance(0.3):
        b.add("softmax.int", y, -1)


@pattern(2)
def masked_scores(b: Builder) -> None:
    x, b.extreme = b.operand("f", 2), True
    value, keep = mask_value(b, x.dtype), b.random.random(x.shape[-b.between(1, 2) :]) < 0.6
    keep[..., :1] = True
    if b.flag():
        y = b.add("masked_fill.Scalar", x, b.literal(~keep, "bool", 0.3), value)
    else:
        inverted = b.add("rsub.Scalar", b.literal(keep, x.dtype, 0.2), 1.0)
        y = combine(b, "add", x, b.add("mul.Tensor", inverted, value))
    b.add(*b.one_of(("softmax.int", y, -1), ("softmax.int", y, -1), ("log_softmax.int", y, -1), ("amax", y, [-1])))


@pattern(2)
def scalar_arithmetic(b: Builder) -> None:
    """Arithmetic on the results of two full reductions, as in a loss."""
    x = b.operand("f", 1)
    totals = [b.add(b.one_of("sum", "sum", "mean", "max"), operand) for operand in (x, b.partner(x))]
    if b.flag():
        totals[0] = combine(b, b.one_of("add", "mul"), totals[0], number(b, totals[0], 2))
    if b.chance(0.25):
        totals[1] = b.literal(2, x.dtype)
    y = combine(b, b.one_of("div", "div", "mul", "add", "sub", b.pick(elementwise(2))), totals[0], totals[1])
    if b.chance(0.4):
        b.add("unsqueeze", y, b.axis(y.rank + 1))
