"""From a long program that fails to the few steps of it that are to blame."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import status_of
from fuzz.backends.spec import Spec
from fuzz.case.model import USER_MODEL, Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.records import Cause, Coincidence, Found, Unstable
from fuzz.diagnose.traits import trigger_of
from fuzz.diagnose.user_data import with_made_up_data
from fuzz.eager.run import Run, run_case
from fuzz.findings.result import as_recorded
from fuzz.findings.stored import identity_of
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.minimise import cut_down, is_bulky

_MANY_STEPS = 30  # more than any generated case has


@dataclass(frozen=True)
class Blame:
    """Names of results in the long program."""

    shown: list[str]  # of every step that takes part
    cut: list[str]  # of those without which it can go on


def reduced(
    examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, strict: bool, fixed: Sequence[str]
) -> Found | Unstable | Coincidence | None:
    """A fault that is one in any program ends as a plain case, with the signature that a campaign would give it.

    A case that comes from a user's model ends with made-up data, or is marked as holding theirs.
    """
    before, has_user_data = examiner.runs, case.may_hold_user_data
    # A diagnosis evaluates the program after every pass, so it waits until the program is small.
    if verdict.outcome != Outcome.PRECISION and (len(case.steps) > _MANY_STEPS or is_bulky(run_case(case))):
        case = cut_down(
            case, lambda it: examiner.examine(it, spec, twice=False).symptom == verdict.symptom, verdict.subject
        )
    found = _as_plain(examiner, case, spec, verdict, fixed) or investigate(
        examiner, case, spec, strict, fixed, own_data=True
    )
    if isinstance(found, Found) and found.case.origin == USER_MODEL and found.verdict.outcome == Outcome.VALUE:
        # The exact bounds are affordable for a short program. Where they do not confirm it, only a gross error counts.
        plain = _as_plain(examiner, replace(found.case, finding=None), spec, found.verdict, fixed)
        gross = found.verdict.shortfall == Shortfall.CAPTURE or found.verdict.is_gross
        found = replace(plain, steps=found.steps) if isinstance(plain, Found) else found if gross else Coincidence(case)
    if not isinstance(found, Found):
        return found
    if has_user_data:
        found = with_made_up_data(examiner, found)
    return replace(found, runs=examiner.runs - before)


def _as_plain(
    examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, fixed: Sequence[str]
) -> Found | Unstable | Coincidence | None:
    """None unless the case is a user's, and would fail in the same way in a campaign."""
    plain = replace(case, origin=None)
    if case.origin != USER_MODEL or not verdict.is_finding():
        return None
    alike = examiner.examine(plain, spec, diagnose=bool(verdict.graph_pass)).symptom == verdict.symptom
    return investigate(examiner, plain, spec, fixed=fixed, own_data=True) if alike else None


def first_that_fails(
    examiner: Examiner, candidates: Iterable[Case | None], spec: Spec, alike: Callable[[Verdict], bool]
) -> tuple[Case, Verdict] | None:
    for case in filter(None, candidates):
        try:
            verdict = examiner.examine(case, spec)
        except CaseError:
            continue
        if alike(verdict):
            return case, verdict
    return None


def blame(found: Found, case: Case, eager: Run) -> Blame:
    known, whole = identity_of(found.case), trigger_of(case, eager)
    needed = [place for place, step in enumerate(case.steps) if step.outs and step.outs in found.steps]
    cut = set(needed[-1:])
    if found.verdict.outcome == Outcome.UNSUPPORTED and len(needed) == 1:  # the same use elsewhere is refused too
        cut |= {it.place for guilty in whole.steps if guilty.place in needed for it in whole.steps if it == guilty}
    if not cut and known and (place := known.trigger.find_in(whole)) is not None:
        cut = {place}
    shown, ended = ([name for at in sorted(it) for name in case.steps[at].outs] for it in ({*needed, *cut}, cut))
    return Blame(shown, ended)


def cause_of(found: Found, names: Sequence[str], places: Mapping[str, str]) -> Cause:
    result = replace(as_recorded(found.case, None, status_of(found.spec).caveat), seen=found.verdict.symptom)
    lines = dict.fromkeys(filter(None, (places.get(name) for name in names)))
    return Cause(
        replace(result, in_pass=bool(found.verdict.graph_pass)), list(lines), runs=found.runs, steps=list(names)
    )


def merged(earlier: Cause | None, cause: Cause) -> Cause:
    """One cause, with the places of both."""
    if earlier is None:
        return cause
    return replace(
        earlier, places=list(dict.fromkeys(earlier.places + cause.places)), steps=earlier.steps + cause.steps
    )
