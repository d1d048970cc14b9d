"""Decides whether a result was spoilt because some value left the range of the backend's precision."""

import torch

from fuzz.backends.messages import Observation, Variant
from fuzz.case.model import Array, Case
from fuzz.case.outcomes import NOT_JUDGED, Outcome
from fuzz.eager.arrays import from_torch, to_torch
from fuzz.eager.run import Run
from fuzz.oracle.differences import comparable, errors, signal_and_noise, size_of, worst_element
from fuzz.oracle.float64_estimator import Float64Estimator
from fuzz.oracle.native_estimator import NativeEstimator
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.verdict import Verdict

_SPOILT = 0.02  # an error below this share of an element harms no result, whatever left the range
_CURED = 4  # a wider range must make the error this many times smaller, for the range to be its cause
_INFINITE = 1e300  # the wire has no infinity, so the magnitude of a constant that was rounded to one is larger


def introduced_overflow(
    case: Case, eager: Run, seen: Observation, verdict: Verdict, estimator: Float64Estimator
) -> Verdict | None:
    """For a generated case, an overflow counts only if the backend introduced the value that left the range."""
    if not (verdict.unjudged or verdict.outcome in (Outcome.PRECISION, Outcome.VALUE)) or verdict.read_back:
        return None
    for index, (expected, array) in enumerate(zip(eager.outputs, seen.outputs or (), strict=True)):
        if not array.has_values or array.size != expected.numel():
            continue
        spoilt = ~as_pairs(to_torch(array)).isfinite()
        if not spoilt.any():
            continue
        if verdict.outcome == Outcome.VALUE:
            is_introduced = verdict.subject == case.outputs[index] and estimator.bounds.may_overflow(index)
        else:
            is_introduced = estimator.is_far_from_overflow(index, spoilt)
        if is_introduced:
            return _overflow(case.outputs[index], expected, array, seen)
    return None


def harmful_overflow(
    case: Case, eager: Run, seen: Observation, verdict: Verdict, estimator: NativeEstimator
) -> Verdict | None:
    """For a model, any overflow counts if an output is not finite, or if a wider range makes it much better.

    Rounding can also lead a value out of range, as it does in `log(0)`.
    """
    wider = seen.variants.get(Variant.WIDE)
    if (verdict.outcome in NOT_JUDGED and not verdict.unjudged) or not (seen.outputs and wider and wider.outputs):
        return None
    for index, (narrow, wide) in enumerate(zip(seen.outputs, wider.outputs, strict=False)):
        expected = eager.outputs[index]
        is_comparable = narrow.has_values and narrow.size == wide.size == expected.numel()
        if is_comparable and _is_spoilt(index, expected, narrow, wide, estimator, bool(seen.overflows)):
            return _overflow(case.outputs[index], expected, narrow, seen)
    return None


def _is_spoilt(
    index: int, output: torch.Tensor, narrow: Array, wide: Array, estimator: NativeEstimator, has_overflowed: bool
) -> bool:
    expected, actual = comparable(output, narrow)
    error = errors(expected, actual).masked_fill_(expected.isnan(), 0)
    if has_overflowed and error.isinf().any():
        return True
    wide_error = errors(*comparable(output, wide))
    signal, noise = signal_and_noise(expected, error)
    if noise > _SPOILT * signal and noise > _CURED * signal_and_noise(expected, wide_error)[1]:
        return True
    cured = (error > _SPOILT * size_of(expected)) & (error > _CURED * wide_error)
    return bool(estimator.beyond_rounding(index, actual, cured).any())


def _overflow(name: str, expected: torch.Tensor, actual: Array, seen: Observation) -> Verdict:
    effect = name + worst_element(expected, actual)
    causes = [f"{step.op} reaches {step.magnitude:.3g}" for step in seen.overflows if step.magnitude < _INFINITE]
    causes += [f"{step.op} gives no finite number" for step in reversed(seen.overflows)]
    return Verdict(
        Outcome.OVERFLOW,
        f"{causes[0] if causes else 'a value leaves the range'}, so {effect}",
        subject=name,
        expected=[from_torch(expected)],
        actual=[actual],
        values_checked=actual.has_values,
        effect=effect,
    )
