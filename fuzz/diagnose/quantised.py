"""Judges a case that the backend has quantised. The reference is the quantised program on eager, not the float one."""

from dataclasses import replace

from fuzz.backends.messages import Observation, Shortfall
from fuzz.backends.quantising import QUANTISE
from fuzz.backends.registry import ResolvedBackend
from fuzz.case.display import program_text, type_text
from fuzz.case.document import from_document
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.eager.arrays import type_of
from fuzz.eager.run import Run, run_case
from fuzz.oracle.judge import judge_call
from fuzz.oracle.observation import with_delegation
from fuzz.oracle.verdict import Verdict


def judge_quantised(case: Case, eager: Run, seen: Observation, backend: ResolvedBackend) -> Verdict:
    """For an observation that has `quantised`. The steps that it says were delegated are those of the float case."""
    assert seen.quantised is not None
    program = from_document(seen.quantised)
    try:
        reference = run_case(program)
    except CaseError as error:
        detail = f"the quantised program, which does not run on this torch: {error}"
        return Verdict(Outcome.UNCHECKED, detail, shortfall=Shortfall.CAPTURE)
    verdict = _changed_type(case, eager, reference) or judge_call(
        program, reference, replace(seen, delegated=None), backend
    )
    if seen.delegated is not None and verdict.ran_without_fault:
        verdict = with_delegation(verdict, case, seen.delegated, seen.fallback)
    return replace(verdict, quantised=program_text(program))


def _changed_type(case: Case, eager: Run, quantised: Run) -> Verdict | None:
    """Quantising changes every value a little, but a change of an output's shape or dtype is the quantiser's fault."""
    for name, before, after in zip(case.outputs, eager.outputs, quantised.outputs, strict=False):
        expected, actual = type_of(before), type_of(after)
        if expected != actual:
            outcome = Outcome.DTYPE if expected.shape == actual.shape else Outcome.SHAPE
            detail = f"{name} is {type_text(actual)}, not {type_text(expected)}"
            return Verdict(outcome, detail, stage=QUANTISE, subject=name, expected=[expected], actual=[actual])
    return None
