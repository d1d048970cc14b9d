"""Keeps a user's weights and inputs out of what may be published."""

import re
from dataclasses import replace

from fuzz.case.model import USER_DATA, USER_MODEL, Case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.records import Investigation
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import run_case
from fuzz.reducer.engine import Reducer
from fuzz.reducer.made_up import made_up_cases

_NUMBER = re.compile(r"(?<![\w.])-?\d+\.?\d*(?:[eE][-+]?\d+)?")


def with_made_up_data(examiner: Examiner, found: Investigation) -> Investigation:
    """The finding on made-up data, if any fails in the same way. Otherwise its case is marked as holding the user's."""
    case, spec, finding = found.case, found.spec, found.case.finding
    assert finding is not None
    is_model = case.origin == USER_MODEL
    trigger, verdict = trigger_of(case, run_case(case), spec), found.verdict

    def fails_alike(candidate: Case) -> bool:
        nonlocal verdict
        if trigger_of(candidate, run_case(candidate), spec) != trigger:
            return False
        verdict = examiner.examine(candidate, spec, diagnose=True)
        return verdict.symptom == found.verdict.symptom

    reducer = Reducer(case, fails_alike)
    for candidate in made_up_cases(reducer.case):
        if candidate == reducer.case:
            verdict = found.verdict
        elif not reducer.offer(candidate):
            continue
        finding = replace(finding, summary=verdict.detail, made_up_data=is_model or None)
        made_up = replace(reducer.case, finding=finding, origin=USER_MODEL if is_model else None)
        return Investigation(made_up, spec, verdict, found.steps)
    finding = replace(finding, summary=without_numbers(found.verdict.detail), made_up_data=None)
    return replace(found, case=replace(case, finding=finding, origin=USER_MODEL if is_model else USER_DATA))


def without_numbers(message: str) -> str:
    """For a message about a case with a user's data, which may quote its values or results."""
    return _NUMBER.sub("#", message)
