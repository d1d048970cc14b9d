"""The estimator for whole models: its bounds come from a few cheap reruns in the model's own dtypes."""

import functools
from collections.abc import Mapping

import torch

from fuzz.backends.protocol import Arithmetic
from fuzz.case.model import Array, Case
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import Run
from fuzz.oracle import native_reruns, quantised
from fuzz.oracle.deviation import Deviation
from fuzz.oracle.differences import comparable, describe, errors, is_noticeable, size_of, widened, worst_among
from fuzz.oracle.estimator import Comparison, Key
from fuzz.oracle.float64_estimator import Float64Estimator
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.precision import coarsest
from fuzz.oracle.quantised_drift import QuantisedDrift

#: Each of these is a share of an element's own size.
_SAME = 2e-5  # what another order of summing gives in float32, through many layers; no rerun is needed below it
_LOOSE = 0.5  # a bound that is wider says little about the element
_GROSS = 0.25

_NOTICEABLE = 0.02  # noise, as a share of the signal, from which explained differences are `precision`
_FAST_MATH = 1e-6  # the relative error of the quick float32 kernels that accelerators use
_MOSTLY = 0.5  # of an output's elements
#: The first reruns jitter by one epsilon, and allow eight times the move. That settles nearly every element.
_FIRST_RERUNS, _FIRST_MARGIN = 2, 8
#: Later ones put most of that margin into the jitter, since no margin widens the bound of a zero just behind a ReLU.
_AMPLITUDE, _MARGIN = 8, 2
#: Among a million healthy elements, chance leaves a few with a narrow bound, so a few suspects get more reruns.
_ENOUGH_RERUNS, _MOST_RERUNS, _FEW = 12, 40, 0.01
_GROSS_MARGIN = 4  # times the bound


class NativeEstimator:
    def __init__(
        self,
        case: Case,
        eager: Run,
        arithmetic: Arithmetic,
        only_gross: bool = False,
        states: Mapping[str, Array] | None = None,
    ) -> None:
        """With `only_gross`, the program is known to be right in full precision. A converter may split an op into
        parts that lose more than the whole would, so only a gross error is then wrong.

        `states` are the backend's before this call, if the case starts from eager's after earlier calls.
        """
        self._case, self._eager, self._expected = case, eager, list(map(as_pairs, eager.outputs))
        self._precision = coarsest([arithmetic.precision, *(array.dtype for array in eager.types.values())])
        self._in_float64 = Float64Estimator(case, eager, arithmetic)  # for all but the values of outputs
        self.only_gross, self._reruns, self._draws = only_gross, 0, False
        self._state_errors = _state_errors(case, states or {})
        self.arithmetic = arithmetic
        self._is_quantised = quantised.is_quantised(case)
        self._drift = QuantisedDrift(case, max(self._precision.epsilon, _FAST_MATH), self._state_errors)
        self.judged: dict[int, float] = {}  # the share of each output's elements, as last compared

    def compare(self, key: Key, array: Array) -> Comparison:
        if isinstance(key, str):
            return self._in_float64.compare(key, array)
        shown = self._expected[key]
        expected, actual = comparable(shown, array)
        error, size = errors(expected, actual), size_of(expected) * shown.is_floating_point()
        differs = error > size * max(_SAME, self._precision.epsilon)
        self.judged[key] = 1 - _share(expected.isnan())
        if not differs.any():
            return Comparison()
        beyond = self.beyond_rounding(key, actual, error > size * _GROSS if self.only_gross else differs)
        wrong = beyond & ~self._deviations[key].unstable & ~expected.isnan()
        unjudged = (beyond & ~wrong) | (differs & self.random_elements(key))
        # An output of zeros has no size to compare its bounds with, and is held to them alone.
        loose = differs & ~wrong & (self._deviations[key].bound > size * _LOOSE) & expected.any()
        # Any output has some elements near zero, whose bounds are sound though they exceed the elements themselves.
        self.judged[key] = 1 - _share(expected.isnan() | unjudged | (loose & (_share(loose) > _MOSTLY)))
        if self.only_gross:  # full precision has shown that any finite difference comes from the lower one
            unjudged &= ~actual.isfinite()
        is_noisy = not self._is_quantised and is_noticeable(expected, error, _NOTICEABLE)  # a step is no noise
        close = not (wrong.any() or unjudged.any() or is_noisy)
        wrong_text, unjudged_text = (describe(shown, actual, worst_among(error, mask)) for mask in (wrong, unjudged))
        if self._is_quantised and not (wrong_text or self.only_gross):
            drift = self._drift.describe(key, expected, torch.where(self.random_elements(key), expected, actual))
            if drift:
                return Comparison(f"{describe(shown, actual, worst_among(error, differs))}, and {drift}", False, True)
        return Comparison(wrong_text, close, not close, unjudged_text)

    def compare_echo(self, given: Array, echo: Array) -> str:
        return self._in_float64.compare_echo(given, echo)

    def shape_may_vary(self, index: int) -> bool:
        return self._in_float64.shape_may_vary(index)

    def beyond_rounding(self, index: int, actual: torch.Tensor, suspects: torch.Tensor) -> torch.Tensor:
        """Those of the suspects that no rerun accounts for, and that are not random."""
        if not suspects.any():
            return suspects
        while self._reruns < _FIRST_RERUNS:
            self._rerun()
        deviation = self._deviations[index]
        error, suspects = errors(deviation.centre, actual), suspects & ~self.random_elements(index)
        underflow = self._precision.smallest_normal * deviation.is_float
        while True:
            suspects &= error > deviation.bound * (_GROSS_MARGIN if self.only_gross else 1) + underflow
            suspects &= ~deviation.was_seen(actual, max(_SAME, self._precision.epsilon))
            if not suspects.any() or self._reruns >= (_ENOUGH_RERUNS if _share(suspects) > _FEW else _MOST_RERUNS):
                return suspects
            self._rerun()

    def differ_grossly(self, index: int, wanted: Array, actual: Array) -> bool:
        """Whether two programs with the same weights, which are near the case's, differ by more than their rounding."""
        if wanted.size != self._eager.outputs[index].numel():  # rounding has changed its shape
            return False
        expected, one = comparable(self._expected[index], wanted)
        other = comparable(self._expected[index], actual)[1]
        error = errors(one, other).masked_fill_(one.isnan(), 0)
        beyond = self.beyond_rounding(index, expected + error, error > size_of(one) * _GROSS)
        deviation = self._deviations[index]
        # An element that a ReLU holds at zero under the case's weights says nothing of its rounding under the others.
        has_bound = ~deviation.unstable & ((deviation.bound > 0) | (one == expected))
        return bool((beyond & (has_bound | error.isinf())).any())

    @functools.cached_property
    def _deviations(self) -> list[Deviation]:
        return [Deviation(widened(output), output.is_floating_point()) for output in self._expected]

    @functools.cached_property
    def _random(self) -> list[torch.Tensor]:
        return native_reruns.random_elements(self._case, self._eager.outputs)

    def random_elements(self, index: int) -> torch.Tensor:
        """Known once an element has been compared with its bound."""
        return self._random[index] if self._draws else torch.tensor(False)

    def _rerun(self) -> None:
        is_first = self._reruns < _FIRST_RERUNS and not self._is_quantised  # eight steps of a scale are too many
        amplitude, margin = (1, _FIRST_MARGIN) if is_first else (_AMPLITUDE, _MARGIN)
        epsilon = max(self._precision.epsilon, _FAST_MATH)
        nudge = quantised.FOR_A_BOUND if self._is_quantised else None
        rerun = native_reruns.rerun(self._case, epsilon, self._reruns, amplitude, self._state_errors, nudge)
        self._reruns += 1
        self._draws |= rerun.draws
        for index, deviation in enumerate(self._deviations):
            deviation.include(None if rerun.outputs is None else as_pairs(rerun.outputs[index]), margin, amplitude)


def _state_errors(case: Case, states: Mapping[str, Array]) -> dict[str, torch.Tensor]:
    """How far earlier calls left each state from eager's. Those calls were judged on it, so this one is not."""
    found = {}
    for name, tensor in case.states.items():
        expected, state = to_torch(tensor), states.get(name)
        if expected.is_floating_point() and state and state.has_values and state.size == tensor.size:
            found[name] = size_of(errors(*comparable(expected, state))).to(expected.dtype)
    return found


def _share(mask: torch.Tensor) -> float:
    return mask.count_nonzero().item() / max(1, mask.numel())
