"""Turns a failing case into a reduced, confirmed and named finding."""

import time
from collections.abc import Sequence
from dataclasses import replace

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import NUMERIC, Outcome
from fuzz.case.policy import policy_for
from fuzz.case.stand_ins import TO_RANK_0
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.explain import located
from fuzz.diagnose.identify import fails_alike, identify
from fuzz.diagnose.other_data import with_other_data
from fuzz.diagnose.records import Coincidence, Investigation, Unstable
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import run_case
from fuzz.eager.unary import is_unary
from fuzz.findings.leads import Lead
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import keep_steps, renamed
from fuzz.reducer.engine import Reducer
from fuzz.reducer.minimise import minimise

#: A wrong value must show again on two of five other sets of data. Not on all: a fault may need a sign or an order
#: that other data has only half of the time.
_OTHER_DATA, _MUST_FAIL = 5, 2
_HANG_SECONDS = 240  # for reducing a hang: each candidate that still hangs costs a whole timeout


def investigate(
    examiner: Examiner,
    case: Case,
    spec: Spec,
    strict: bool = False,
    fixed: Sequence[str] = (),
    own_data: bool = False,
    lead: Lead | None = None,
) -> Investigation | Unstable | Coincidence | None:
    """None if the case does not fail. Options named in `fixed` are not reduced.

    With `own_data` the user chose the data, so a wrong value counts even if other data does not show it.
    """
    original_spec, alone = spec, _blamed_step_alone(examiner, case, spec, lead, fixed) if lead else None
    small, spec, verdict = alone or (case, spec, examiner.examine(case, spec, diagnose=True).counted(strict))
    if not verdict.is_finding(strict):
        return None
    small, spec = _reduce(examiner, small, spec, verdict, fixed)
    if earlier := _silently_wrong_before(examiner, small, spec, verdict):
        small, verdict = earlier
        small, spec = _reduce(examiner, small, spec, verdict, fixed)
    named, small = small, renamed(small)
    small_eager = run_case(small)
    origins = [named.steps[node.place].outs for node in trigger_of(small, small_eager).essential]
    if verdict.outcome != Outcome.UNSUPPORTED:  # a refusal is no bug, and is not worth the start of a worker
        examiner.fresh(spec)
    confirmed = examiner.examine(small, spec, small_eager, diagnose=True).counted(strict)
    if not confirmed.is_finding(strict) or (confirmed.symptom != verdict.symptom and verdict.is_finding()):
        if confirmed.outcome == Outcome.UNCHECKED and not confirmed.failure:
            return None
        return Unstable(case, original_spec, verdict)
    needs_other_data = confirmed.outcome in NUMERIC and not own_data and not _is_one_unary_step(small, confirmed)
    if needs_other_data and not fails_on_other_data(examiner, small, spec, confirmed):
        return Coincidence(small)
    small = replace(small, finding=identify(examiner, small, spec, small_eager, confirmed))
    return located(examiner, Investigation(small, spec, confirmed, origins))


def _blamed_step_alone(
    examiner: Examiner, case: Case, spec: Spec, lead: Lead, fixed: Sequence[str]
) -> tuple[Case, Spec, Verdict] | None:
    """The lead's step alone, under the plainest options or else the case's, if it fails as the case did."""
    found: list[tuple[Case, Spec, Verdict]] = []
    options = {key: option for key, option in resolve(spec).options().items() if key not in fixed}
    plainest = {key: value for key in options for value in options[key].plainer(spec.options.get(key, ""))[:1]}

    def fails(alone: Case) -> bool:
        for other in [spec.with_options(plainest), spec] if plainest else [spec]:
            if (verdict := examiner.examine(alone, other, twice=False)).symptom == lead.symptom:
                found.append((alone, other, verdict))
                break
        return bool(found)

    reducer = Reducer(case, fails)
    if len(case.steps) == 1:
        fails(reducer.case)
    else:
        reducer.offer(keep_steps(reducer.case, reducer.eager, [lead.place]))
    return found[0] if found else None


def _reduce(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, fixed: Sequence[str]) -> tuple[Case, Spec]:
    deadline = time.monotonic() + _HANG_SECONDS if verdict.outcome == Outcome.HANG else None
    spec = _simplify_options(examiner, case, spec, verdict, fixed)
    fails = fails_alike(examiner, spec, verdict)

    def fails_in_time(candidate: Case) -> bool:
        return (not deadline or time.monotonic() < deadline) and fails(candidate)

    small = minimise(case, fails_in_time, verdict.subject, shapes_last=resolve(spec).compiles_slowly())
    # Try the options again: a step that is now gone may have failed differently under the defaults.
    return small, spec if small == case else _simplify_options(examiner, small, spec, verdict, fixed)


def _simplify_options(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, fixed: Sequence[str]) -> Spec:
    """Moves each option towards its default, for as long as the case fails in the same way.

    Options with a grammar come first, since their words may need another option to have a certain value.
    """
    options = resolve(spec).options()
    for key in sorted((key for key in options if key not in fixed), key=lambda key: not options[key].grammar):
        while True:
            others = (spec.with_options({key: value}) for value in options[key].plainer(spec.options.get(key, "")))
            plainer = next((other for other in others if fails_alike(examiner, other, verdict)(case)), None)
            if plainer is None:
                break
            spec = plainer
    return spec


def _silently_wrong_before(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict) -> tuple[Case, Verdict] | None:
    """The case without its last step, if that has a wrong shape or dtype already. The last step is then innocent."""
    if not verdict.is_finding() or verdict.graph_pass or len(case.steps) < 2 or case.steps[-2].op in TO_RANK_0:
        return None
    before = keep_steps(case, run_case(case), range(len(case.steps) - 1))
    try:
        earlier = examiner.diagnosed(before, spec, run_case(before))
    except CaseError:
        return None
    return (before, earlier) if earlier.outcome in (Outcome.SHAPE, Outcome.DTYPE) else None


def _is_one_unary_step(case: Case, verdict: Verdict) -> bool:
    """No earlier rounding can explain its wrong value, and it may be wrong only for a narrow range of inputs."""
    is_one_step = len(case.steps) == 1 and is_unary(case.steps[0].op)
    return is_one_step and verdict.outcome != Outcome.GRADIENT and not policy_for(case).may_be_large


def fails_on_other_data(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict) -> bool:
    """A single step may be wrong only in a narrow range, such as near an overflow, so it also gets data nearby."""
    kinds = (False, True) if len(case.steps) == 1 else (False,)
    return any(_fails_again(examiner, case, spec, verdict, near) for near in kinds)


def _fails_again(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, near: bool) -> bool:
    failures = 0
    for seed in range(_OTHER_DATA):
        try:
            failures += examiner.examine(with_other_data(case, seed, near), spec).outcome == verdict.outcome
        except CaseError:
            continue
        if failures == _MUST_FAIL:
            return True
    return False
