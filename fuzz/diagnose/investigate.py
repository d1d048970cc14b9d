"""From a failing case to a reduced, confirmed and described finding."""

import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import Any

from fuzz.backends.registry import complete, find_backend, status_of
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.reports import Coincidence, Found, Unstable
from fuzz.campaign.steering import is_one_steps_fault
from fuzz.case.display import array_text, program_text
from fuzz.case.model import Case, CaseError, Finding
from fuzz.case.stand_ins import TO_RANK_0
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import identify, same_failure
from fuzz.diagnose.other_data import with_other_data
from fuzz.eager.run import Run, run_case
from fuzz.oracle.matching import essential, matching_step
from fuzz.oracle.trigger import step_triggers
from fuzz.oracle.verdict import BUGS, SILENT, Verdict
from fuzz.reducer.edits import keeping, renamed
from fuzz.reducer.minimise import minimise
from fuzz.reports.bug_report import issue_text
from fuzz.runner.probe import steering_keys

_OTHER_DATA, _MUST_FAIL = 5, 2  # a fault may need a sign or an order that other data keeps only half of the time
_HANG_SECONDS = 240  # of reducing: each candidate that still hangs costs a whole timeout


def investigate(
    examiner: Examiner,
    case: Case,
    spec: Spec,
    others: Sequence[Spec] = (),
    strict: bool = False,
    fixed: Sequence[str] = (),
) -> Found | Unstable | Coincidence | None:
    """None if the case does not fail. Options named in `fixed` are not reduced."""
    runs_before, eager = examiner.runs, run_case(case)
    verdict = examiner.examine(case, spec, eager, diagnose=True)
    if not verdict.is_finding(strict):
        return None
    original_spec = spec
    small, spec = _reduce(examiner, case, spec, verdict, fixed)
    if earlier := _silently_wrong_before(examiner, small, spec, verdict):
        small, verdict = earlier
        small, spec = _reduce(examiner, small, spec, verdict, fixed)
    named, small = small, renamed(small)
    small_eager = run_case(small)
    triggers = step_triggers(small, small_eager)
    origins = [step.outs for step, each in zip(named.steps, triggers, strict=True) if each in essential(triggers)]
    examiner.fresh(spec)
    confirmed = examiner.examine(small, spec, small_eager, diagnose=True)
    if not confirmed.is_finding(strict) or (confirmed.symptom != verdict.symptom and verdict.is_finding()):
        if confirmed.outcome == "unchecked" and not confirmed.failure:
            return None
        return Unstable(case, original_spec, verdict.outcome, verdict.detail)
    if confirmed.outcome in ("value", "gradient") and not _fails_on_other_data(examiner, small, spec, confirmed):
        return Coincidence(small)
    identity = identify(examiner, small, spec, small_eager, confirmed)
    runs = examiner.runs - runs_before
    status = status_of(spec)
    finding = Finding(
        backend=str(replace(spec, release=None)),
        version=status.version,
        outcome=confirmed.outcome,
        summary=confirmed.detail,
        evidence=status.evidence,
        symptom=confirmed.symptom,
        **asdict(identity),
    )
    small = replace(small, finding=finding)
    details = _details(small, spec, small_eager, confirmed)
    details["others"] = [_elsewhere(examiner, small, each) for each in others if confirmed.outcome in BUGS]
    return Found(small, details, _blamed(case, eager, original_spec, identity.trigger), origins, runs)


def _reduce(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, fixed: Sequence[str]) -> tuple[Case, Spec]:
    deadline = time.monotonic() + _HANG_SECONDS if verdict.outcome == "hang" else None
    options = find_backend(spec.name).options(spec)
    for key, option in options.items():
        if option.weights and key not in fixed and spec.options[key] != option.default:
            plainer = spec.with_options({key: option.default})
            spec = plainer if same_failure(examiner, plainer, verdict)(case) else spec
    fails = same_failure(examiner, spec, verdict)
    small = minimise(case, lambda each: (not deadline or time.monotonic() < deadline) and fails(each), verdict.subject)
    for key, option in options.items():  # another step may have stood in the default's way
        if option.weights and key not in fixed and spec.options[key] != option.default and small != case:
            plainer = spec.with_options({key: option.default})
            spec = plainer if same_failure(examiner, plainer, verdict)(small) else spec
    return small, spec


def _silently_wrong_before(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict) -> tuple[Case, Verdict] | None:
    """A step that fails on an operand of the wrong shape or dtype is innocent, and any number of others would too."""
    if not verdict.is_finding() or verdict.graph_pass or len(case.steps) < 2 or case.steps[-2].op in TO_RANK_0:
        return None
    before = keeping(case, run_case(case), range(len(case.steps) - 1))
    try:
        earlier = examiner.diagnosed(before, spec, run_case(before))
    except CaseError:
        return None
    return (before, earlier) if earlier.outcome in ("shape", "dtype") else None


def _fails_on_other_data(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict) -> bool:
    failures = 0
    for seed in range(_OTHER_DATA):
        try:
            failures += examiner.examine(with_other_data(case, seed), spec).outcome == verdict.outcome
        except CaseError:
            continue
        if failures == _MUST_FAIL:
            return True
    return False


def _blamed(case: Case, eager: Run, spec: Spec, trigger: list[str]) -> list[str]:
    if not is_one_steps_fault(trigger):
        return []
    triggers = step_triggers(case, eager)
    place = matching_step(trigger, triggers)
    return [] if place is None else [steering_keys(case, eager, triggers, spec)[place]]


def _details(case: Case, spec: Spec, eager: Run, verdict: Verdict) -> dict[str, Any]:
    assert case.finding is not None
    failure = verdict.failure
    return {key: value for key, value in asdict(case.finding).items() if value is not None} | {
        "ops": " ".join(step.name for step in case.steps),
        "steps": len(case.steps),
        "program": program_text(case),
        "expected": "\n".join(map(array_text, verdict.expected)),
        "actual": "\n".join(map(array_text, verdict.actual)) if verdict.outcome in (*SILENT, "precision") else "",
        "error": f"{failure.traceback}\n{failure.type}: {failure.message}".strip("\n") if failure else "",
        "caveat": status_of(spec).caveat,
        "report": issue_text(case, spec, eager, verdict, case.finding.culprit or ""),
    }


def _elsewhere(examiner: Examiner, case: Case, spec: Spec) -> dict[str, str]:
    status = status_of(spec)
    try:
        verdict = examiner.examine(case, complete(spec))
    except BackendError as error:
        verdict = Verdict("unchecked", str(error).partition("\n")[0])
    seen = {"outcome": verdict.outcome, "detail": verdict.detail, "caveat": status.caveat}
    return {"backend": spec.name, "version": status.version, "evidence": status.evidence} | seen
