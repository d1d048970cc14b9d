"""Elementwise ops, and the ttnn call for each."""

from typing import Any

from fuzz.backends.lowering import LoweringTable, Operand, Row, require
from fuzz.backends.ttnn.calls import CallBuilder, Constant, TTNNCall

ROWS = LoweringTable()
add, row = ROWS.add, ROWS.row


def _as_given(function: str) -> Row:
    return lambda tt, x: TTNNCall(function, (x,))


def _on_floats(function: str) -> Row:
    return lambda tt, *operands: TTNNCall(function, tuple(tt.floats(*operands)))


def _promoting(function: str) -> Row:
    def lower(tt: CallBuilder, x: Any, other: Any) -> TTNNCall:
        require(isinstance(x, Operand), "a scalar on the left")
        return TTNNCall(function, tuple(tt.promoted(x, other)))

    return lower


def _bitwise(name: str) -> Row:
    def lower(tt: CallBuilder, x: Any, other: Any) -> Any:
        prefix = "logical" if tt.result.kind == "bool" else "bitwise"
        return _promoting(f"{prefix}_{name}")(tt, x, other)

    return lower


def _arithmetic(function: str) -> Row:
    def lower(tt: CallBuilder, x: Any, other: Any, alpha: Any = 1) -> TTNNCall:
        require(tt.result.kind != "bool", "arithmetic on bools")
        x, other = tt.promoted(x, other)
        if alpha == 1:
            return TTNNCall(function, (x, other))
        return TTNNCall(
            function, (x, tt.multiply(other, alpha) if isinstance(other, (Operand, TTNNCall)) else other * alpha)
        )

    return lower


for _name in "abs neg sign floor ceil round trunc frac square relu relu6 silu mish selu clone".split():
    add(_name, _as_given(_name))
for _name in "hardswish hardsigmoid log_sigmoid isnan isinf isfinite signbit logical_not".split():
    add(_name, _as_given(_name))
for _name in "exp exp2 expm1 log log2 log10 log1p sqrt rsqrt reciprocal sigmoid erf erfc lgamma logit".split():
    add(_name, _on_floats(_name))
for _name in "sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh atan2 hypot logaddexp".split():
    add(_name, _on_floats(_name))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "remainder", "fmod"):
    add(f"{_name}.Tensor {_name}.Scalar", _promoting(_name))
for _name in ("and", "or", "xor"):
    add(f"logical_{_name}", _promoting(f"logical_{_name}"))
    add(f"bitwise_{_name}.Tensor __{_name}__.Tensor", _bitwise(_name))

add("add.Tensor", _arithmetic("add"))
add("sub.Tensor", _arithmetic("subtract"))
add("mul.Tensor", _arithmetic("multiply"))
add("rsub.Scalar", _promoting("rsub"))
add("maximum max.other", _promoting("maximum"))
add("minimum min.other", _promoting("minimum"))
add("pow.Tensor_Scalar pow.Tensor_Tensor", _promoting("pow"))
add("floor_divide", _promoting("floor_div"))
add("pow.Scalar", lambda tt, base, x: tt.rpow(*tt.floats(x), float(base)))
add("bitwise_not", lambda tt, x: tt.logical_not(x) if x.kind == "bool" else tt.bitwise_not(x))
add("leaky_relu", lambda tt, x, negative_slope=0.01: tt.leaky_relu(x, negative_slope))
add("elu", lambda tt, x, alpha=1.0: tt.elu(x, alpha=alpha))
add("celu", lambda tt, x, alpha=1.0: tt.celu(x, alpha=alpha))
add("softplus", lambda tt, x, beta=1.0, threshold=20.0: tt.softplus(x, beta=beta, threshold=threshold))
add("hardtanh", lambda tt, x, min_val=-1, max_val=1: tt.hardtanh(x, min_val=min_val, max_val=max_val))
add("hardshrink", lambda tt, x, lambd=0.5: tt.hardshrink(x, lambd=lambd))
add("softshrink", lambda tt, x, lambd=0.5: tt.softshrink(x, lambd=lambd))
add("threshold", lambda tt, x, threshold, value: tt.threshold(x, threshold, value))
add("round.decimals", lambda tt, x, decimals: tt.round(x, decimals=decimals))
add("clamp clip", lambda tt, x, min=None, max=None: tt.clamp(*tt.floats(x, min, max)))
add("clamp_min", lambda tt, x, min: tt.clamp(*tt.floats(x, min, None)))
add("clamp_max", lambda tt, x, max: tt.clamp(*tt.floats(x, None, max)))
add("lerp.Scalar lerp.Tensor", lambda tt, x, end, weight: tt.lerp(x, end, weight))
add("addcmul", lambda tt, x, a, b, value=1.0: tt.addcmul(x, a, b, value=value))
add("where.self where.ScalarOther where.ScalarSelf", lambda tt, condition, x, y: tt.where(*tt.floats(condition, x, y)))
add("masked_fill.Scalar", lambda tt, x, mask, value: tt.where(*tt.floats(mask), *tt.promoted(value, x)))
add("fill.Scalar", lambda tt, x, value: tt.fill(x, *tt.promoted(x, value)[1:]))
add("mse_loss", lambda tt, x, target, reduction=1: tt.mse_loss(x, target, reduction=_reduction(reduction)))
add("l1_loss", lambda tt, x, target, reduction=1: tt.l1_loss(x, target, reduction=_reduction(reduction)))


def _reduction(number: int) -> Constant:
    return Constant(f"LossReductionMode.{('NONE', 'MEAN', 'SUM')[number]}")


@row("div.Tensor true_divide.Tensor div.Tensor_mode")
def _(tt: CallBuilder, x: Any, other: Any, rounding_mode: str | None = None) -> TTNNCall:
    require(isinstance(x, Operand), "a scalar on the left")
    return tt.div(*tt.floats(x, other), **{"rounding_mode": rounding_mode} if rounding_mode else {})


@row("gelu")
def _(tt: CallBuilder, x: Operand, approximate: str = "none") -> TTNNCall:
    return tt.gelu(x, variant=Constant("GeluVariant.Tanh")) if approximate == "tanh" else tt.gelu(x)


@row("to.dtype to.device to.dtype_layout _to_copy type_as")
def _(tt: CallBuilder, x: Operand, *_: Any, **__: Any) -> TTNNCall:
    return tt.ne(x, 0) if tt.result.kind == "bool" else tt.typecast(x, tt.dtype(tt.result.dtype))
