"""`agrees` in ops.csv, and `fixed` in the history, mean that values were compared."""

import shutil
from dataclasses import replace

import pytest
from support import ROOT, fuzz, json_lines, program, spec, tensor

from fuzz.api.tracking import Tracker
from fuzz.case.model import Finding
from fuzz.findings.knowledge import Knowledge
from fuzz.findings.result import Result
from fuzz.runner.probe import probe_case
from fuzz.store.results import Results


@pytest.mark.parametrize(
    ("text", "x", "outcome", "agreed"),
    [
        ("t = neg(x)", tensor(2), "agree", ["neg"]),
        ("t = neg(x)", tensor(0), "agree", []),
        ("t = floor(x)", tensor(1, data=[0.9999]), "precision", []),  # in fp16 the input is 1
    ],
)
def test_an_op_agrees_only_if_some_value_does(examiner, text, x, outcome, agreed):
    case = program(text, x=x)
    probed = probe_case(examiner, case, spec("control:precision=fp16"), Knowledge(), "")
    assert (probed.outcome, probed.agreed_ops, probed.passed_ops) == (outcome, agreed, [case.steps[0].name])


@pytest.mark.parametrize(
    ("recorded", "now", "state", "op_status"),
    [
        ("value", "agree", "fixed", "agrees"),
        ("value", "precision", "failing", "fails"),
        ("precision", "precision", "failing", "fails"),
        ("error", "precision", "fixed", "runs"),
    ],
)
def test_precision_fixes_no_wrong_value_and_makes_no_op_agree(tmp_path, recorded, now, state, op_status):
    control = spec("control").portable
    finding = Finding(control, "1", recorded, "s", culprit="exp", evidence="native")
    case = replace(program("t = exp(x)", x=tensor(2)), finding=finding)
    Results(tmp_path).save_run("earlier", ops=[{"op": "exp", "backend": "control", "status": "never tried"}])
    tracker = Tracker(tmp_path)
    tracker.note(Result(case, tmp_path / "s.json", control, "1", "native", now, values_checked=True))
    tracker.record()
    results = Results(tmp_path)
    findings = results.findings()
    assert (findings["s"]["state"], results.ops(findings)[0]["status"]) == (state, op_status)


def test_a_released_agreement_on_the_mock_is_corrected_even_as_a_simulator_runs(tmp_path):
    shutil.copytree(ROOT / "tests/released/format-1/results", tmp_path, dirs_exist_ok=True)
    (row,) = json_lines(fuzz("ops", "max", "-b", "ttnn", "--results", tmp_path, "--json", status=0))
    assert (row["status"], row["values_checked"]) == ("works", False)
    Results(tmp_path).save_run(
        "later",
        runs=[{"run": "later", "started": "2027", "backend": "ttnn", "evidence": "simulator"}],
        ops=[{"op": "mul", "backend": "ttnn", "status": "agrees"}],
    )
    Results(tmp_path).update()
    lines = (tmp_path / "ops.csv").read_text().splitlines()
    assert {"max,ttnn,runs,0", "mul,ttnn,agrees,0", "max,burn,agrees,0"} <= set(lines)
