"""Runs one case of an aimed campaign: records what it reached, and ignores failures outside the target."""

from dataclasses import replace

from fuzz.backends.spec import BackendError, Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import DEATHS, PASSES, SILENT, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import replayed
from fuzz.diagnose.records import Investigation
from fuzz.diagnose.traits import trigger_of
from fuzz.diagnose.watch import ReachRecorder
from fuzz.eager.run import Run, run_case
from fuzz.findings.identity import Identity
from fuzz.findings.knowledge import Knowledge
from fuzz.oracle.verdict import Verdict
from fuzz.runner.aim import Aim, Mark
from fuzz.runner.replies import Aside, Hit, Inherited, Probed


def probe_aimed(examiner: Examiner, case: Case, spec: Spec, knowledge: Knowledge, aim: Aim) -> Probed:
    """No step is cut out of it: those that are known to fail may be the very ones that were changed."""
    eager, examiner.unstable = run_case(case), None
    verdict, marks = examine_with_marks(examiner, case, spec, eager, aim)
    ops = [step.name for step in case.steps]
    probed = Probed(verdict.outcome, verdict.detail, verdict.values_checked, unstable=examiner.unstable)
    probed = replace(probed, marks=marks, ops=ops, options=spec.options, steps=len(case.steps)).with_ops(
        case, spec, verdict
    )
    if not verdict.is_finding():
        return probed
    if aim.base is None and not marks and verdict.outcome not in DEATHS:  # a dead worker cannot say what it reached
        return replace(probed, aside=Aside.ASTRAY)
    if verdict.outcome in SILENT and (diagnosed := examiner.examine(case, spec, eager, diagnose=True)).is_finding():
        verdict = diagnosed
    old = _on_base(examiner, case, spec, aim, verdict) if aim.base else None
    if old is not None and is_no_worse(verdict, old):
        return replace(probed, aside=Aside.INHERITED)
    identity = Identity(verdict.symptom, trigger_of(case, eager, spec, inherited=True))
    if explained := knowledge.explain(identity):
        return replace(probed, known=[(explained.signature, verdict.outcome)])
    return replace(
        probed, hit=Hit(case, spec, identity, old is not None and old.outcome in PASSES, detail=verdict.detail)
    )


def examine_with_marks(
    examiner: Examiner, case: Case, spec: Spec, eager: Run, aim: Aim
) -> tuple[Verdict, frozenset[Mark]]:
    examiner.reach = reach = ReachRecorder(aim.passes, aim.files)
    try:
        verdict = examiner.examine(case, spec, eager)
    finally:
        examiner.reach = None
    return verdict, aim.marks_in(reach.rewrites, reach.lines)


def against_base(
    examiner: Examiner, found: Investigation, whole: Case, spec: Spec, aim: Aim
) -> Investigation | Inherited:
    """A reduction can slip from a new fault to an old one with its symptom. The `whole` case is then the finding."""
    if not is_no_worse(found.verdict, _on_base(examiner, found.case, found.spec, aim, found.verdict)):
        return found
    if _on_base(examiner, whole, spec, aim, found.verdict).outcome in PASSES:
        result, unreduced = replayed(examiner, whole, spec)
        if result.is_finding:
            return unreduced
    return Inherited(found.case)


def is_no_worse(new: Verdict, old: Verdict) -> bool:
    """Whether the base has this failure too. An error with another message or traceback counts as the same."""
    if not old.is_finding():
        return False
    both_raise = new.outcome == Outcome.UNSUPPORTED or new.outcome == old.outcome == Outcome.ERROR
    return both_raise or old.symptom.survives_in(new.symptom)


def _on_base(examiner: Examiner, case: Case, spec: Spec, aim: Aim, new: Verdict) -> Verdict:
    try:
        return examiner.examine(case, aim.on_base(spec), diagnose=new.outcome in SILENT, twice=False)
    except BackendError as error:
        raise BackendError(f"at {aim.since}, {error}") from None
