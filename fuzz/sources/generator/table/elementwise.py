"""Arithmetic, activations, comparisons, logic and casts."""

from typing import Any

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.record import Arguments, Recipe, call, define, dtype_argument, op
from fuzz.sources.generator.values import ANY, NONZERO, NOT_NEGATIVE, POSITIVE, SMALL, UNIT, Domain, scalar


def unary(kinds: str, domain: Domain = ANY) -> Recipe:
    return lambda b: call(b.operand(kinds, domain=domain))


def binary(kinds: str, left: Domain = ANY, right: Domain = ANY) -> Recipe:
    def recipe(b: Builder) -> Arguments:
        if b.chance(0.25):  # the earlier result is the right operand
            y = b.operand(kinds, domain=right)
            return call(b.partner(y, kinds, left), y)
        x = b.operand(kinds, domain=left)
        return call(x, b.partner(x, kinds, right))

    return recipe


def with_scalar(kinds: str, left: Domain = ANY, right: Domain = ANY, promote: bool = True) -> Recipe:
    def recipe(b: Builder) -> Arguments:
        x = b.operand(kinds, domain=left)
        return call(x, b.scalar(x, right, promote))

    return recipe


def arithmetic(kinds: str, right: Domain = ANY) -> Recipe:
    """A binary op with a tensor or a scalar on either side: `x + 2` and `torch.add(2, x)` use the Tensor overload."""

    def recipe(b: Builder) -> Arguments:
        if b.chance(0.05):
            y = b.operand(kinds, domain=right)
            return call(b.scalar(y), y)
        return (with_scalar if b.chance(0.3) else binary)(kinds, ANY, right)(b)

    return recipe


def with_alpha(recipe: Recipe) -> Recipe:
    def extended(b: Builder) -> Arguments:
        args, _ = recipe(b)
        is_float = any(isinstance(arg, Value) and arg.kind == "float" for arg in args)
        return call(*args, **b.maybe(0.2, alpha=scalar(b, "float" if is_float else "int")))

    return extended


def with_options(kinds: str, **choices: tuple[Any, ...]) -> Recipe:
    return lambda b: call(
        b.operand(kinds), **b.maybe(0.6, **{name: b.pick(values) for name, values in choices.items()})
    )


define("neg abs relu", unary("fi"), 3)
define("sigmoid tanh", unary("fi"), 2)
define("sign floor ceil round trunc square relu6", unary("fi"))
define("sin cos atan asinh erf erfc sinc isnan isinf isfinite signbit", unary("fib"))
define("frac silu mish selu hardswish hardsigmoid log_sigmoid", unary("f"))
define("exp exp2 expm1 sinh cosh", unary("fi", SMALL))
define("tan", unary("fi", Domain(-1.4, 1.4)))
define("log log2 log10 rsqrt lgamma", unary("fi", POSITIVE))
define("sqrt log1p", unary("fi", NOT_NEGATIVE))
define("reciprocal", unary("fi", NONZERO), 2)
define("asin acos atanh", unary("fi", UNIT))
define("acosh", unary("fi", Domain(low=1.05)))
define("logit", unary("f", Domain(0.05, 0.95)))
define("logical_not", unary("fib"))
define("bitwise_not", unary("ib"))
define("clone contiguous detach alias", unary("fib"))

define("gelu", with_options("f", approximate=("tanh", "none")), 2)
define("leaky_relu", with_options("f", negative_slope=(0.2, 0, 1, 2.0, -0.5)))
define("elu celu", with_options("f", alpha=(0.5, 1.0, 2)))
define("softplus", with_options("f", beta=(1, 2, 0.5), threshold=(20, 1, 2.0)))
define("hardtanh", with_options("fi", min_val=(-2, 0, -0.5), max_val=(0.5, 1, 6.0)))
define("hardshrink softshrink", with_options("f", lambd=(0.5, 0, 1.5)))
define("rrelu", with_options("f", lower=(0.1, 0.25), upper=(0.3, 0.5)))
define("nan_to_num", with_options("fi", nan=(0.0, 1.0), posinf=(9.0, 0.0), neginf=(-9.0, 0.0)))
define("round.decimals", lambda b: call(b.operand("f"), decimals=b.between(-1, 1)))
define("threshold", lambda b: call(x := b.operand("fi"), b.scalar(x, promote=False), b.scalar(x, promote=False)))
define("dropout feature_dropout", lambda b: call(b.operand("f", 2), b.one_of(0.0, 0.5), False))

define("add.Tensor", with_alpha(arithmetic("fib")), 10)
define("sub.Tensor", with_alpha(arithmetic("fi")), 6)
define("rsub.Scalar", with_alpha(with_scalar("fi")), 2)
define("mul.Tensor", arithmetic("fib"), 10)
define("div.Tensor", arithmetic("fi", NONZERO), 6)
define("true_divide.Tensor", arithmetic("fi", NONZERO))
define("floor_divide", arithmetic("fi", NONZERO), 2)
define("remainder.Tensor fmod.Tensor", binary("fi", right=NONZERO))
define("remainder.Scalar fmod.Scalar", with_scalar("fi", right=NONZERO))
define("maximum minimum max.other min.other", binary("fib"))
define("atan2", binary("fi"), 2)
define("logaddexp hypot copysign.Tensor fmax fmin", binary("f"))
define("pow.Tensor_Tensor", binary("fi", POSITIVE, Domain(0, 3)))
define("eq.Tensor ne.Tensor lt.Tensor le.Tensor gt.Tensor ge.Tensor", binary("fib"))
define("eq.Scalar ne.Scalar lt.Scalar le.Scalar gt.Scalar ge.Scalar", with_scalar("fib"))
define("logical_and logical_or logical_xor", binary("fib"))
define("bitwise_and.Tensor bitwise_or.Tensor bitwise_xor.Tensor", binary("ib"))
define("bitwise_and.Scalar bitwise_or.Scalar bitwise_xor.Scalar", with_scalar("ib", promote=False))
define("__and__.Tensor __or__.Tensor __xor__.Tensor", binary("ib"))
define("clamp_min clamp_max", with_scalar("fi"))
define("type_as", lambda b: call(b.operand(), b.tensor(b.shape(1, 2), b.dtype())))
define("to.dtype", lambda b: call(b.operand(), dtype_argument(b, b.one_of("f", "i", "fib", "b"))), 5)
define("_to_copy", lambda b: call(b.operand(), dtype=dtype_argument(b, b.one_of("f", "i", "b"))))


@op("div.Tensor_mode", 2)
def _(b: Builder) -> Arguments:
    return call(*arithmetic("fi", NONZERO)(b)[0], rounding_mode=b.one_of("floor", "trunc", None))


@op("pow.Tensor_Scalar", 3)
def _(b: Builder) -> Arguments:
    exponent = b.one_of(2, 2, 2.0, 3, 1, 0, 1.0, 0.5, -1, -0.5, 1.5, -2)
    domain = POSITIVE if exponent != int(exponent) else NONZERO if exponent < 0 else ANY
    return call(b.operand("f" if exponent < 0 else "fi", domain=domain), exponent)


@op("pow.Scalar")
def _(b: Builder) -> Arguments:
    x = b.operand("fi", domain=Domain(0, 6)) if b.chance(0.3) else b.operand("f", domain=SMALL)
    return call(b.one_of(2, 2.0, 0.5, 1, 3), x)


@op("clamp clip", 2)
def _(b: Builder) -> Arguments:
    x = b.operand("fi")
    low, high = b.scalar(x), b.scalar(x)
    low, high = (low, high) if b.chance(0.15) else sorted((low, high))
    return call(x, *b.one_of((low, high), (low, high), (low,), (None, high)))


@op("clamp.Tensor")
def _(b: Builder) -> Arguments:
    x = b.operand("fi")
    return call(x, *b.pick([(b.partner(x), b.partner(x)), (b.partner(x),), (None, b.partner(x))]))


@op("where.self", 3)
def _(b: Builder) -> Arguments:
    x = b.operand()
    return call(mask(b, x), *b.shuffled([x, b.partner(x, "fi" if b.chance(0.3) else "")]))


define("where.ScalarOther", lambda b: call(mask(b, x := b.operand("fi")), x, b.scalar(x)))
define("where.ScalarSelf", lambda b: call(mask(b, x := b.operand("fi")), b.scalar(x), x))
define("where.Scalar", lambda b: call(b.operand("b"), scalar(b, "float"), scalar(b, b.one_of("float", "int"))))
define("masked_fill.Scalar", lambda b: call(x := b.operand(), mask(b, x), b.scalar(x, promote=False)), 2)
define("masked_fill.Tensor", lambda b: call(x := b.operand(), mask(b, x), b.tensor([], x.dtype)))
define("lerp.Scalar", lambda b: call(x := b.operand("f"), b.partner(x), b.scalar(x)))
define("lerp.Tensor", lambda b: call(x := b.operand("f"), b.partner(x), b.partner(x)))
define("addcmul", lambda b: call(x := b.operand("f"), b.partner(x), b.partner(x), **b.maybe(value=b.scalar(x))))


def mask(b: Builder, x: Value, widen: bool = True) -> Value:
    earlier = b.earlier(lambda value: value.kind == "bool" and value.shape == x.shape)
    return earlier or b.tensor(b.broadcast(x.shape, widen), "bool")


@op("prelu")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 1)
    return call(x, b.tensor([x.shape[1] if x.rank > 1 and b.chance(0.7) else 1], x.dtype, 0.9))


@op("glu")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 1)
    even = [b.maybe_negative(axis, x.rank) for axis, size in enumerate(x.shape) if size % 2 == 0]
    return call(x, b.pick(even or [-1]))
