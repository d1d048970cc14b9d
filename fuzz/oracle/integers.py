"""Finds the integer results that C++ leaves undefined, so that correct backends differ on them."""

import re
from typing import Any

import torch

from fuzz.oracle.dependence import tensors_in
from fuzz.oracle.pairs import is_inexact
from fuzz.oracle.rounding import Error, Rounding
from fuzz.oracle.rounding_table import kernel_name

_POSITIONS = ("index", "indices")  # the arguments that stay integers
_IS_VALUE = re.compile("number|Tensor")  # types of parameters, as a schema writes them
_NEGATIONS = ("abs", "neg")  # they are exact, but for the lowest integer


def true_integers(kernel: Any, rounding: Rounding, args: Any, kwargs: dict[str, Any]) -> torch.Tensor | None:
    """The true values of the first result of a kernel that computes with integers, in float64. Else None.

    They are infinite where a shift is by a negative count, or by the operand's width or more. Call this before the
    kernel itself, which may write to an operand.
    """
    operands, name = list(tensors_in(args)), kernel_name(kernel)
    computes = kernel.namespace == "aten" and (rounding.error is not Error.NONE or name in _NEGATIONS)
    if name == "arange":
        return kernel(*args, **kwargs | {"dtype": torch.float64})
    if not computes or not operands or any(map(is_inexact, operands)):
        return None
    if name.strip("_").endswith("shift"):
        counts, bits = torch.as_tensor(args[1]).double(), operands[0].element_size() * 8
        shifted = torch.as_tensor(args[0]).double() * 2 ** (counts if "left" in name or "lshift" in name else -counts)
        return torch.where((counts < 0) | (counts >= bits), torch.inf, shifted)
    wide = [
        value.double() if isinstance(value, torch.Tensor) and parameter.name not in _POSITIONS else value
        for parameter, value in zip(kernel._schema.arguments, args, strict=False)
    ]
    try:
        return next(tensors_in(kernel(*wide, **{key: value for key, value in kwargs.items() if key != "dtype"})), None)
    except RuntimeError:  # it takes no floats, as bitwise ops do not
        return None


def has_scalar_beyond(kernel: Any, args: Any, kwargs: dict[str, Any], limit: float) -> bool:
    """Whether a value is given as a Python int past this limit. Sizes and positions are not values."""
    parameters = kernel._schema.arguments
    given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | kwargs
    values = (given.get(parameter.name) for parameter in parameters if _IS_VALUE.search(str(parameter.type)))
    return any(type(value) is int and not -limit <= value < limit for value in values)


def overflowed(result: torch.Tensor, true_values: torch.Tensor | None) -> torch.Tensor:
    """Narrow integers are computed in 32 bits and then cut, which is defined."""
    if true_values is None or true_values.shape != result.shape or is_inexact(result) or result.dtype == torch.bool:
        return torch.tensor(False)
    limit = 2.0 ** (63 if result.dtype == torch.int64 else 31)
    return (true_values < -limit) | (true_values >= limit)
