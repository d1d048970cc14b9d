"""Elementwise ops, as a Burn user writes them."""

from typing import Any

from fuzz.backends.burn.program import ProgramBuilder, kind_of, scalar, through_ints
from fuzz.backends.burn.rows import SINCE
from fuzz.backends.lowering import Operand, Row, require

add, row = SINCE[13].add, SINCE[13].row

_COMPARISONS = {
    "eq": "equal",
    "ne": "not_equal",
    "gt": "greater",
    "ge": "greater_equal",
    "lt": "lower",
    "le": "lower_equal",
}


def _on_floats(method: str, *constants: float, kind: str = "") -> Row:
    return lambda p, x: p.call(method, p.to(x, "float"), *constants, kind=kind)


def _rounding(method: str) -> Row:
    return lambda p, x: p.call(method if x.kind == "float" else "clone", x)


def _binary(method: str, with_scalar: str = "", kind: str = "") -> Row:
    """`kind` is the result's, if it is not the operands'."""

    def lower(p: ProgramBuilder, x: Any, other: Any) -> Operand:
        if not isinstance(x, Operand):
            require(not kind, "a comparison with a scalar on the left")
            x = p.full([], x, p.result.kind)
        if not isinstance(other, Operand) and not with_scalar:
            other = p.full([], other, p.result.kind)
        if isinstance(other, Operand):
            operand_kind = p.result.kind
            if kind:  # a comparison promotes its operands as torch does, but compares bools as ints
                operand_kind = "int" if x.kind == other.kind == "bool" else ""
            return p.call(method, *p.aligned(x, other, kind=operand_kind), kind=kind)
        common = max(kind_of(x, other), "int", key=("bool", "int", "float").index) if kind else p.result.kind
        return p.call(with_scalar, p.to(x, common), scalar(other, common), kind=kind)

    return lower if kind else through_ints(lower)


def _scaled(method: str) -> Row:
    def lower(p: ProgramBuilder, x: Any, other: Any, alpha: Any = 1) -> Operand:
        require(alpha == 1 or p.result.kind != "bool", "scaling bools")
        if alpha != 1 and isinstance(other, Operand):
            other = p.call("mul_scalar", p.to(other, p.result.kind), scalar(alpha, p.result.kind))
        elif alpha != 1:
            other *= alpha
        result: Operand = _binary(method, f"{method}_scalar")(p, x, other)
        return result

    return lower


def _logical(method: str) -> Row:
    return lambda p, x, other: p.call(f"bool_{method}", *p.aligned(x, other, kind="bool"))


def _bitwise(method: str) -> Row:
    return lambda p, x, other: p.call(
        f"{'bool' if p.result.kind == 'bool' else 'bitwise'}_{method}", *p.aligned(x, other)
    )


for _name in ("exp", "log", "log1p", "erf", "sqrt", "sin", "cos", "tanh", "sigmoid", "log_sigmoid", "silu", "mish"):
    add(_name, _on_floats(_name))
for _name in ("tan", "sinh", "cosh", "asin", "acos", "atan", "asinh", "acosh", "atanh", "selu"):
    SINCE[21].add(_name, _on_floats(_name))
for _name in ("round", "floor", "ceil", "trunc"):
    SINCE[21].add(_name, _rounding(_name))
for _name, _method in _COMPARISONS.items():
    add(f"{_name}.Tensor {_name}.Scalar", _binary(_method, f"{_method}_elem", "bool"))
for _name in ("and", "or", "xor"):
    SINCE[21].add(f"logical_{_name}", _logical(_name))
    SINCE[21].add(f"bitwise_{_name}.Tensor __{_name}__.Tensor", _bitwise(_name))

add("neg", lambda p, x: p.call("neg", x))
add("abs", lambda p, x: p.call("abs", x))
add("sign", lambda p, x: p.call("sign", x))
add("relu", lambda p, x: p.call("relu", x) if x.kind == "float" else p.call("clamp_min", x, 0))
add("reciprocal", _on_floats("recip"))
add("rsqrt", lambda p, x: p.call("recip", p.call("sqrt", p.to(x, "float"))))
add("clone contiguous alias", lambda p, x: p.call("clone", x))
add("detach", lambda p, x: p.call("detach" if x.kind == "float" else "clone", x))
add("logical_not", lambda p, x: p.call("bool_not", p.to(x, "bool")))
add("leaky_relu", lambda p, x, negative_slope=0.01: p.call("leaky_relu", x, negative_slope))
add("prelu", lambda p, x, weight: p.call("prelu", x, weight))
add("add.Tensor", _scaled("add"))
add("sub.Tensor", _scaled("sub"))
add("mul.Tensor", _binary("mul", "mul_scalar"))
add("div.Tensor true_divide.Tensor", _binary("div", "div_scalar"))
add("maximum max.other", _binary("max_pair"))
add("minimum min.other", _binary("min_pair"))
add("clamp_min", lambda p, x, min: _clamp(p, x, min))
add("clamp_max", lambda p, x, max: _clamp(p, x, None, max))
add("hardtanh", lambda p, x, min_val=-1, max_val=1: _clamp(p, x, min_val, max_val))
add("where.ScalarOther", lambda p, condition, x, value: _fill(p, x, p.call("bool_not", condition), value))
add("where.ScalarSelf", lambda p, condition, value, x: _fill(p, x, condition, value))
SINCE[14].add("remainder.Scalar", _binary("remainder", "remainder_scalar"))
SINCE[14].add("isnan", _on_floats("is_nan", kind="bool"))
SINCE[14].add("hardsigmoid", _on_floats("hard_sigmoid", 1 / 6, 0.5))
SINCE[21].add("isinf", _on_floats("is_inf", kind="bool"))
SINCE[21].add("isfinite", _on_floats("is_finite", kind="bool"))
SINCE[21].add("hardswish", _on_floats("hard_swish"))
SINCE[21].add("square", lambda p, x: p.call("square", x) if x.kind == "float" else p.call("mul", x, x))
SINCE[21].add("remainder.Tensor", _binary("remainder"))
SINCE[21].add("atan2", _binary("atan2"))
SINCE[21].add("bitwise_not", lambda p, x: p.call("bool_not" if x.kind == "bool" else "bitwise_not", x))
SINCE[21].add("elu", lambda p, x, alpha=1.0: p.call("elu", x, alpha))
SINCE[21].add("celu", lambda p, x, alpha=1.0: p.call("celu", x, alpha))
SINCE[21].add("hardshrink", lambda p, x, lambd=0.5: p.call("hard_shrink", x, lambd))
SINCE[21].add("softshrink", lambda p, x, lambd=0.5: p.call("soft_shrink", x, lambd))
SINCE[21].add("glu", lambda p, x, dim=-1: p.call("glu", x, p.axis(x, dim)))
SINCE[22].add("hypot", _binary("hypot"))
SINCE[22].add("relu6", lambda p, x: p.call("relu6", x) if x.kind == "float" else _clamp(p, x, 0, 6))


@SINCE[21].row("fmod.Tensor fmod.Scalar")
def _(p: ProgramBuilder, x: Operand, other: Any) -> Any:
    require(p.result.kind == "float", "fmod of integers")
    return _binary("fmod", "fmod_scalar")(p, x, other)


@row("rsub.Scalar")
def _(p: ProgramBuilder, x: Operand, other: Any, alpha: Any = 1) -> Operand:
    x = p.to(x, p.result.kind)
    negated = p.call("neg", x) if alpha == 1 else p.call("mul_scalar", x, scalar(-alpha, x.kind))
    return p.call("add_scalar", negated, scalar(other, x.kind))


@row("pow.Tensor_Scalar pow.Tensor_Tensor")
def _(p: ProgramBuilder, x: Operand, exponent: Any) -> Any:
    if p.result.kind == "int" or type(exponent) is int:
        return (
            p.call("powi", *p.aligned(x, exponent))
            if isinstance(exponent, Operand)
            else p.call("powi_scalar", x, exponent)
        )
    return _binary("powf", "powf_scalar")(p, x, exponent)


@row("gelu")
def _(p: ProgramBuilder, x: Operand, approximate: str = "none") -> Operand:
    require(approximate == "none" or p.minor >= 21, "gelu's tanh form")
    return p.call("gelu" if approximate == "none" else "gelu_approximate", x)


@row("softplus")
def _(p: ProgramBuilder, x: Operand, beta: float = 1.0, threshold: float = 20.0) -> Operand:
    require(threshold == 20 or p.minor >= 22, "softplus with a threshold")
    return p.call("softplus", x, beta) if threshold == 20 else p.call("softplus_with_threshold", x, beta, threshold)


def _clamp(p: ProgramBuilder, x: Operand, min: Any = None, max: Any = None) -> Operand:
    require(min is None or max is None or min <= max, "a clamp with crossed limits")
    limits = [scalar(limit, p.result.kind) for limit in (min, max) if limit is not None]
    return p.call(
        "clamp_max" if min is None else "clamp_min" if max is None else "clamp", p.to(x, p.result.kind), *limits
    )


def _fill(p: ProgramBuilder, x: Operand, mask: Operand, value: Any) -> Operand:
    require(p.result.kind != "bool" or p.minor >= 21, "filling bools")
    return p.call("mask_fill", p.expanded(p.to(x, p.result.kind)), p.expanded(mask), scalar(value, p.result.kind))


@row("where.self")
def _(p: ProgramBuilder, condition: Operand, x: Operand, other: Operand) -> Operand:
    require(p.result.kind != "bool" or p.minor >= 21, "choosing between bools")
    x, other = (p.expanded(p.to(operand, p.result.kind)) for operand in (x, other))
    return p.call("mask_where", other, p.expanded(condition), x)


@row("to.dtype _to_copy")
def _(p: ProgramBuilder, x: Operand, dtype: str) -> Operand:
    require(dtype in ("torch.float32", "torch.int32", "torch.int64", "torch.bool"), f"a cast to {dtype}")
    return p.call("clone", x) if x.kind == p.result.kind else p.to(x, p.result.kind)


add("clamp clip", _clamp)


add("masked_fill.Scalar", _fill)
