"""Finds every cause in a case or a recording: reduces the first, cuts it out, and goes on past it."""

import bisect
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import find_backend, status_of
from fuzz.backends.spec import Spec
from fuzz.case.model import USER_MODEL, Case
from fuzz.case.outcomes import NOT_JUDGED, PASSES, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import as_seen
from fuzz.diagnose.locate import blame, cause_of, merged, reduced
from fuzz.diagnose.records import Attempt, Cause, Coincidence, Found, Tell
from fuzz.eager.arrays import without_weights
from fuzz.eager.run import Run, run_case
from fuzz.findings.result import result_of
from fuzz.oracle.shipped import unless_blind
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.digest import use_of
from fuzz.reducer.edits import keeping, without_steps


def survey(
    examiner: Examiner,
    whole: Case,
    spec: Spec,
    strict: bool,
    fixed: Sequence[str],
    places: Mapping[str, str],
    tell: Tell,
) -> Attempt:
    """Options named in `fixed` are not reduced. `places` has the user's line for a step's result."""
    case: Case | None = replace(whole, finding=None)
    causes: dict[str | None, Cause] = {}
    first, unchecked, unexplained = None, [], ""
    while case is not None:
        eager = run_case(case)
        verdict = examiner.examine(case, spec, eager)
        verdict = verdict if strict and verdict.drifts else unless_blind(verdict)
        first = first or verdict
        found = reduced(examiner, case, spec, verdict, strict, fixed) if verdict.is_finding(strict) else None
        if isinstance(found, Found):
            blamed = blame(found, case, eager)
            cause = cause_of(found, blamed.shown, places)
            tell(cause)
            causes[cause.result.signature] = merged(causes.get(cause.result.signature), cause)
            cut = {place for place, step in enumerate(case.steps) if not set(blamed.cut).isdisjoint(step.outs)}
        elif verdict.shortfall == Shortfall.LOWERING and case.origin == USER_MODEL:
            cut, why = _without_a_lowering(examiner, case, eager, spec, verdict)
            line = next(filter(None, (places.get(name) for name in case.steps[min(cut)].outs)), "")
            unchecked.append(why + f", at {line}" * bool(line))
        else:
            if isinstance(found, Coincidence) and (case.origin != USER_MODEL or verdict.is_gross):
                unexplained = f"{verdict.outcome} ({verdict.detail}), which no smaller case confirms"
            elif isinstance(found, Coincidence):
                unchecked.append(f"a small difference that no smaller case confirms: {verdict.detail}")
                first = replace(verdict, outcome=Outcome.UNCHECKED) if first is verdict else first
            elif verdict.is_finding(strict):
                unexplained = f"{verdict.outcome} ({verdict.detail}), which a fresh worker does not repeat"
            elif verdict.outcome in NOT_JUDGED:
                unchecked.append("past the causes above: " * bool(causes) + verdict.detail)
            break
        case = without_steps(case, eager, cut) if cut else None
    assert first is not None
    if whole.origin == USER_MODEL and first.outcome in PASSES and not first.values_checked:
        first = replace(first, outcome=Outcome.UNCHECKED, detail="its values")
        unchecked.append(first.detail)
    result = result_of(without_weights(whole), None, as_seen(spec, first), status_of(spec).caveat)
    return Attempt(result, list(causes.values()), unchecked, unexplained, accuracy=list(first.accuracy))


def _without_a_lowering(
    examiner: Examiner, case: Case, eager: Run, spec: Spec, verdict: Verdict
) -> tuple[set[int], str]:
    """The first step that the harness cannot give the backend, and every other like it."""
    lowered = find_backend(spec.name).profile(spec).ops
    if lacking := next((step.op for step in case.steps if lowered is not None and step.op not in lowered), None):
        return {
            place for place, step in enumerate(case.steps) if step.op == lacking
        }, f"there is no lowering for {lacking}"

    def up_to(place: int) -> Verdict:
        return examiner.examine(keeping(case, eager, range(place + 1)), spec, twice=False)

    places = range(len(case.steps) - 1)
    first = bisect.bisect_left(places, True, key=lambda place: up_to(place).shortfall == Shortfall.LOWERING)
    constants = case.constants
    uses = [use_of(step, eager, constants) for step in case.steps]
    return {place for place, use in enumerate(uses) if use == uses[first]}, verdict.detail
