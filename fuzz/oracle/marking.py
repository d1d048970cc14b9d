"""Follows a float64 run kernel by kernel, and marks the elements for which no bound can be given."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch._prims_common import is_expandable_to
from torch.utils._python_dispatch import TorchDispatchMode

from fuzz.eager.uninitialised import call_zeroed, leaves_memory_unset
from fuzz.oracle.dependence import reached, tensors_in
from fuzz.oracle.integers import has_scalar_beyond, overflowed, true_integers
from fuzz.oracle.marks import Doubt, Marks
from fuzz.oracle.pairs import by_parts, is_inexact
from fuzz.oracle.precision import Precision
from fuzz.oracle.rounding import Error, Intermediate, Rounding, Specials, Terms
from fuzz.oracle.rounding_table import rounding_of

_ROUNDED_UP = 1.1  # the most that rounding may add to a partial product, as a factor
_FEW_TERMS = 4  # products that a pointwise kernel may add up
_SIZED_BY_VALUES = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}


def terms(rounding: Rounding, operands: list[torch.Tensor], result: torch.Tensor) -> int:
    """About how many operand elements meet in one element of the result."""
    if not operands or rounding.terms is Terms.ONE:
        return 1
    if rounding.terms is Terms.WINDOW:
        return max(1, max(operand.numel() // max(1, min(operand.shape[:2], default=1)) for operand in operands[1:]))
    if rounding.terms is Terms.AXIS:
        return max(1, *(max(operand.shape, default=1) for operand in operands))
    return max(1, max(operand.numel() for operand in operands) // max(1, result.numel()))


def is_pointwise_kernel(kernel: Any, rounding: Rounding) -> bool:
    return rounding.pointwise or torch.Tag.pointwise in kernel.tags


def _special_values(rounding: Rounding, tensor: torch.Tensor) -> torch.Tensor:
    """Backends agree on infinities and NaN only in simple arithmetic, in tests for them, and where they just move."""
    if rounding.specials is Specials.ALL:
        return torch.tensor(False)
    return ~tensor.isfinite() if rounding.specials is Specials.NONE else tensor.isnan()


class EagerMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and guarding against the compiler means a second spent on importing it."""
        return False


class Marking(EagerMode):
    """Marks every element that is random, uninitialised or out of range, and all that is computed from one."""

    def __init__(self, precision: Precision, int_bits: int, leaves: Iterable[torch.Tensor]) -> None:
        super().__init__()
        sizes = (leaf.abs().nan_to_num(0, 0, 0) for leaf in leaves if is_inexact(leaf))
        is_half = precision.range_of == torch.float16
        self._is_data_for_half = is_half and not any((size > precision.largest).any() for size in sizes)
        self._precision, self._scalar_limit = precision, min(2 ** (int_bits - 1), precision.largest + 1)
        # Backends also pass integers through their floats, which hold only so many exactly. In a case without floats,
        # on a backend that computes in each tensor's own dtype, the precision is that of the float64 reference.
        self._largest_int = min(2 ** (int_bits - 1) - 1, 2 ** (precision.bits + 1))
        self.marks = Marks()
        self._asked_for_memory, self._fresh = False, 0
        self.sized_by_values = False

    def call(self, operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
        """Sees whole steps: kernels also ask for fresh memory, but they mostly fill it before they return it."""
        self._asked_for_memory = False
        result = operator(*args, **kwargs)
        if leaves_memory_unset(operator) or (
            self._asked_for_memory and self._shows_memory(operator, args, kwargs, result)
        ):
            with torch._C._DisableTorchDispatch():
                for tensor in tensors_in(result):
                    self.marks.add(tensor, torch.tensor(Doubt.ARBITRARY))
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
        rounding = rounding_of(func, any(operand.is_complex() for operand in operands))
        random_state = torch.get_rng_state() if torch.Tag.nondeterministic_seeded in func.tags else None
        true_values = None if func.is_view else true_integers(func, rounding, args, kwargs)
        result = call_zeroed(func, args, kwargs)  # what a kernel's fresh memory held must not decide what is judged
        if leaves_memory_unset(func):
            self._asked_for_memory = True
            result = result.fill_(1) if self._fresh else result
        results = list(tensors_in(result))
        self.sized_by_values |= rounding.sized_by_values or not _SIZED_BY_VALUES.isdisjoint(func.tags)
        drew = random_state is not None and not random_state.equal(torch.get_rng_state())
        if drew or (rounding.unordered is not None and rounding.unordered(args, kwargs)):
            for tensor in results:
                self.marks.add(tensor, torch.tensor(Doubt.ARBITRARY))
        elif func.is_view or torch.Tag.inplace_view in func.tags:  # it shares its operand's memory, and so its marks
            for tensor in results:
                self.marks.add(tensor, self._large_integers(tensor) * Doubt.UNPORTABLE)
        elif results:
            doubts = {
                id(operand): self._doubts(func, rounding, operand, args, operands, results[0]) for operand in operands
            }
            self._pass_on(func, rounding, args, kwargs, results, doubts)
            undefined = overflowed(results[0], true_values) | (rounding.cuts_floats and not is_inexact(results[0]))
            undefined = undefined | has_scalar_beyond(func, args, kwargs, self._scalar_limit)
            if rounding.reorders_factors:
                undefined = undefined | self._product_overflows([*args, *kwargs.values()])
            self.marks.add(results[0], undefined * Doubt.UNPORTABLE)
        return result

    def _pass_on(
        self,
        kernel: Any,
        rounding: Rounding,
        args: Any,
        kwargs: dict[str, Any],
        results: list[torch.Tensor],
        doubts: dict[int, torch.Tensor],
    ) -> None:
        """Marks the results. `doubts` has those of each operand's elements, by the operand's id."""
        pointwise = is_pointwise_kernel(kernel, rounding)
        moves = rounding.error is Error.NONE and rounding.specials is Specials.ALL
        for tensor in results:
            own = self._large_integers(tensor) | _special_values(rounding, tensor)
            self.marks.add(tensor, (own if pointwise or moves else own.any()) * Doubt.UNPORTABLE)
        doubted = [operand for operand in tensors_in([args, list(kwargs.values())]) if doubts[id(operand)].any()]
        if not doubted:
            return
        if pointwise and all(is_expandable_to(one.shape, other.shape) for one in doubted for other in results):
            for operand in doubted:
                for tensor in results:
                    self.marks.add(tensor, doubts[id(operand)])
            return
        worst = torch.stack([doubts[id(operand)].max() for operand in doubted]).max()
        # A backend's sums may spread an infinity further than eager's, by multiplying it with a weight of zero.
        traceable = moves or (rounding.error is not Error.NONE and worst < Doubt.UNPORTABLE)
        masks = [torch.tensor(True)] * len(results)
        if traceable and not kernel._schema.is_mutable and all(map(is_inexact, [*doubted, *results])):
            masks = reached(kernel, args, kwargs, results, lambda operand: doubts[id(operand)] > 0)
        for tensor, mask in zip(results, masks, strict=True):
            self.marks.add(tensor, mask * worst)

    def _doubts(
        self,
        kernel: Any,
        rounding: Rounding,
        operand: torch.Tensor,
        args: Any,
        operands: list[torch.Tensor],
        result: torch.Tensor,
    ) -> torch.Tensor:
        """For each element of the operand, the doubt that it casts on what this kernel computes from it."""
        unportable = self._large_integers(operand) | _special_values(rounding, operand)
        if rounding.casts and operand is operands[-1] and not is_inexact(result) and result.dtype != torch.bool:
            source, limits = operand.real.double(), torch.iinfo(result.dtype)
            unportable = unportable | ~((source >= limits.min) & (source <= limits.max))
        large = self._may_overflow(rounding, operand, args, terms(rounding, operands, result))
        if rounding.overflow is Intermediate.PRODUCT:  # the partial products are the op's own, and their order is open
            unportable = unportable | large
        elif large.any():  # one that is past the backend's range is an infinity there
            narrowed = by_parts(operand.to(_wide(operand)), self._precision.round)
            unportable = unportable | (large & _special_values(rounding, narrowed))
        overflow = Doubt.MAY_OVERFLOW if self._must_not_overflow(kernel, rounding) else Doubt.OVERFLOWS_BY_ORDER
        return self.marks.of(operand).maximum(unportable * Doubt.UNPORTABLE).maximum(large * overflow)

    def _must_not_overflow(self, kernel: Any, rounding: Rounding) -> bool:
        """A sum is held to that only where models meet the range's end: in a mask, and on data that fits float16."""
        is_sum = rounding.overflow in (Intermediate.SUM, Intermediate.SQUARES) and not is_pointwise_kernel(
            kernel, rounding
        )
        return not is_sum or rounding.takes_masks or self._is_data_for_half

    def _product_overflows(self, factors: list[Any]) -> torch.Tensor:
        """Where either of the first two, times all the others, comes near the end of the range."""
        first, second, *others = (torch.as_tensor(factor).abs().double().clamp(min=1) for factor in factors)
        return math.prod(others, start=first.maximum(second)) > self._precision.largest / _FEW_TERMS

    def _large_integers(self, tensor: torch.Tensor) -> torch.Tensor:
        if is_inexact(tensor) or tensor.dtype == torch.bool:
            return torch.tensor(False)
        return tensor.double().abs() > self._largest_int

    def _may_overflow(self, rounding: Rounding, operand: torch.Tensor, args: Any, count: int) -> torch.Tensor:
        """The elements from which a plain way to compute the kernel, with `count` terms, leaves the range."""
        if rounding.overflow is Intermediate.RESULT or not operand.numel():
            return torch.tensor(False)
        largest, size = self._precision.largest, operand.to(_wide(operand)).abs().nan_to_num(0, 0, 0)
        if rounding.overflow is Intermediate.PRODUCT:
            logs = size.log().nan_to_num(0, 0, 0)
            highest, lowest = logs.clamp(min=0).sum(), logs.clamp(max=0).sum()
            return (highest > math.log(largest / _ROUNDED_UP)) | (lowest < -math.log(largest) - 2)
        if rounding.overflow is Intermediate.SOFTMAX:
            size = operand.amax(args[1], keepdim=True).abs().nan_to_num(0, 0, 0)
        if rounding.overflow in (Intermediate.EXPONENTIAL, Intermediate.SOFTMAX):
            return size > math.log(largest) - 1
        return size > (largest / count if rounding.overflow is Intermediate.SUM else math.sqrt(largest / count))


def _wide(tensor: torch.Tensor) -> torch.dtype:
    return torch.complex128 if tensor.is_complex() else torch.float64
