"""The output opens with whether to ship. The causes follow, and then what was not checked."""

from dataclasses import replace

import pytest

from fuzz.api.reduction import Reduction
from fuzz.case.model import Case, Finding
from fuzz.cli.reduce_view import TextView
from fuzz.diagnose.records import Attempt, Cause, StatusLine
from fuzz.findings.result import result_of
from fuzz.oracle.verdict import Accuracy


def result(frontend, outcome):
    finding = Finding(f"coreml:frontend={frontend}", "9.0", outcome, evidence="interpreter")
    return result_of(Case({}, [], []), None, finding, "")


RIGHT = Attempt(result("trace", "agree"), own=True)
CAUSE = Cause(replace(result("export", "value"), culprit="sub", signature="wrong-sub"), ["model.py:3 (Net)"])
WRONG = Attempt(result("export", "value"), [CAUSE], ["past the causes above: the rest"], own=True)


def shown(capsys, *attempts):
    view = TextView(is_model=True)
    for attempt in attempts:
        for event in (attempt.result, StatusLine("a remark", lasting=True), *attempt.causes, attempt):
            view.show(event)
    view.close(Reduction(list(attempts)))
    return capsys.readouterr().out


def test_a_failure_opens_the_output_even_after_a_pass(capsys):
    for text in (shown(capsys, RIGHT, WRONG), repr(Reduction([RIGHT, WRONG]))):
        assert text.startswith("Do not ship: value in sub, on coreml:frontend=export.\n")
        assert text.index("at model.py:3") < text.index("coreml:frontend=export: past the causes above")


def test_a_pass_says_what_ran_and_shows_its_headroom(capsys):
    text = shown(capsys, replace(RIGHT, headroom=["at 4 times the example, mul overflows"]))
    assert text.startswith("OK to ship on coreml:frontend=trace (interpreter): the results agree with eager PyTorch.\n")
    assert "headroom: at 4 times the example, mul overflows" in text and "a remark" in text


def test_a_pass_with_rounding_gives_its_figure():
    rounded = Attempt(result("trace", "precision"), accuracy=[Accuracy("y", 0.1, 31.04, 1)], own=True)
    assert Reduction([rounded]).headline.endswith("rounding leaves a signal to noise of 31.0 dB at worst.")


@pytest.mark.parametrize("attempt", [replace(RIGHT, unchecked=["a size"]), replace(WRONG, causes=[])])
def test_what_was_not_checked_keeps_a_model_from_shipping(capsys, attempt):
    assert Reduction([attempt]).status == 125 and not Reduction([attempt])
    first, *rest = shown(capsys, attempt).splitlines()
    assert first.startswith("Do not ship yet") and rest[-2:] == ["Not checked:", f"  - {attempt.unchecked[0]}"]
