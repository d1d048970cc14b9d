"""Decides whether a whole model's numbers are wrong, and measures how good they are."""

import math

import torch

from fuzz.backends.protocol import Arithmetic
from fuzz.case.model import Array, Case
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import Run
from fuzz.oracle import spread
from fuzz.oracle.bounds import Key, same
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.values import Comparison, Values, describe, worst_first
from fuzz.oracle.verdict import Accuracy

#: Each of these is a share of an element's scale: its own size, plus the usual size in its tensor.
_SAME = 2e-5  # what another order of summing gives in float32, through many layers; no rerun is needed below it
_CLOSE, _CLOSE_AT_WORST = 0.01, 0.1  # `agree` rather than `precision`, for a difference that rounding explains
_LOOSE = 0.25  # an element with a wider bound than this has not been judged
_FAST_MATH = 1e-6  # the relative error of the quick float32 kernels that accelerators use
_MARGIN = 8  # times what the reruns moved an element, and the usual element
_FEWEST_RERUNS, _MOST_RERUNS = 3, 12
_SAMPLE = 2**16  # elements from which the usual size is taken


class ModelValues(Values):
    """For outputs. Gradients and echoes are judged as in any case."""

    def __init__(self, case: Case, eager: Run, arithmetic: Arithmetic, excused: float = 0) -> None:
        """A difference below `excused`, as a share of the scale, is never wrong."""
        super().__init__(case, eager, arithmetic)
        self._excused, self._reruns = excused, 0
        self._moved: dict[int, torch.Tensor] = {}
        self.judged: dict[int, float] = {}  # the share of each output's elements, as last compared

    def compare(self, key: Key, array: Array) -> Comparison:
        if isinstance(key, str):
            return super().compare(key, array)
        is_float = self._expected[key].is_floating_point()
        expected, actual = _both(self._expected[key], array)
        error, scale = _errors(expected, actual), scale_of(expected) * is_float
        equal = error <= scale * max(_SAME, self._precision.epsilon)
        self.judged[key] = 1 - expected.isnan().sum().item() / max(1, expected.numel())
        if equal.all():
            return Comparison()
        while True:
            self._rerun()
            moved = self._moved[key]
            bound = _MARGIN * (moved + _usual(moved)) if is_float else torch.where(moved > 0, torch.inf, 0)
            wrong = ~equal & ~expected.isnan() & (error > bound) & (error > scale * self._excused)
            if self._reruns >= (_MOST_RERUNS if wrong.any() else _FEWEST_RERUNS):
                break
        self.judged[key] = (~expected.isnan() & (equal | wrong | (bound <= scale * _LOOSE))).double().mean().item()
        shares = torch.where(equal, 0, error / scale).nan_to_num(torch.inf, torch.inf)
        close = bool(shares.square().mean().sqrt() <= _CLOSE and shares.max() <= _CLOSE_AT_WORST)
        shown = self._expected[key]
        return Comparison(describe(shown, actual, worst_first(shown, actual, wrong)[:1]), close, not close)

    def _rerun(self) -> None:
        if self._reruns == _MOST_RERUNS:
            return
        outputs = spread.rerun(self._case, max(self._precision.epsilon, _FAST_MATH), self._reruns)
        self._reruns += 1
        for key in range(len(self._case.outputs)):
            expected = self._expected[key].double()
            other = None if outputs is None else as_pairs(outputs[key]).double()
            lost = other is None or other.shape != expected.shape
            moved = torch.full_like(expected, torch.inf) if other is None or lost else _errors(expected, other)
            self._moved[key] = self._moved.get(key, moved).maximum(moved)


def accuracy_of(name: str, expected: torch.Tensor, array: Array, judged: float) -> Accuracy:
    wanted, actual = _both(as_pairs(expected), array)
    counted = wanted.isfinite()
    error = _errors(wanted, actual)[counted]
    signal, noise = wanted[counted].square().sum().item(), error.square().sum().item()
    ratio = math.inf if not noise else -math.inf if not signal or noise == math.inf else 10 * math.log10(signal / noise)
    return Accuracy(name, error.max().item() if error.numel() else 0, ratio, judged)


def distance(expected: torch.Tensor, array: Array | torch.Tensor) -> float:
    """The largest error, as a share of its element's scale."""
    wanted, actual = _both(as_pairs(expected), array)
    shares = (_errors(wanted, actual) / scale_of(wanted)).nan_to_num(0, torch.inf)[~wanted.isnan()]
    return shares.max().item() if shares.numel() else 0


def scale_of(expected: torch.Tensor) -> torch.Tensor:
    size = expected.abs().nan_to_num(0, 0, 0)
    return size + _usual(size)


def _both(expected: torch.Tensor, array: Array | torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    actual = to_torch(array) if isinstance(array, Array) else array
    return expected.detach().double(), as_pairs(actual).detach().double().reshape(expected.shape)


def _errors(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """Infinite where only one is finite. An infinity may have become the largest finite number."""
    saturated = expected.isinf() & (actual * expected.sign() >= torch.finfo(torch.float16).max)
    return torch.where(
        same(expected, actual) | saturated, 0, (actual - expected).abs().nan_to_num(torch.inf, torch.inf)
    )


def _usual(sizes: torch.Tensor) -> float:
    """The upper quartile of the sizes, leaving out zeros and those that only stand for an infinity."""
    sample = sizes[(sizes > 0) & (sizes < 1e30)]
    sample = sample[:: max(1, len(sample) // _SAMPLE) | 1]
    return sample.quantile(0.75).item() if sample.numel() else 0
