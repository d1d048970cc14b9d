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
from fuzz.oracle.values import Comparison, Values, describe
from fuzz.oracle.verdict import Accuracy

#: Each of these is a share of an element's scale: its own size, plus the usual size in its tensor.
_SAME = 2e-5  # what another order of summing gives in float32, through many layers; no rerun is needed below it
_CLOSE, _CLOSE_AT_WORST = 0.01, 0.1  # `agree` rather than `precision`, for a difference that rounding explains
_LOOSE = 0.25  # an element with a wider bound than this has not been judged
_FAST_MATH = 1e-6  # the relative error of the quick float32 kernels that accelerators use
_MARGIN = 8  # times what the reruns moved an element, and the usual element
_FEWEST_RERUNS, _MOST_RERUNS = 3, 12
_LARGE = 2**20  # elements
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
        self.judged[key] = 1 - expected.isnan().count_nonzero().item() / max(1, expected.numel())
        if equal.all():
            return Comparison()
        while self._reruns < _FEWEST_RERUNS - 1:
            self._rerun()
        open_question = ~equal & ~expected.isnan() & (error > scale * self._excused)
        while True:
            self._rerun()
            moved = self._moved[key]
            bound = (moved + _usual(moved)).mul_(_MARGIN) if is_float else torch.where(moved > 0, torch.inf, 0)
            wrong = open_question & (error > bound)
            if self._reruns == _MOST_RERUNS or not wrong.any():
                break
        judged = ~expected.isnan() & (equal | wrong | (bound <= scale * _LOOSE))
        self.judged[key] = judged.count_nonzero().item() / judged.numel()
        shares = (error / scale).masked_fill_(equal, 0).nan_to_num_(torch.inf, torch.inf)
        close = bool(shares.max() <= _CLOSE_AT_WORST and shares.square_().mean().sqrt() <= _CLOSE)
        shown = self._expected[key]
        worst = [int(error.masked_fill_(~wrong, -1).argmax())] if wrong.any() else []
        return Comparison(describe(shown, actual, worst), close, not close)

    def _rerun(self) -> None:
        if self._reruns == _MOST_RERUNS:
            return
        outputs = spread.rerun(self._case, max(self._precision.epsilon, _FAST_MATH), self._reruns)
        self._reruns += 1
        for key in range(len(self._case.outputs)):
            expected = _widened(self._expected[key])
            other = None if outputs is None else as_pairs(outputs[key]).to(expected.dtype)
            lost = other is None or other.shape != expected.shape
            moved = torch.full_like(expected, torch.inf) if other is None or lost else _errors(expected, other)
            self._moved[key] = self._moved.get(key, moved).maximum(moved)


def accuracy_of(name: str, expected: torch.Tensor, array: Array, judged: float) -> Accuracy:
    wanted, actual = _both(as_pairs(expected), array)
    error = _errors(wanted, actual).masked_fill_(~wanted.isfinite(), 0)
    signal, noise = (each.norm(dtype=torch.float64).item() ** 2 for each in (wanted.nan_to_num(0, 0, 0), error))
    ratio = math.inf if not noise else -math.inf if not signal or noise == math.inf else 10 * math.log10(signal / noise)
    return Accuracy(name, error.max().item() if error.numel() else 0, ratio, judged)


def distance(expected: torch.Tensor, array: Array | torch.Tensor) -> float:
    """The largest error, as a share of its element's scale."""
    wanted, actual = _both(as_pairs(expected), array)
    shares = _errors(wanted, actual).div_(scale_of(wanted)).nan_to_num_(0, torch.inf).masked_fill_(wanted.isnan(), 0)
    return shares.max().item() if shares.numel() else 0


def scale_of(expected: torch.Tensor) -> torch.Tensor:
    size = expected.abs().nan_to_num_(0, 0, 0)
    return size.add_(_usual(size))


def _both(expected: torch.Tensor, array: Array | torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    actual = to_torch(array) if isinstance(array, Array) else array
    wanted = _widened(expected.detach())
    return wanted, as_pairs(actual).detach().to(wanted.dtype).reshape(expected.shape)


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    """A large float32 result stays as it is, since fresh memory then costs more than the arithmetic."""
    return tensor if tensor.dtype == torch.float32 and tensor.numel() > _LARGE else tensor.double()


def _errors(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """Infinite where only one is finite. An infinity may have become the largest finite number."""
    error = (actual - expected).abs_()
    if error.sum().isfinite():
        return error
    saturated = expected.isinf() & (actual * expected.sign() >= torch.finfo(torch.float16).max)
    return error.nan_to_num_(torch.inf, torch.inf).masked_fill_(same(expected, actual) | saturated, 0)


def _usual(sizes: torch.Tensor) -> float:
    """The upper quartile of the sizes, leaving out zeros and those that only stand for an infinity."""
    flat = sizes.reshape(-1)
    for stride in (len(flat) // _LARGE | 1, 1):  # a part will do, unless nearly all are zeros
        part = flat[::stride]
        sample = part[(part > 0) & (part < 1e30)]
        if len(sample) >= _SAMPLE or stride == 1:
            break
    return sample[:: len(sample) // _SAMPLE | 1].quantile(0.75).item() if sample.numel() else 0
