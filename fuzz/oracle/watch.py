"""Follows a float64 run kernel by kernel, to learn which values no backend could be held to."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

from fuzz.eager.uninitialised import call_zeroed, leaves_memory_unset
from fuzz.oracle.pairs import as_pairs, is_inexact
from fuzz.oracle.precision import Precision
from fuzz.oracle.rounding import Overflow, Rounding, Specials, Terms
from fuzz.oracle.rounding_table import rounding_of

_SIZED_BY_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def tensors_in(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, (list, tuple)):
        for item in value:
            yield from tensors_in(item)


def magnitude(tensor: torch.Tensor) -> float:
    """The largest finite absolute value, or 0."""
    return as_pairs(tensor).double().abs().nan_to_num(0, 0, 0).max().item() if tensor.numel() else 0.0


def terms(rounding: Rounding, operands: list[torch.Tensor], result: torch.Tensor) -> int:
    """About how many operand elements meet in one element of the result."""
    if not operands or rounding.terms is Terms.ONE:
        return 1
    if rounding.terms is Terms.WINDOW:
        return max(1, max(each.numel() // max(1, min(each.shape[:2], default=1)) for each in operands[1:]))
    if rounding.terms is Terms.AXIS:
        return max(1, *(max(each.shape, default=1) for each in operands))
    return max(1, max(each.numel() for each in operands) // max(1, result.numel()))


def _leans_on_special_values(rounding: Rounding, tensors: list[torch.Tensor]) -> bool:
    """Backends agree on infinities and NaN only in simple arithmetic, in tests for them, and where they just move."""
    floats = list(filter(is_inexact, tensors))
    if rounding.specials is Specials.ALL or all(each.isfinite().all() for each in floats):
        return False
    return rounding.specials is Specials.NONE or any(each.isnan().any() for each in floats)


class EagerMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and guarding against the compiler means a second spent on importing it."""
        return False


class Watch(EagerMode):
    """Marks the memory of every value that is random, uninitialised or out of range, and of all that depends on it."""

    def __init__(self, precision: Precision, int_bits: int) -> None:
        super().__init__()
        self._precision = precision
        # Backends also pass integers through their floats, which hold only so many exactly.
        self._largest_int = min(2 ** (int_bits - 1) - 1, 2 ** (precision.bits + 1))
        self._marked: dict[int, torch.Tensor] = {}  # holding the tensor keeps its address from being reused
        self._asked_for_memory, self._fresh = False, 0
        self.sized_by_values = False

    def unspecified(self, tensor: torch.Tensor) -> bool:
        return tensor.untyped_storage().data_ptr() in self._marked

    def call(self, operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Sees whole steps: kernels also ask for fresh memory, but they mostly fill it before they return it."""
        self._asked_for_memory = False
        result = operator(*args, **kwargs)
        if leaves_memory_unset(operator) or (
            self._asked_for_memory and self._shows_memory(operator, args, kwargs, result)
        ):
            self._mark(result)
        return result

    def _shows_memory(self, operator: Any, args: list[Any], kwargs: dict[str, Any], result: Any) -> bool:
        """Whether the step gives something else when fresh memory holds ones, as a circular pad that crops does."""
        if operator._schema.is_mutable:
            return False
        self._fresh = 1
        try:
            other = operator(*args, **kwargs)
        finally:
            self._fresh = 0
        pairs = zip(tensors_in(result), tensors_in(other), strict=True)
        with torch._C._DisableTorchDispatch():
            return not all(torch.allclose(one, two, 0, 0, equal_nan=True) for one, two in pairs)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        operands = list(tensors_in([args, list(kwargs.values())]))
        rounding = rounding_of(func, any(each.is_complex() for each in operands))
        random_state = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in func.tags else None
        result = call_zeroed(func, args, kwargs)  # what a kernel's fresh memory held must not decide what is judged
        if leaves_memory_unset(func):
            self._asked_for_memory = True
            result = result.fill_(1) if self._fresh else result
        results = list(tensors_in(result))
        self.sized_by_values |= rounding.sized_by_values or not _SIZED_BY_VALUES.isdisjoint(func.tags)
        if results and (
            any(map(self.unspecified, operands))
            or (random_state is not None and not random_state.equal(torch.get_rng_state()))
            or (rounding.unordered is not None and rounding.unordered(args, kwargs))
            or (not func.is_view and _leans_on_special_values(rounding, [*operands, *results]))
            or self._integers_out_of_range(rounding, operands, results[0])
            or (not func.is_view and self._terms_overflow(rounding, operands, results[0]))
        ):
            self._mark(results)
        return result

    def _mark(self, result: Any) -> None:
        self._marked.update((each.untyped_storage().data_ptr(), each) for each in tensors_in(result) if each.numel())

    def _integers_out_of_range(self, rounding: Rounding, operands: list[torch.Tensor], result: torch.Tensor) -> bool:
        integers = [each for each in [*operands, result] if not is_inexact(each)]
        if any(magnitude(each) > self._largest_int for each in integers if each.dtype != torch.bool):
            return True
        if not rounding.casts or is_inexact(result) or result.dtype == torch.bool:
            return False
        source, limits = operands[-1].real.double(), torch.iinfo(result.dtype)
        return not bool(((source >= limits.min) & (source <= limits.max)).all())

    def _terms_overflow(self, rounding: Rounding, operands: list[torch.Tensor], result: torch.Tensor) -> bool:
        if rounding.overflow is Overflow.RESULT or not operands:
            return False
        largest = self._precision.largest
        if rounding.overflow is Overflow.PRODUCT:
            factors = operands[0] if operands[0].is_complex() else operands[0].double()
            logs = factors.abs().log().nan_to_num(0, 0, 0)
            return max(logs.clamp(min=0).sum().item(), -logs.clamp(max=0).sum().item()) > math.log(largest) + 2
        size = max(map(magnitude, operands))
        if rounding.overflow is Overflow.EXPONENTIAL:
            return size > math.log(largest) - 1
        term = size if rounding.overflow is Overflow.SUM else size * size
        return term * terms(rounding, operands, result) > largest
