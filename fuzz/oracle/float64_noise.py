"""Runs float64 kernels as some correct backend of lower precision might: rounded, and a little off."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch._decomp import decomposition_table

from fuzz.eager.uninitialised import call_zeroed
from fuzz.oracle.dependence import largest_sources, tensors_in
from fuzz.oracle.marking import EagerMode, is_pointwise_kernel, terms
from fuzz.oracle.pairs import by_parts, is_inexact
from fuzz.oracle.precision import Precision
from fuzz.oracle.rounding import Error, Rounding, Ties
from fuzz.oracle.rounding_table import rounding_of

_PLAIN_RUNS = 2  # rounding only: first with Python scalars as they are, then with those rounded too
_FAST_MATH = 1e-6  # the relative error of the quick float32 kernels that accelerators use
_TIE_BREAK = 1e-12  # far below any backend's epsilon, far above float64's


class Noise(EagerMode):
    """Rerun `number` of a case. It sits below autograd, so it reaches composite ops' parts and backward formulas."""

    def __init__(self, precision: Precision, number: int) -> None:
        super().__init__()
        self._precision = precision
        self._random = torch.Generator().manual_seed(number)
        self._rounds_scalars = number % 2 == 1
        self._saturates = number % 4 == 3  # converters write an infinite scalar as the largest finite number
        self._flushes = number % 5 == 4
        self._jitter = 0.0 if number < _PLAIN_RUNS else precision.epsilon * (1 + number // 2 % 4)
        if number % 7 == 6:
            self._jitter = max(self._jitter, _FAST_MATH)
        # One run errs the same way throughout. Among many elements, chance alone would leave some with a narrow bound.
        self._biased = number == 6

    def leaf(self, tensor: torch.Tensor) -> torch.Tensor:
        """A representable value is exact. Any other may be rounded either way."""
        rounded = self._round(tensor)
        if not self._jitter:
            return rounded
        return torch.where(rounded == tensor, tensor, self._round(self._shake(tensor, self._precision.epsilon)))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        rounding = rounding_of(func, any(operand.is_complex() for operand in tensors_in(args)))
        if rounding.error is Error.PARTS and func in decomposition_table:
            with self:
                return decomposition_table[func](*args, **kwargs)
        if self._rounds_scalars:
            args, kwargs = self._scalars(args), {key: self._scalars(value) for key, value in kwargs.items()}
        target = args[0] if func._schema.is_mutable and func._schema.arguments[0].is_write else None
        if target is not None:
            args = (target.clone(), *args[1:])
        exact = not self._jitter or rounding.error is Error.NONE
        result = call_zeroed(func, args, kwargs) if exact else self._jittered(func, rounding, args, kwargs)
        if self._jitter and rounding.ties is not Ties.NONE and not kwargs.get("stable"):
            result = self._other_indices(func, rounding, args, kwargs, result)
        if self._jitter and rounding.loses_zero_sign:
            result = _map_floats(result, self._either_zero)
        result = _map_floats(result, self._round)
        return result if target is None else target.copy_(result)

    def _jittered(self, kernel: Any, rounding: Rounding, args: Any, kwargs: dict[str, Any]) -> Any:
        operands = list(tensors_in(args))
        pointwise = is_pointwise_kernel(kernel, rounding)
        size, first = self._jitter, None
        if operands and (not pointwise or (rounding.error is Error.RELATIVE and len(args) > 1)):
            first = next(tensors_in(kernel(*_map_floats(args, torch.clone), **kwargs)), operands[0])
        if first is not None and not pointwise:
            size *= math.sqrt(terms(rounding, operands, first))
        shaken = list(_map_floats(args, lambda operand: self._shake(operand, size)))
        if rounding.whole_exponent and isinstance(args[1], torch.Tensor) and args[1].is_floating_point():
            shaken[1] = torch.where(args[1] == args[1].round(), args[1], shaken[1])
        computed = kernel(*shaken, **kwargs)
        result = _map_floats(computed, lambda value: self._shake(value, size))
        result = _map_inexact(result, lambda value: self._turned(value, size) if value.is_complex() else value)
        if rounding.error is Error.RELATIVE:
            return _map_floats(self._cancelled(result, first), self._either_zero)
        scales = _error_scales(kernel, rounding, pointwise, shaken, kwargs, computed)
        errors = {id(tensor): size * scale for tensor, scale in zip(tensors_in(result), scales, strict=True)}

        def with_offset(tensor: torch.Tensor) -> torch.Tensor:
            error = errors[id(tensor)]
            return by_parts(
                tensor, lambda parts: self._offset(parts, error[..., None] if tensor.is_complex() else error)
            )

        return _map_inexact(result, with_offset)

    def _cancelled(self, result: Any, unshaken: torch.Tensor | None) -> Any:
        """Terms whose sum changes its sign when they are shaken can also cancel exactly."""
        is_one = unshaken is not None and isinstance(result, torch.Tensor) and result.shape == unshaken.shape
        if not is_one or not result.is_floating_point() or not (crossed := result * unshaken < 0).any():
            return result
        return result.masked_fill_(crossed & (self._uniform(result) > 0), 0)

    def _turned(self, tensor: torch.Tensor, size: float) -> torch.Tensor:
        """Each part of a computed complex number is only as accurate as its modulus, even a part that is zero."""
        error = tensor.abs().nan_to_num(0, 0, 0)[..., None] * size
        return by_parts(tensor, lambda pairs: self._offset(pairs, error))

    def _other_indices(self, kernel: Any, rounding: Rounding, args: Any, kwargs: dict[str, Any], result: Any) -> Any:
        if rounding.ties is Ties.SECOND and not isinstance(result, tuple):
            return result
        operand = args[0].double().nan_to_num(math.nan, 1e300, -1e300)
        other = kernel(operand + self._uniform(operand) * _TIE_BREAK * (operand.abs() + 1e-30), *args[1:], **kwargs)
        return (result[0], other[1]) if isinstance(result, tuple) else other

    def _scalars(self, value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return type(value)(map(self._scalars, value))
        if isinstance(value, complex):
            return complex(self._scalars(value.real), self._scalars(value.imag))
        if isinstance(value, float) and math.isinf(value) and self._saturates:
            return math.copysign(self._precision.largest, value)
        return self._round(torch.tensor(value, dtype=torch.float64)).item() if isinstance(value, float) else value

    def _round(self, tensor: torch.Tensor) -> torch.Tensor:
        rounded = self._precision.round(tensor)
        if self._saturates:  # converters also keep a number that underflows, such as an epsilon, from being zero
            smallest = self._precision.smallest_normal * self._precision.epsilon
            rounded = torch.where((rounded == 0) & (tensor != 0), tensor.sign() * smallest, rounded)
        if self._flushes:
            rounded = torch.where(rounded.abs() < self._precision.smallest_normal, rounded * 0, rounded)
        # A later view may rely on the strides that the kernel chose.
        return rounded if rounded.stride() == tensor.stride() else tensor.clone().copy_(rounded)

    def _shake(self, tensor: torch.Tensor, size: float) -> torch.Tensor:
        return tensor * (1 + (size if self._biased else self._uniform(tensor) * size))

    def _offset(self, tensor: torch.Tensor, error: Any) -> torch.Tensor:
        """What is within its error of zero is sometimes exactly zero, which chance alone would never give."""
        vanishes = (tensor.abs() <= error) & (self._uniform(tensor) > 0)
        return torch.where(vanishes, 0, tensor + self._uniform(tensor) * error)

    def _either_zero(self, tensor: torch.Tensor) -> torch.Tensor:
        """Rewrites such as `x * 0` to `0` do not keep the sign of a computed zero."""
        return tensor.copysign(torch.where(tensor == 0, self._uniform(tensor), tensor))

    def _uniform(self, like: torch.Tensor) -> torch.Tensor:
        return torch.empty_like(like, dtype=torch.float64).uniform_(-1, 1, generator=self._random)


def _error_scales(
    kernel: Any, rounding: Rounding, pointwise: bool, args: list[Any], kwargs: dict[str, Any], result: Any
) -> list[torch.Tensor]:
    """For each tensor of the result, what each element is accurate to an epsilon of, besides its own size."""
    operands, count = list(tensors_in(args)), len(list(tensors_in(result)))
    if rounding.error is Error.OPERANDS:
        return [torch.as_tensor(abs(args[0]) + abs(args[1]))] * count
    if pointwise and rounding.error is Error.GRADIENT:
        return [operands[0].abs()] * count
    if pointwise or rounding.error is Error.UNIT:
        return [torch.ones(())] * count
    if rounding.error is Error.GRADIENT:
        gradients, slopes = (
            largest_sources(kernel, args, kwargs, result, part) for part in (operands[:1], operands[1:])
        )
        # A coordinate is scaled by the length of its axis, and so is a slope along it. The jitter has one square root.
        stretch = math.sqrt(terms(rounding, operands, operands[0])) if rounding.has_coordinates else 1
        return [gradient * slope * stretch for gradient, slope in zip(gradients, slopes, strict=True)]
    number = max((abs(arg) for arg in args if isinstance(arg, float) and math.isfinite(arg)), default=0)
    return [largest.clamp(min=number) for largest in largest_sources(kernel, args, kwargs, result, operands)]


def _map_inexact(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    if isinstance(value, (list, tuple)):
        changed = [_map_inexact(item, change) for item in value]
        return changed if isinstance(value, list) else tuple(changed)
    return change(value) if isinstance(value, torch.Tensor) and is_inexact(value) else value


def _map_floats(value: Any, change: Callable[[torch.Tensor], torch.Tensor]) -> Any:
    return _map_inexact(value, lambda tensor: by_parts(tensor, change))
