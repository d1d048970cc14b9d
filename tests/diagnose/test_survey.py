"""The loop over calls and the loop over causes, against a backend whose faults the test chooses."""

from dataclasses import replace

import pytest
from support import program, spec, tensor

from fuzz.backends.messages import Observation
from fuzz.case.model import USER_MODEL
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.calls import JudgedCall, worst_call
from fuzz.diagnose.survey import survey
from fuzz.oracle.verdict import Verdict

pytestmark = pytest.mark.usefixtures("fake_backend")

CHAIN = program("a = neg(x); b = tanh(a); c = exp(b); d = cos(c)", x=tensor(3))


@pytest.mark.parametrize(
    ("outcomes", "worst"),
    [
        ("agree agree", 0),
        ("agree precision precision", 1),
        ("precision unchecked agree", 1),
        ("unchecked value shape", 1),
    ],
)
def test_the_worst_call_stands_for_the_program(outcomes, worst):
    calls = [JudgedCall(Verdict(Outcome(outcome)), Observation()) for outcome in outcomes.split()]
    assert worst_call(calls) is calls[worst]


def test_a_crash_counts_only_if_a_second_worker_repeats_it(examiner):
    examiner.unstable = None
    assert examiner.examine(CHAIN, spec("fake:crashes=exp")).outcome == "crash"
    assert examiner.unstable is None
    assert examiner.examine(CHAIN, spec("fake:flaky=exp")).outcome == "agree"
    assert (examiner.unstable.case, examiner.unstable.verdict.outcome) == (CHAIN, "crash")


def test_every_cause_is_found_and_shown_as_soon_as_it_is_known(examiner):
    shown = []
    attempt = survey(examiner, CHAIN, spec("fake:raises=tanh,wrong=cos"), tell=shown.append)
    assert [(cause.result.outcome, cause.steps) for cause in attempt.causes] == [("error", ["b"]), ("value", ["d"])]
    assert (attempt.result.outcome, attempt.unchecked, attempt.unexplained) == ("error", [], "")
    assert shown == attempt.causes


def test_what_cannot_be_checked_behind_a_cause_is_named(examiner):
    attempt = survey(examiner, CHAIN, spec("fake:raises=tanh,unchecked=cos"))
    assert [cause.result.culprit for cause in attempt.causes] == ["tanh"]
    assert attempt.unchecked == ["past the causes above: no lowering for cos"]


def test_a_saved_case_of_a_model_has_no_source_and_is_still_judged_as_a_model(examiner):
    assert survey(examiner, CHAIN, spec("fake")).accuracy == []
    attempt = survey(examiner, replace(CHAIN, origin=USER_MODEL), spec("fake"))
    assert attempt.result.outcome == "agree"
    assert [(output.name, output.judged) for output in attempt.accuracy] == [("d", 1)]
