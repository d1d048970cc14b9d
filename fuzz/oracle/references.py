"""A unary op's value in float64, accurate enough to measure a float32 kernel in ULP."""

import math
from collections.abc import Callable

import torch

from fuzz.case.model import Case
from fuzz.eager.run import run_case


def reference_of(case: Case, inputs: torch.Tensor) -> torch.Tensor:
    """For a case of one unary step. It is eager's own result in float64, unless eager's formula cancels."""
    (name,), (step,) = case.tensors, case.steps
    if formula := _WITHOUT_CANCELLATION.get(step.op):
        return formula(inputs.double(), **step.kwargs)
    return run_case(case, {name: inputs.double()}).outputs[0]


def _gelu(x: torch.Tensor, approximate: str = "none") -> torch.Tensor:
    """Eager's `1 + erf` and `1 + tanh` are zero from about -8, where float32 still holds the result."""
    if approximate == "tanh":
        return x * torch.sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    return x * torch.erfc(-x / math.sqrt(2)) / 2


def _sinc(x: torch.Tensor) -> torch.Tensor:
    """Eager's `sin(pi * x)` is only rounding noise at a whole number."""
    return torch.sinc(x).masked_fill((x.frac() == 0) & (x != 0), 0)


_WITHOUT_CANCELLATION: dict[str, Callable[..., torch.Tensor]] = {"aten.gelu.default": _gelu, "aten.sinc.default": _sinc}
