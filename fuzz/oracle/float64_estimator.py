"""The estimator for small programs: its bounds come from up to 64 reruns in float64, rounded as a backend might."""

import functools
import math
from dataclasses import replace

import torch

from fuzz.backends.protocol import Arithmetic
from fuzz.case.dtypes import SPECIAL_FLOATS
from fuzz.case.model import Array, Case
from fuzz.eager.arrays import dtype_name, to_torch
from fuzz.eager.run import Run
from fuzz.oracle import native_reruns
from fuzz.oracle.differences import describe, errors, is_noticeable, same, worst_first
from fuzz.oracle.estimator import Comparison, Key
from fuzz.oracle.float64_bounds import Bounds, bounds_of, results_of
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.precision import coarsest

_CLOSE = 4  # epsilons within which two numbers count as equal, with no rerun
#: Noise as a share of the signal: what another order of summing gives in float32. It only chooses between `agree`
#: and `precision`, for differences that rounding has already explained.
_NOTICEABLE = 4e-6
_HEADROOM = 16  # a sum of a few numbers that are this many times below the largest still fits
_STABILITY_RERUNS = 16
_STABLE = 0.1  # of an element's size, or of 1
_SLOPES_TRIED = 12  # suspect elements of one gradient; each costs three runs
_SLOPE_AGREEMENT = 1e-3  # relative; one-sided differences are only first-order accurate


class Float64Estimator:
    def __init__(self, case: Case, eager: Run, arithmetic: Arithmetic) -> None:
        self._case, self._eager, self._int_bits = case, eager, arithmetic.int_bits
        self._expected = results_of(eager)
        self._precision = coarsest([arithmetic.precision, *(array.dtype for array in eager.types.values())])

    @functools.cached_property
    def bounds(self) -> Bounds:
        return bounds_of(self._case, self._eager, self._precision, self._int_bits)

    def compare(self, key: Key, array: Array) -> Comparison:
        expected, given = self._expected[key], to_torch(array)
        comparison = self._compare_in_float64(key, as_pairs(given).double().reshape(expected.shape))
        if expected.dtype == given.dtype == torch.int64 and not comparison.unjudged:
            given = given.reshape(expected.shape)
            if ((given != expected) & (given.double() == expected.double())).any():
                return replace(comparison, unjudged=" has an integer that differs beyond its first 53 bits")
        return comparison

    def _compare_in_float64(self, key: Key, actual: torch.Tensor) -> Comparison:
        expected = self._expected[key]
        wide, own_epsilon = expected.double(), coarsest([dtype_name(expected.dtype)]).epsilon
        if wide.equal(actual) or (close := _close(expected, actual, own_epsilon)).all():
            return Comparison()
        differs = ~(
            close if own_epsilon == self._precision.epsilon else _close(expected, actual, self._precision.epsilon)
        )
        if not differs.any():
            return Comparison(drifts=True)
        wrong, unjudged = list[int](), list[int]()
        if (beyond := self.bounds.beyond_rounding(key, actual)).any():
            unexplained = self.bounds.unexplained(key, actual)
            wrong = worst_first(expected, actual, unexplained)
            unjudged = worst_first(expected, actual, differs & ~unexplained & beyond)
        if isinstance(key, str):
            wrong, unsettled = self._by_slopes(key, wrong, actual)
            unjudged += unsettled
        saturated = bool((differs & wide.isinf()).any())
        if not (wrong or unjudged or saturated or is_noticeable(wide, errors(wide, actual), _NOTICEABLE)):
            return Comparison()
        rounded = bool((differs & ~beyond).any())
        return Comparison(describe(expected, actual, wrong), False, True, describe(expected, actual, unjudged), rounded)

    def shape_may_vary(self, index: int) -> bool:
        return self.bounds.shape_may_vary(index)

    def is_far_from_overflow(self, index: int, spoilt: torch.Tensor) -> bool:
        """Whether every number in the program is far inside the range, and some `spoilt` element is stable."""
        largest = self._precision.largest / _HEADROOM
        scalars = [argument for step in self._case.all_steps for argument in (*step.args, *step.kwargs.values())]
        tensors = [value for value in self._eager.values.values() if isinstance(value, torch.Tensor) and value.numel()]
        for scalar in scalars:
            if isinstance(scalar, str) and scalar in SPECIAL_FLOATS:
                return False
            if isinstance(scalar, (int, float)) and abs(scalar) > largest:
                return False
        if not all(as_pairs(tensor.detach()).double().abs().max() <= largest for tensor in tensors):
            return False
        expected = self._expected[index].double()
        stable = spoilt.reshape(expected.shape)
        for number in range(_STABILITY_RERUNS):
            outputs = native_reruns.rerun(self._case, self._precision.epsilon, number).outputs
            if outputs is None or (other := as_pairs(outputs[index])).shape != expected.shape:
                return False
            stable = stable & ((other - expected).abs() <= _STABLE * expected.abs().clamp(min=1))
        return bool(stable.any())

    def compare_echo(self, given: Array, echo: Array) -> str:
        """A tensor that was only stored and read back may be rounded, and nothing more."""
        expected = to_torch(given)
        actual = to_torch(echo).double().reshape(expected.shape)
        size = expected.double().abs()
        unrepresentable = size >= 2.0 ** (self._int_bits - 1)
        if expected.is_floating_point():
            tiny = (size < self._precision.smallest_normal) & (actual.abs() < self._precision.smallest_normal)
            unrepresentable = tiny | (size > self._precision.largest) | expected.isnan()
        wrong = ~(_close(expected, actual, self._precision.epsilon) | unrepresentable)
        return describe(expected, actual, worst_first(expected, actual, wrong))

    def _by_slopes(self, name: str, suspects: list[int], actual: torch.Tensor) -> tuple[list[int], list[int]]:
        """The suspect elements of a gradient that are wrong, and those that cannot be judged.

        One is wrong only if both one-sided slopes side with eager. At a kink they differ, and any convention is right.
        """
        wrong, unjudged = [], suspects[_SLOPES_TRIED:]
        for index in suspects[:_SLOPES_TRIED]:
            expected, got = self._expected[name].reshape(-1)[index].item(), actual.reshape(-1)[index].item()
            tolerance = _SLOPE_AGREEMENT * max(1, abs(expected))
            if math.isfinite(got):
                tolerance = min(tolerance, abs(got - expected) / 4)
            left, right = self.bounds.slopes(name, index)
            if abs(left - expected) <= tolerance and abs(right - expected) <= tolerance:
                wrong.append(index)
            elif not (math.isfinite(got) and abs(left - right) > tolerance):
                unjudged.append(index)
        return wrong, unjudged


def _close(expected: torch.Tensor, actual: torch.Tensor, epsilon: float) -> torch.Tensor:
    wide = expected.double()
    tolerance = wide.abs().nan_to_num(0, 0, 0) * (_CLOSE * epsilon if expected.is_floating_point() else 0)
    return same(wide, actual) | ((actual - wide).abs() <= tolerance)
