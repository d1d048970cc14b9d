"""Ops that make a tensor from sizes and scalars."""

from typing import Any

from fuzz.sources.generator.builder import Builder
from fuzz.sources.generator.record import Arguments, call, define, dtype_argument, op
from fuzz.sources.generator.values import scalar


def _typed(b: Builder, kinds: str = "fib") -> dict[str, Any]:
    return {"dtype": dtype_argument(b, b.pick(kinds))} if b.chance(0.4) else {}


def _number(b: Builder) -> Any:
    return scalar(b, b.one_of("float", "float", "int", "bool"))


define("zeros_like ones_like empty_like", lambda b: call(b.operand(), **_typed(b)))
define("rand_like randn_like", lambda b: call(b.operand("f")))
define("full_like", lambda b: call(x := b.operand(), b.scalar(x), **_typed(b)))
define("fill.Scalar", lambda b: call(x := b.operand(), b.scalar(x)))
define("new_zeros new_ones new_empty", lambda b: call(b.operand(), b.shape(0, 3), **_typed(b)))
define("new_full", lambda b: call(x := b.operand(), b.shape(0, 3), b.scalar(x), **_typed(b)))
define("zeros ones", lambda b: call(b.shape(0, 3), **_typed(b)))
define("rand randn", lambda b: call(b.shape(0, 3)))
define("randint.low", lambda b: call(b.between(-2, 0), b.between(1, 5), b.shape(1, 2)))
define("full", lambda b: call(b.shape(0, 3), _number(b), **_typed(b)))
define("scalar_tensor", lambda b: call(_number(b), **_typed(b)))
define("eye", lambda b: call(b.size(), **_typed(b)))
define("eye.m", lambda b: call(b.size(), b.size(), **_typed(b)))
define("arange", lambda b: call(b.size() * b.one_of(1, 1, 1.0), **_typed(b, "fi")))
define("arange.start", lambda b: call(start := b.between(-2, 2), start + b.size(), **_typed(b, "fi")))
define("linspace", lambda b: call(scalar(b, "float"), scalar(b, "float"), b.size()))
define("hann_window", lambda b: call(b.between(1, 6)))
define("hann_window.periodic", lambda b: call(b.between(1, 6), b.flag()))
define("_shape_as_tensor", lambda b: call(b.operand(low=1)))


@op("arange.start_step")
def _(b: Builder) -> Arguments:
    start, step = b.between(-2, 2), b.one_of(1, 2, -1, -2, 0.5, 0.25, -0.5)
    return call(start, start + b.size() * (1 if step > 0 else -1), step, **_typed(b, "f" if step % 1 else "fi"))
