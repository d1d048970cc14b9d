"""Unary and binary elementwise ops, `select` and `cast`."""

from collections.abc import Callable

import numpy as np
import torch

from ..errors import NotCovered
from ..registry import Array, Context, op, register
from .common import broadcast_shape, integer_quotient, is_integer, to_torch

UNARY: dict[str, Callable[[Array], Array]] = {
    "abs": np.abs,
    "acos": np.arccos,
    "asin": np.arcsin,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "ceil": np.ceil,
    "cos": np.cos,
    "cosh": np.cosh,
    "exp": np.exp,
    "exp2": np.exp2,
    "floor": np.floor,
    "logical_not": np.logical_not,
    "round": np.rint,  # the docs round 0.5 to 0, and the converter folds every half to even
    "sin": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "square": np.square,
    "tan": np.tan,
    "tanh": np.tanh,
}

BINARY: dict[str, Callable[[Array, Array], Array]] = {
    "add": np.add,
    "equal": np.equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "mul": np.multiply,
    "not_equal": np.not_equal,
    "sub": np.subtract,
}


def _register_unary(name: str, function: Callable[[Array], Array]) -> None:
    register(name, lambda x: function(x))


def _register_binary(name: str, function: Callable[[Array, Array], Array]) -> None:
    def compute(x: Array, y: Array) -> Array:
        broadcast_shape(x.shape, y.shape)
        return function(x, y)

    register(name, compute)


for _name, _unary in UNARY.items():
    _register_unary(_name, _unary)
for _name, _binary in BINARY.items():
    _register_binary(_name, _binary)


@op
def erf(x: Array) -> Array:
    return torch.erf(to_torch(x)).numpy()


@op
def sign(x: Array) -> Array:
    """Always -1, 0 or 1, as documented, so NaN gives 0."""
    return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


@op
def inverse(x: Array, epsilon: Array) -> Array:
    return np.reciprocal(x + epsilon)


@op
def log(x: Array, epsilon: Array) -> Array:
    return np.log(x + epsilon)


@op
def rsqrt(x: Array, epsilon: Array) -> Array:
    return np.reciprocal(np.sqrt(x + epsilon))


@op
def clip(x: Array, alpha: Array, beta: Array) -> Array:
    if np.any(alpha > beta):
        raise NotCovered("the lower bound is above the upper bound")
    return np.minimum(np.maximum(x, alpha), beta)


@op
def threshold(x: Array, alpha: Array) -> Array:
    return np.maximum(x, alpha)


@op
def cast(x: Array, dtype: str) -> Array:
    """Returns `x`, since the interpreter rounds every result to its declared dtype."""
    return x


@op
def real_div(x: Array, y: Array) -> Array:
    broadcast_shape(x.shape, y.shape)
    return integer_quotient(x, y) if is_integer(x) and is_integer(y) else x / y


@op
def floor_div(x: Array, y: Array) -> Array:
    broadcast_shape(x.shape, y.shape)
    if is_integer(y) and np.any(y == 0):
        raise NotCovered("integer division by zero")
    return np.floor_divide(x, y)


@op
def mod(x: Array, y: Array) -> Array:
    broadcast_shape(x.shape, y.shape)
    if is_integer(y) and np.any(y == 0):
        raise NotCovered("integer division by zero")
    remainder = np.mod(x, y)
    if not np.array_equal(remainder, np.fmod(x, y), equal_nan=True):
        raise NotCovered("the sign of a remainder whose operands differ in sign")
    return remainder


@op
def pow_(context: Context, x: Array, y: Array) -> Array:
    broadcast_shape(x.shape, y.shape)
    if not is_integer(x):
        if context.serialised and x.size and np.all(x == 2) and np.any(y != 2):
            # Apple's runtime squares the exponent when the base is a constant 2: apple/coremltools pull request 2742.
            raise NotCovered("a base of 2, on which Apple's runtime departs from its docs")
        # NumPy takes a square root for a single exponent of 0.5, which differs from `pow` at minus infinity.
        return torch.pow(to_torch(x), to_torch(y)).numpy()
    if np.any((y < 0) & (np.abs(x) != 1)):
        raise NotCovered("a negative power of an integer")
    # float64 holds every int32 exactly, and an overflow stays visible in it.
    return np.rint(np.power(x.astype(np.float64), y.astype(np.float64)))


@op
def select(cond: Array, a: Array, b: Array) -> Array:
    broadcast_shape(cond.shape, a.shape, b.shape)
    return np.where(cond, a, b)


@op
def identity(x: Array) -> Array:
    return x
