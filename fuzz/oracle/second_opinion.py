"""Asks PyTorch again before a backend is blamed for a silent difference, since eager can be wrong too.

Eager in float64 is not among the opinions: the bounds of values are centred on it already.
"""

from collections.abc import Sequence
from dataclasses import replace

import torch

from fuzz.backends.messages import Shortfall
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import NUMERIC, SILENT, Outcome
from fuzz.case.policy import policy_for
from fuzz.eager.arrays import from_torch, to_torch, type_of
from fuzz.eager.operators import find_operator
from fuzz.eager.other_forms import decomposed, decomposed_in_float64, has_other_form, with_axes_exchanged
from fuzz.eager.run import Caller, Run, run_once
from fuzz.oracle.differences import comparable, errors, size_of
from fuzz.oracle.estimator import Estimator, Key
from fuzz.oracle.verdict import Verdict

#: An opinion is the backend's result if they differ by this share of the backend's largest error, and by rounding.
_LEFT_OVER, _ROUNDING = 0.01, 1e-5
_OTHER_VOTES = 2
_EXCHANGED = "eager gives another result for the same call with height and width exchanged"
_DECOMPOSED = "PyTorch's own decomposition differs from eager"


def with_second_opinion(verdict: Verdict, case: Case, eager: Run, estimator: Estimator) -> Verdict:
    """For a silent finding. If it is PyTorch's, a case is `unchecked`, while a user's model still has a finding."""
    if verdict.read_back or not (verdict.subject and verdict.actual):
        return verdict
    opinions, is_model = _Opinions(verdict, case, eager, estimator), policy_for(case).blames_capture
    exchanged = opinions.dissent(with_axes_exchanged)
    formulas = (decomposed, decomposed_in_float64) if verdict.outcome in NUMERIC else (decomposed,)
    if opinions.is_the_backends(exchanged):
        reason = f"{_EXCHANGED}, and the backend gives that one"
    elif all(opinions.is_the_backends(opinions.dissent(formula)) for formula in formulas):
        reason = f"{_DECOMPOSED}, and the backend gives its result"
    elif exchanged is not None and not is_model:
        reason = f"{_EXCHANGED}, so no backend can be held to it"
    else:
        return verdict
    if is_model:
        return replace(verdict, detail=f"{verdict.detail}; PyTorch's fault: {reason}", shortfall=Shortfall.EAGER)
    detail = f"a difference that is PyTorch's fault: {reason}"
    return Verdict(Outcome.UNCHECKED, detail, expected=verdict.expected, shortfall=Shortfall.EAGER)


def is_outvoted(case: Case, verdict: Verdict, others: Sequence[Verdict]) -> bool:
    """Whether eager stands alone against several backends, which have these verdicts on a case that is reduced.

    Backends share mistakes, such as a forgotten argument. So one other voice for eager is enough, even PyTorch's own.
    """
    if verdict.outcome not in SILENT or verdict.read_back or any(other.passes for other in others):
        return False
    if any(has_other_form(find_operator(step.op).call) for step in case.steps):
        return False
    return sum(_give_the_same(verdict, other) for other in others) >= _OTHER_VOTES


def _give_the_same(one: Verdict, other: Verdict) -> bool:
    if (one.outcome, one.subject) != (other.outcome, other.subject) or not (one.actual and other.actual):
        return False
    first, second = one.actual[0], other.actual[0]
    if one.outcome not in NUMERIC:
        return bool(getattr(first, one.outcome) == getattr(second, one.outcome))
    if not (first.has_values and second.has_values and first.size == second.size):
        return False
    return torch.allclose(*comparable(to_torch(first), second), rtol=_ROUNDING, atol=0, equal_nan=True)


class _Opinions:
    """About the one result that the verdict is about."""

    def __init__(self, verdict: Verdict, case: Case, eager: Run, estimator: Estimator) -> None:
        self._verdict, self._case, self._eager, self._estimator = verdict, case, eager, estimator
        is_gradient = verdict.outcome == Outcome.GRADIENT
        self._key: Key = verdict.subject if is_gradient else case.outputs.index(verdict.subject)

    def dissent(self, form: Caller) -> torch.Tensor | None:
        """The result in this form, if it is as wrong by eager as the verdict says that the backend's is."""
        try:
            opinion, expected = self._result(run_once(self._case, None, form)), self._result(self._eager)
        except CaseError:  # a decomposition may lack a case that the kernel has
            return None
        if opinion is None or expected is None:
            return None
        if (aspect := self._verdict.outcome) not in NUMERIC:
            return opinion if getattr(opinion, aspect) != getattr(expected, aspect) else None
        if (opinion.shape, opinion.dtype) != (expected.shape, expected.dtype) or opinion.equal(expected):
            return None
        return opinion if self._estimator.compare(self._key, from_torch(opinion)).wrong else None

    def is_the_backends(self, opinion: torch.Tensor | None) -> bool:
        actual, expected = self._verdict.actual[0], self._result(self._eager)
        if opinion is None or expected is None:
            return False
        if (aspect := self._verdict.outcome) not in NUMERIC:
            return bool(getattr(type_of(opinion), aspect) == getattr(actual, aspect))
        if not actual.has_values or actual.size != opinion.numel():
            return False
        largest = size_of(errors(*comparable(expected, actual))).max()
        wanted, given = comparable(opinion, actual)
        return bool((errors(wanted, given) <= _LEFT_OVER * largest + _ROUNDING * size_of(wanted)).all())

    def _result(self, run: Run) -> torch.Tensor | None:
        return run.gradients.get(self._key) if isinstance(self._key, str) else run.outputs[self._key]
