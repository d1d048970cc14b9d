"""Tells the unary elementwise ops from the others. torch's tag `pointwise` is missing on many, such as composites."""

import functools
import math

import torch

from fuzz.eager.operators import find_operator
from fuzz.eager.uninitialised import call_zeroed


@functools.cache
def is_unary(op: str) -> bool:
    """Whether the op needs only a float tensor, and computes each element of a new one from that element alone.

    An op that only copies its operand, or ignores its values, does not count.
    """
    operator = find_operator(op)
    required = [parameter.type for parameter in operator.parameters if parameter.required]
    if required != ["Tensor"] or not isinstance(operator.call, torch._ops.OpOverload):
        return False
    if operator.call._schema.is_mutable or operator.call.is_view:
        return False

    def call(x: torch.Tensor) -> torch.Tensor:
        result = call_zeroed(operator.call, [x], {})
        if not isinstance(result, torch.Tensor) or result.shape != x.shape or result.is_complex():
            raise ValueError("no real tensor of the operand's shape")
        return result.double()

    ordinary = torch.linspace(-2.9, 3.1, 24)
    edges = torch.cat([ordinary, torch.tensor([0, 100, -math.inf, math.inf, math.nan])])
    try:
        together = call(ordinary.reshape(2, 3, 4)).flatten()
        if not torch.allclose(together, torch.cat(list(map(call, ordinary.split(1)))), 1e-3, equal_nan=True):
            return False
        results = call(edges)
    except (RuntimeError, IndexError, ValueError):
        return False
    return not any(torch.allclose(results, trivial, 0, 0, equal_nan=True) for trivial in (edges.double(), results[0]))
