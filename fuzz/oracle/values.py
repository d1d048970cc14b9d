"""Decides whether a backend's numbers are wrong, or only rounded."""

import functools
import math
from dataclasses import dataclass

import torch

from fuzz.backends.protocol import Arithmetic
from fuzz.case.dtypes import SPECIAL_FLOATS
from fuzz.case.model import Array, Case
from fuzz.eager.arrays import dtype_name, to_torch
from fuzz.eager.run import Run
from fuzz.oracle import spread
from fuzz.oracle.bounds import Bounds, Key, results_of
from fuzz.oracle.differences import errors, is_noticeable, same
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.precision import coarsest

_CLOSE = 4  # epsilons within which two numbers are the same without further ado
#: Noise as a share of the signal: what another order of summing gives in float32. It only chooses between `agree`
#: and `precision`, for differences that rounding has already explained.
_NOTICEABLE = 4e-6
_HEADROOM, _TAME_RERUNS = 16, 16  # a sum of a few such numbers still fits; reruns show an unstable result
_STABLE = 0.1  # of an element's size, or of 1
_SLOPES_TRIED = 12  # suspect elements of one gradient; each costs three runs
_SLOPE_AGREEMENT = 1e-3  # relative; one-sided differences are only first-order accurate


@dataclass(frozen=True)
class Comparison:
    wrong: str = ""  # the worst unexplained element, in words
    close: bool = True  # within the backend's last few bits
    drifts: bool = False
    unjudged: str = ""  # the worst element that differs and has no bound, in words


class Values:
    """Compares any number of answers to one case, sharing the reruns between them."""

    def __init__(self, case: Case, eager: Run, arithmetic: Arithmetic) -> None:
        self._case, self._eager, self._int_bits = case, eager, arithmetic.int_bits
        self._expected = results_of(eager)
        self._precision = coarsest([arithmetic.precision, *(each.dtype for each in eager.types.values())])

    @functools.cached_property
    def bounds(self) -> Bounds:
        return Bounds(self._case, self._eager, self._precision, self._int_bits)

    def compare(self, key: Key, array: Array) -> Comparison:
        expected = self._expected[key]
        actual = as_pairs(to_torch(array)).double().reshape(expected.shape)
        drifts = not _close(expected, actual, coarsest([dtype_name(expected.dtype)]).epsilon).all()
        differs = ~_close(expected, actual, self._precision.epsilon)
        if not drifts or not differs.any():
            return Comparison(drifts=drifts)
        unexplained = self.bounds.unexplained(key, actual)
        wrong = worst_first(expected, actual, unexplained)
        unjudged = worst_first(expected, actual, differs & ~unexplained & self.bounds.beyond_rounding(key, actual))
        if isinstance(key, str):
            wrong, unsettled = self._by_slopes(key, wrong, actual)
            unjudged += unsettled
        wide = expected.double()
        saturated = bool((differs & wide.isinf()).any())
        if not (wrong or unjudged or saturated or is_noticeable(wide, errors(wide, actual), _NOTICEABLE)):
            return Comparison()
        return Comparison(describe(expected, actual, wrong), False, True, describe(expected, actual, unjudged))

    def is_tame(self, place: int, spoilt: torch.Tensor) -> bool:
        """Whether every number in the program is far inside the range, and some `spoilt` element is stable."""
        largest = self._precision.largest / _HEADROOM
        scalars = [it for step in self._case.steps for it in (*step.args, *step.kwargs.values())]
        tensors = [it for it in self._eager.values.values() if isinstance(it, torch.Tensor) and it.numel()]
        if any(
            it in SPECIAL_FLOATS if isinstance(it, str) else isinstance(it, (int, float)) and abs(it) > largest
            for it in scalars
        ):
            return False
        if not all(as_pairs(each.detach()).double().abs().max() <= largest for each in tensors):
            return False
        expected = self._expected[place].double()
        stable = spoilt.reshape(expected.shape)
        for number in range(_TAME_RERUNS):
            outputs = spread.rerun(self._case, self._precision.epsilon, number).outputs
            if outputs is None or (other := as_pairs(outputs[place])).shape != expected.shape:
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


def worst_element(expected: torch.Tensor, array: Array) -> str:
    """`[0, 1] is inf, not 245`."""
    expected = as_pairs(expected)
    actual = as_pairs(to_torch(array)).double().reshape(expected.shape)
    return describe(expected, actual, worst_first(expected, actual, ~same(expected.double(), actual))[:1])


def _close(expected: torch.Tensor, actual: torch.Tensor, epsilon: float) -> torch.Tensor:
    wide = expected.double()
    tolerance = wide.abs().nan_to_num(0, 0, 0) * (_CLOSE * epsilon if expected.is_floating_point() else 0)
    return same(wide, actual) | ((actual - wide).abs() <= tolerance)


def worst_first(expected: torch.Tensor, actual: torch.Tensor, wrong: torch.Tensor) -> list[int]:
    indices = wrong.reshape(-1).nonzero().reshape(-1)
    distances = (actual - expected.double()).abs().reshape(-1)[indices].nan_to_num(torch.inf)
    return indices[distances.argsort(descending=True, stable=True)].tolist()


def describe(expected: torch.Tensor, actual: torch.Tensor, suspects: list[int]) -> str:
    if not suspects:
        return ""
    place = [int(each) for each in torch.unravel_index(torch.tensor(suspects[0]), expected.shape)]
    got, wanted = actual.reshape(-1)[suspects[0]].item(), expected.reshape(-1)[suspects[0]].item()
    digits = ".7g" if expected.is_floating_point() else ".12g"
    return f"{place if place else ''} is {got:{digits}}, not {wanted:{digits}}"
