"""Names a failure: its culprit, its signature and its family."""

from collections import Counter
from collections.abc import Callable

import torch

from fuzz.backends.spec import Spec
from fuzz.campaign.reports import Identity, Judged
from fuzz.case.model import Case, CaseError
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.run import Run, run_case
from fuzz.findings.signature import family, signature
from fuzz.oracle.matching import THROUGH_VIEW, essential
from fuzz.oracle.trigger import step_triggers
from fuzz.oracle.verdict import SILENT, Verdict
from fuzz.reducer.edits import keeping


def replay(examiner: Examiner, case: Case, spec: Spec, strict: bool = False) -> Judged:
    eager = run_case(case)
    verdict = examiner.examine(case, spec, eager, diagnose=True)
    identity = identify(examiner, case, spec, eager, verdict) if verdict.is_finding(strict) else None
    return Judged(verdict, identity, torch.__version__.partition("+")[0])


def validate(examiner: Examiner, case: Case) -> None:
    run_case(case)


def identify(examiner: Examiner, case: Case, spec: Spec, eager: Run, verdict: Verdict) -> Identity:
    triggers = step_triggers(case, eager)
    wanted = essential(triggers)
    places = [place for place, each in enumerate(triggers) if each in wanted]
    if verdict.outcome == "precision":
        places = list(range(len(triggers)))
    if not verdict.graph_pass:
        places = places[: _first_wrong(case, eager, places, same_failure(examiner, spec, verdict)) + 1]
    op = triggers[places[-1]].partition(".")[0] if places else "input"
    through_view = any(THROUGH_VIEW in each.split(".")[1:] for each in wanted)
    through_view |= verdict.outcome in ("value", "gradient") and _view_shares_a_live_value(case, eager, verdict)
    trigger = list(filter(None, triggers)) or ["input"]
    return Identity(
        signature(spec.name, verdict, op, trigger),
        family(spec.name, verdict, op, wanted, through_view),
        verdict.graph_pass or (case.steps[places[-1]].name if places else op),
        trigger,
    )


def same_failure(examiner: Examiner, spec: Spec, verdict: Verdict) -> Callable[[Case], bool]:
    def holds(case: Case) -> bool:
        other = examiner.examine(case, spec, diagnose=verdict.outcome in SILENT, twice=False)
        return other.drifts if verdict.outcome == "precision" else other.symptom == verdict.symptom

    return holds


def _view_shares_a_live_value(case: Case, eager: Run, verdict: Verdict) -> bool:
    """A backend that reuses an operand's memory can spoil such a value, whichever op then shows it."""
    reads = Counter([*(name for step in case.steps for name in set(step.operands)), *case.outputs, verdict.subject])
    return any(
        reads[base] > 1 + (base == verdict.subject and verdict.outcome == "gradient")
        for step in case.steps
        for base in step.operands[:1]
        if not step.writes and any(getattr(eager.values[name], "_base", None) is not None for name in step.outs)
    )


def _first_wrong(case: Case, eager: Run, places: list[int], holds: Callable[[Case], bool]) -> int:
    """The index in `places` at which the shortest failing prefix ends."""
    low, high = -1, len(places) - 1
    while high - low > 1:
        middle = (low + high) // 2
        try:
            fails = holds(keeping(case, eager, range(places[middle] + 1)))
        except CaseError:
            fails = False
        low, high = (low, middle) if fails else (middle, high)
    return high
