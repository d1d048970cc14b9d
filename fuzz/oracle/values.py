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
from fuzz.oracle.bounds import Bounds, Key, results_of, same
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.precision import coarsest

_CLOSE = 4  # epsilons within which two numbers are the same without further ado
#: Of a tensor's largest element: what another order of summing gives in float32. It only chooses between `agree` and
#: `precision`, for a difference that rounding has already explained.
_NEGLIGIBLE = 4e-6
#: Elements in a result whose reruns would take minutes, and the share of its largest that is let through without them.
_LARGE, _LARGE_SLACK = 2**20, 1e-4
_HEADROOM, _TAME_RERUNS = 16, 16  # a sum of a few such numbers still fits; reruns show an unstable result
_SLOPES_TRIED = 12  # suspect elements of one gradient; each costs three runs
_SLOPE_AGREEMENT = 1e-3  # relative; one-sided differences are only first-order accurate


@dataclass(frozen=True)
class Comparison:
    wrong: str = ""  # the worst unexplained element, in words
    close: bool = True  # within the backend's last few bits
    drifts: bool = False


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
        actual = as_pairs(to_torch(array)).reshape(expected.shape)
        if expected.numel() > _LARGE and expected.is_floating_point() and _negligible(expected, actual, _LARGE_SLACK):
            return Comparison()
        actual = actual.double()
        drifts = not _close(expected, actual, coarsest([dtype_name(expected.dtype)]).epsilon).all()
        if not drifts or _close(expected, actual, self._precision.epsilon).all():
            return Comparison(drifts=drifts)
        suspects = worst_first(expected, actual, self.bounds.unexplained(key, actual))
        if isinstance(key, str):
            suspects = [index for index in suspects[:_SLOPES_TRIED] if self._slopes_side_with_eager(key, index, actual)]
        if not suspects and _negligible(expected.double(), actual, _NEGLIGIBLE):
            return Comparison()
        return Comparison(describe(expected, actual, suspects), close=False, drifts=True)

    def is_tame(self, place: int) -> bool:
        """Whether every number in the program is far inside the range, and rounding alone keeps this output finite."""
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
        reruns = (spread.rerun(self._case, self._precision.epsilon, number) for number in range(_TAME_RERUNS))
        expected = self._expected[place].double()
        return all(it and it[place].shape == expected.shape and _negligible(expected, it[place], 0.1) for it in reruns)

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

    def _slopes_side_with_eager(self, name: str, index: int, actual: torch.Tensor) -> bool:
        """At a kink the two slopes differ, and any convention is right."""
        expected, got = self._expected[name].reshape(-1)[index].item(), actual.reshape(-1)[index].item()
        tolerance = _SLOPE_AGREEMENT * max(1, abs(expected))
        if math.isfinite(got):
            tolerance = min(tolerance, abs(got - expected) / 4)
        return all(abs(slope - expected) <= tolerance for slope in self.bounds.slopes(name, index))


def worst_element(expected: torch.Tensor, array: Array) -> str:
    """`[0, 1] is inf, not 245`."""
    expected = as_pairs(expected)
    actual = as_pairs(to_torch(array)).double().reshape(expected.shape)
    return describe(expected, actual, worst_first(expected, actual, ~same(expected.double(), actual))[:1])


def _close(expected: torch.Tensor, actual: torch.Tensor, epsilon: float) -> torch.Tensor:
    wide = expected.double()
    tolerance = wide.abs().nan_to_num(0, 0, 0) * (_CLOSE * epsilon if expected.is_floating_point() else 0)
    return same(wide, actual) | ((actual - wide).abs() <= tolerance)


def _negligible(expected: torch.Tensor, actual: torch.Tensor, share: float) -> bool:
    return bool((actual - expected).abs_().max() <= share * expected.abs().max() < math.inf)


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
