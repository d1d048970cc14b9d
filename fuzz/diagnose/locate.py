"""Finds the few steps to blame in a long program that fails."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from fuzz.backends.interface import SETTINGS
from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.case.policy import policy_for
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import as_seen
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.records import Cause, Coincidence, Investigation, Unstable
from fuzz.diagnose.traits import trigger_of
from fuzz.diagnose.user_data import with_made_up_data
from fuzz.eager.run import Run, run_case
from fuzz.findings.result import as_recorded, result_of
from fuzz.findings.signature import slug
from fuzz.findings.stored import identity_of
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.minimise import cut_down, is_bulky

_OWN_SETTINGS = "It shows only with your own settings for the converter, which its minimal case does not hold."
_MANY_STEPS = 30  # more than any generated case has


@dataclass(frozen=True)
class BlamedSteps:
    """Steps of the long program, each named by its results."""

    shown: list[str]  # every step that takes part in the fault
    cut: list[str]  # the steps to remove to get past it


def reduced(
    examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, strict: bool, fixed: Sequence[str]
) -> Investigation | Unstable | Coincidence | None:
    """Reduces a failure. If a campaign would find it too, the result is a plain case with the campaign's signature.

    A case from a user's model gets made-up data, or else is marked as holding the user's.
    """
    has_user_data = case.may_hold_user_data

    def has_same_symptom(candidate: Case) -> bool:
        return examiner.examine(candidate, spec, twice=False).symptom == verdict.symptom

    # A diagnosis evaluates the program after every pass, so it waits until the program is small.
    if verdict.outcome != Outcome.PRECISION and (len(case.steps) > _MANY_STEPS or is_bulky(run_case(case))):
        case = cut_down(case, has_same_symptom, verdict.subject)
    found = _as_plain(examiner, case, spec, verdict, fixed) or investigate(
        examiner, case, spec, strict, fixed, own_data=True
    )
    if isinstance(found, Investigation) and SETTINGS in spec.options:
        found = _without_own_settings(examiner, found, strict, fixed)
        spec = found.spec
    if (
        isinstance(found, Investigation)
        and policy_for(found.case).may_be_large
        and found.verdict.outcome == Outcome.VALUE
    ):
        # The exact bounds are affordable for a short program. Where they do not confirm it, only a gross error counts.
        plain = _as_plain(examiner, replace(found.case, finding=None), spec, found.verdict, fixed)
        if isinstance(plain, Investigation):
            found = replace(plain, steps=found.steps)
        elif found.verdict.shortfall != Shortfall.CAPTURE and not found.verdict.is_gross:
            return Coincidence(case)
    return with_made_up_data(examiner, found) if isinstance(found, Investigation) and has_user_data else found


def _without_own_settings(
    examiner: Examiner, found: Investigation, strict: bool, fixed: Sequence[str]
) -> Investigation:
    """The same fault with the converter's default settings, if it shows there, so that its case stands alone."""
    case, default = replace(found.case, finding=None), complete(found.spec.with_options({SETTINGS: ""}))
    if examiner.diagnosed(case, default, run_case(case)).symptom != found.verdict.symptom:
        return found
    alone = investigate(examiner, case, default, strict, fixed, own_data=True)
    return replace(alone, steps=found.steps) if isinstance(alone, Investigation) else found


def _as_plain(
    examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, fixed: Sequence[str]
) -> Investigation | Unstable | Coincidence | None:
    """Investigates a user's case as a campaign would. None if it is not a user's, or then fails differently."""
    plain = replace(case, origin=None)
    if policy_for(case) == policy_for(plain) or not verdict.is_finding():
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


def blame(found: Investigation, case: Case, eager: Run) -> BlamedSteps:
    """Maps a reduced case back to the steps of the long program."""
    known, whole = identity_of(found.case), trigger_of(case, eager)
    needed = [index for index, step in enumerate(case.steps) if step.outs and step.outs in found.steps]
    cut = set(needed[-1:])
    if found.verdict.outcome == Outcome.UNSUPPORTED and len(needed) == 1:  # the same use elsewhere is refused too
        refused = [node for node in whole.steps if node.place in needed]
        cut |= {node.place for node in whole.steps if node in refused}
    if not cut and known and (index := known.trigger.find_in(whole)) is not None:
        cut = {index}
    return BlamedSteps(results_of_steps(case, sorted({*needed, *cut})), results_of_steps(case, sorted(cut)))


def results_of_steps(case: Case, indices: Iterable[int]) -> list[str]:
    return [name for index in indices for name in case.steps[index].outs]


def steps_giving(case: Case, results: Collection[str]) -> set[int]:
    """The indices of the steps that compute any of these results."""
    names = set(results)
    return {index for index, step in enumerate(case.steps) if not names.isdisjoint(step.outs)}


def cause_without_a_case(spec: Spec, verdict: Verdict, culprit: str, places: list[str]) -> Cause:
    name = slug(spec.name, verdict.outcome, culprit)
    finding = replace(as_seen(spec, verdict), signature=name, family=name, culprit=culprit)
    result = result_of(Case({}, [], []), None, finding, resolve(spec).status().caveat)
    return Cause(replace(result, seen=verdict.symptom, in_pass=bool(verdict.graph_pass)), places)


def cause_of(found: Investigation, results: Sequence[str], source_lines: Mapping[str, str]) -> Cause:
    result = as_recorded(found.case, None, resolve(found.spec).status().caveat)
    result = replace(result, seen=found.verdict.symptom, in_pass=bool(found.verdict.graph_pass))
    places = list(dict.fromkeys(filter(None, map(source_lines.get, results))))
    # A step that a pass added, such as a quantiser, has neither a line nor a path, but only the name of a class.
    places = [place for place in places if not place.isidentifier()] or places
    return Cause(result, places, steps=list(results), note=_OWN_SETTINGS if SETTINGS in found.spec.options else "")
