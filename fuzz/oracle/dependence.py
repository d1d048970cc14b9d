"""Which elements of a kernel's results are computed from which elements of its operands.

It needs no rule for each kernel: the kernel runs once more with NaN in the chosen elements, and shows where that goes.
NaN could crash a kernel that turns it into an index, so coordinates and the operands of unknown kernels are only moved.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from fuzz.oracle.pairs import is_inexact
from fuzz.oracle.rounding_table import TABLE, kernel_name, rounding_of

_BAND = 4  # operands are probed in bands of sizes, each this many times the one before


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


def reached(
    kernel: Any, args: Any, kwargs: dict[str, Any], result: Any, chosen: Callable[[torch.Tensor], torch.Tensor]
) -> list[torch.Tensor]:
    """For each tensor of `result`, the elements that are computed from a `chosen` element of a float operand."""

    coordinates = list(tensors_in(args))[-1] if rounding_of(kernel).has_coordinates else None

    def poisoned(operand: torch.Tensor) -> torch.Tensor:
        if not is_inexact(operand):
            return operand
        if kernel_name(kernel) in TABLE and operand is not coordinates:
            return operand.clone().masked_fill_(chosen(operand), math.nan)
        factors = torch.linspace(1.01, 1.02, operand.numel(), dtype=torch.float64).reshape(operand.shape)
        return operand.clone().mul_(torch.where(chosen(operand), factors, 1))

    results = list(tensors_in(result))
    try:
        other_args, other_kwargs = tree_map_only(torch.Tensor, poisoned, (args, kwargs))
        others = list(tensors_in(kernel(*other_args, **other_kwargs)))
    except RuntimeError:  # the kernel refuses NaN
        others = []
    if [other.shape for other in others] != [tensor.shape for tensor in results]:
        return [torch.ones_like(tensor, dtype=torch.bool) for tensor in results]
    return [~torch.isclose(other, tensor, rtol=1e-9, atol=1e-12) for other, tensor in zip(others, results, strict=True)]


def largest_sources(
    kernel: Any, args: Any, kwargs: dict[str, Any], result: Any, operands: list[torch.Tensor]
) -> list[torch.Tensor]:
    """For each element of each tensor of `result`, the largest element of `operands` that it is computed from.

    The answer is right to a factor of two, and at least 1.
    """
    sizes = {id(operand): operand.abs().nan_to_num(0, 0, 0) for operand in operands if is_inexact(operand)}
    bands = {
        band for size in sizes.values() for band in (size[size > 1].log() / math.log(_BAND)).ceil().unique().tolist()
    }
    largest = [torch.ones_like(tensor, dtype=torch.float64) for tensor in tensors_in(result)]
    for band in sorted(bands, reverse=True):
        lowest = _BAND ** (band - 1)

        def is_large(operand: torch.Tensor, lowest: float = lowest) -> torch.Tensor:
            return sizes.get(id(operand), torch.zeros(())) > lowest

        for size, mask in zip(largest, reached(kernel, args, kwargs, result, is_large), strict=True):
            size.masked_fill_(mask & (size == 1), lowest * math.sqrt(_BAND))
        if all((size > 1).all() for size in largest):
            break
    return largest
