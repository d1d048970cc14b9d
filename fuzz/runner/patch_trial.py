"""Runs one case with a patch and on its base, and says what the patch did to it."""

from collections.abc import Sequence
from dataclasses import replace

from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import NUMERIC, SILENT, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.explain import located
from fuzz.diagnose.identify import as_seen, replayed
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.records import Investigation
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import run_case
from fuzz.findings.symptom import Symptom
from fuzz.oracle.verdict import Verdict
from fuzz.runner.aim import Aim
from fuzz.runner.aimed import examine_with_marks, is_no_worse
from fuzz.runner.trials import BaseFailure, Effect, Trial


def failure_on_base(examiner: Examiner, case: Case, base: Spec) -> BaseFailure | None:
    """None unless it fails there, and in the way that it records, if it records any."""
    result, found = replayed(examiner, case, base)
    recorded = result.recorded
    is_alike = not recorded or (recorded.outcome, recorded.culprit) == (result.outcome, result.culprit)
    if not result.is_finding or not (is_alike or result.is_recorded):
        return None
    return BaseFailure(_culprit(found), found.verdict.symptom, _family(examiner, found), _traits(case))


def try_patch(
    examiner: Examiner, case: Case, spec: Spec, aim: Aim, to_cure: Sequence[BaseFailure], closely: bool = False
) -> Trial:
    """`closely` spends two reductions on telling the faults of one pass apart."""
    case, base = replace(case, finding=None), aim.on_base(spec)
    eager = run_case(case)
    new, marks = examine_with_marks(examiner, case, spec, eager, aim)
    old = examiner.examine(case, base, eager)
    seen = replace(case, finding=as_seen(spec, new))
    if not new.is_finding():
        return Trial(seen, _effect_of_a_pass(old, new), old.outcome, marks)
    if not to_cure and is_no_worse(new, old):
        return Trial(seen, Effect.FURTHER, old.outcome, marks)
    _, after = replayed(examiner, case, spec)
    if not after.verdict.is_finding():  # it does not fail every time
        effect = Effect.UNCHECKED
    elif old.is_finding():
        effect = _effect_where_both_fail(examiner, replayed(examiner, case, base)[1], after, aim, to_cure)
        if closely and effect == Effect.REMAINS and _is_another_fault_of_the_pass(examiner, after, base, to_cure):
            effect = Effect.FURTHER
    else:
        effect = Effect.BROKEN if old.passes else Effect.FURTHER
    return Trial(after.case, effect, old.outcome, marks)


def _effect_of_a_pass(old: Verdict, new: Verdict) -> Effect:
    if not new.passes or (old.outcome in NUMERIC and not new.values_checked):
        return Effect.UNCHECKED
    return Effect.CURED if old.is_finding() else Effect.PASSES


def _effect_where_both_fail(
    examiner: Examiner, before: Investigation, after: Investigation, aim: Aim, to_cure: Sequence[BaseFailure]
) -> Effect:
    """A cure may uncover another fault, which the first one hid. That is not the patch's doing."""
    if not before.verdict.is_finding():
        return Effect.UNCHECKED
    is_in_patch = _is_in_patch(after.verdict.symptom, aim)
    is_near = is_in_patch or _culprit(after) == _culprit(before)
    if is_near and after.verdict.symptom != before.verdict.symptom and _base_has_it_too(examiner, after, before.spec):
        return Effect.FURTHER
    if is_near and _is_among(examiner, before, to_cure):
        return Effect.REMAINS
    is_silenced = after.verdict.outcome in SILENT and before.verdict.outcome not in SILENT
    return Effect.BROKEN if is_in_patch and is_silenced else Effect.FURTHER


def _base_has_it_too(examiner: Examiner, found: Investigation, base: Spec) -> bool:
    """Whether the failure, reduced to what it needs, shows without the patch."""
    small = _reduced(examiner, found.case, found.spec)
    return small is not None and examiner.examine(small.case, base, diagnose=True).symptom == small.verdict.symptom


def _is_another_fault_of_the_pass(
    examiner: Examiner, found: Investigation, base: Spec, to_cure: Sequence[BaseFailure]
) -> bool:
    """All silent faults of a pass have one symptom, so they are told apart by the traits that they need.

    Reducing with the patch leaves the fault that remains. Reducing that on the base drops what only dodges the patch.
    """
    if not found.verdict.graph_pass or found.verdict.outcome not in SILENT:
        return False
    small = _reduced(examiner, found.case, found.spec)
    smaller = small and _reduced(examiner, small.case, base)
    if not smaller or smaller.verdict.symptom != found.verdict.symptom:
        return False
    needed = _traits(smaller.case)
    return not any(_need_the_same(needed, failure.traits) for failure in to_cure)


def _need_the_same(traits: frozenset[str], stored: frozenset[str]) -> bool:
    """A reducer may leave a trait that is not needed, so one in common is enough."""
    return traits == stored or not traits.isdisjoint(stored)


def _reduced(examiner: Examiner, case: Case, spec: Spec) -> Investigation | None:
    small = investigate(examiner, replace(case, finding=None), spec, fixed=tuple(spec.options))
    return small if isinstance(small, Investigation) else None


def _traits(case: Case) -> frozenset[str]:
    return frozenset(trait for step in trigger_of(case, run_case(case)).essential for trait in step.traits)


def _is_among(examiner: Examiner, found: Investigation, failures: Sequence[BaseFailure]) -> bool:
    """One op often has several silent faults, so there only the name of the cause tells them apart."""
    symptom = found.verdict.symptom
    has_scalar = "rank0" in _traits(found.case)  # which trips the same checks for a reason of its own
    for failure in (failure for failure in failures if failure.culprit == _culprit(found) and not has_scalar):
        if symptom.outcome not in SILENT and failure.symptom.survives_in(symptom):
            return True
        if symptom.graph_pass and symptom.outcome in SILENT and failure.symptom.outcome in SILENT:
            return True
    if not failures or symptom.outcome == Outcome.UNSUPPORTED:
        return False
    return _family(examiner, found) in {failure.family for failure in failures}


def _is_in_patch(symptom: Symptom, aim: Aim) -> bool:
    """Whether a changed pass is at fault, or a changed statement is in the traceback."""
    return any(mark.is_goal for mark in aim.marks_in([symptom.graph_pass], symptom.frames))


def _culprit(found: Investigation) -> str:
    return (found.case.finding and found.case.finding.culprit) or ""


def _family(examiner: Examiner, found: Investigation) -> str:
    finding = located(examiner, found).case.finding
    return (finding and finding.family) or ""
