from dataclasses import replace

import pytest
from support import ROOT, fuzz, json_lines, needs_backend, program, spec, tensor

from fuzz.api.ops_stored import known_results
from fuzz.case.model import Finding
from fuzz.diagnose.uses import isolate, try_use
from fuzz.findings.blame import blames
from fuzz.findings.record import FindingRecord
from fuzz.reports.op_answers import answers
from fuzz.reports.op_names import UnknownOp, op_named
from fuzz.reports.op_results import BUNDLED_FILE, bundled_results, bundled_text, op_results_in, parse_table
from fuzz.store.corpus import Entry
from fuzz.store.results import Results

MODEL = """import torch

class Net(torch.nn.Module):
    def forward(self, x):
        for _ in range(3):
            x = (x - 0.5).tanh()
        x = (x * x).reshape(8).tanh()
        y = x - 0.5
        total = y.sum().exp()
        return y.relu_().digamma(), total

def build():
    return Net(), (torch.rand(2, 4),)
"""


def blamed(*findings):
    """Each finding is a culprit, a trigger and, optionally, the case's ops."""
    records = [
        {"backend": "b", "culprit": culprit, "trigger": steps.split(), "ops": ops or _ops(steps)}
        for culprit, steps, ops in ((*finding, "")[:3] for finding in findings)
    ]
    return [blame.op for blame in blames(map(FindingRecord.from_json, records))]


def _ops(steps):
    return " ".join(step.split(".")[0] for step in steps.split())


@pytest.mark.parametrize(
    ("findings", "ops"),
    [
        ([("neg", "neg.const")], ["neg"]),
        ([("cumsum", "sum cumsum.rank0"), ("sort", "sum sort.rank0")], ["cumsum", "sort"]),
        ([("a_pass", "mul add neg")], ["mul", "add"]),
        ([("a_pass", "sum.dim div neg")], ["sum", "div"]),
        ([("neg_", "neg select neg_.view")], ["neg_"]),
        ([("__iand__", "neg.int iand_.int", "neg __iand__")], ["__iand__"]),
        ([("_aa", "aa", "_aa")], ["_aa"]),
        ([("abs", "topk abs")], ["abs"]),
        ([("abs", "topk abs"), ("mul", "topk mul")], ["topk", "topk"]),
        ([("abs", "atan.dynamic abs"), ("mul", "atan.dynamic mul")], ["abs", "mul"]),
    ],
)
def test_a_bystander_is_not_blamed(findings, ops):
    assert blamed(*findings) == ops


def stored(folder, state="failing", evidence="mock"):
    case = program("t = mul.Tensor(x, 2); u = cumsum(t, -1); v = neg(u)", x=tensor(2))
    finding = Finding("coreml:frontend=export,precision=fp32", "9.0", "error", "s", culprit="a_pass", summary="no")
    finding = replace(finding, trigger=["mul", "cumsum.int.negdim", "neg"])
    results = Results(folder)
    results.describe(Entry(folder / "s.json", replace(case, finding=finding)))
    passed = "runs" if evidence == "mock" else "agrees"
    results.save_run(
        "1",
        runs=[{"run": "1", "started": "2026", "backend": "coreml", "version": "9.0", "evidence": evidence}],
        ops=[
            {"op": op, "backend": "coreml", "status": status} for op, status in (("relu", passed), ("cumsum", "fails"))
        ],
        history=[{"signature": "s", "state": state, "recorded": "2026"}],
    )
    results.update()
    return results


def test_stored_results_give_the_conditions_in_words(tmp_path):
    results = stored(tmp_path)
    cells = {row["op"]: row["status"] for row in results.ops(results.findings())}
    assert cells == {"cumsum": "fails", "mul": "fails", "relu": "runs"}
    cumsum, relu, neg = answers(known_results(tmp_path, alone=True), ["cumsum", "relu", "neg"], [])
    assert [condition.text for condition in cumsum.conditions] == [
        "raises an error with an integer tensor and a negative axis after mul, in the pass a_pass, "
        "under frontend=export"
    ]
    assert (relu.status, relu.values_checked, relu.caveat) == ("works", False, "values were not checked")
    assert (cumsum.status, neg.status) == ("fails", "unchecked")


def test_an_answer_gives_each_evidence_its_own_release(tmp_path):
    later = {"run": "2", "started": "2027", "backend": "coreml", "version": "8.3", "evidence": "simulator"}
    results = stored(tmp_path)
    results.save_run("2", runs=[later])
    results.update()
    (relu,) = answers(known_results(tmp_path, alone=True), ["relu"], [])
    assert (relu.version, relu.evidence) == ("8.3, 9.0", "simulator, mock")
    assert (relu.values_checked, relu.caveat) == (False, "values were not checked on the mock")


def test_a_short_run_hides_no_bundled_failure_until_it_is_fixed(tmp_path):
    results = stored(tmp_path, "fixed", "interpreter")
    (alone,) = answers(known_results(tmp_path, alone=True), ["cumsum"], ["coreml"])
    (both,) = answers(known_results(tmp_path, alone=False), ["cumsum"], ["coreml"])
    assert (alone.status, alone.values_checked, both.status) == ("works", True, "fails")
    fixed = frozenset(signature for condition in both.conditions for signature in condition.signatures)
    (after,) = answers(replace(op_results_in(results), closed=fixed).over(bundled_results()), ["cumsum"], ["coreml"])
    assert after.status == "works"


@pytest.mark.parametrize(
    ("op", "spellings"),
    [
        ("cumsum", "cumsum aten.cumsum.default torch.cumsum aten::cumsum torch.ops.aten.cumsum Tensor.cumsum()"),
        ("layer_norm", "F.layer_norm torch.nn.functional.layer_norm nn.LayerNorm"),
        ("add_", "add_ add_.Tensor"),
        ("linalg_norm", "torch.linalg.norm"),
        ("fft_rfft", "torch.fft.rfft"),  # real, though nothing is stored about it
    ],
)
def test_an_op_is_known_by_any_of_its_names(op, spellings):
    known = ["add", "add_", "cumsum", "layer_norm", "linalg_norm", "norm"]
    assert {op_named(spelling, known) for spelling in spellings.split()} == {op}
    with pytest.raises(UnknownOp, match="did you mean cumsum"):
        op_named("torch.cumsun", known)


def test_an_installed_package_answers_without_torch(tmp_path):
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit('torch was imported')")
    rows = json_lines(fuzz("ops", "neg", "--json", cwd=tmp_path, status=0, PYTHONPATH=str(tmp_path)))
    by_backend = {row["backend"]: row for row in rows}
    assert by_backend["libtorch"]["status"] == "works" and not by_backend["ttnn"]["values_checked"]
    assert all("neg" in condition["signatures"][0] for condition in by_backend["coreml"]["conditions"])
    blamed = sum(len(condition["signatures"]) for condition in by_backend["coreml"]["conditions"])
    assert blamed < 15  # in most findings that have it, it only stands in for another op


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("cumsun", "did you mean cumsum"),
        ("add --backend nonesuch", 'no backend "nonesuch"'),
        ("add --backend coreml:precision=fp16", "give a model"),
        ("add --results nowhere", "holds no results"),
        ("add model.py:build", "tried by itself"),
        ("model.py", "name the function"),
    ],
)
def test_bad_use_names_its_cause(tmp_path, arguments, cause):
    (tmp_path / "model.py").write_text(MODEL)
    assert cause in fuzz("ops", *arguments.split(), cwd=tmp_path, status=2).stderr


def test_the_bundled_table_is_read_whole():
    assert bundled_text(bundled_results()) == (ROOT / "fuzz" / BUNDLED_FILE).read_text()


def test_a_bundled_table_gives_the_answers_of_the_results_that_it_was_made_from(tmp_path):
    results, ops = op_results_in(stored(tmp_path)), ["cumsum", "mul", "relu", "neg"]
    expected = list(answers(results, ops, []))
    assert [answer.status for answer in expected] == ["fails", "fails", "works", "unchecked"]
    assert list(answers(parse_table(bundled_text(results)), ops, [])) == expected


@pytest.fixture
def model(tmp_path):
    (tmp_path / "model.py").write_text(MODEL)
    return f"{tmp_path}/model.py:build"


def test_each_distinct_use_gets_the_values_that_it_had(model):
    listed, programs = isolate(model)
    assert [(use.text, use.count) for use in listed.uses if use.op.startswith(("aten.tanh", "aten.mul"))] == [
        ("tanh(x: f32[2,4])", 3),
        ("mul(x: f32[2,4], x)", 1),
        ("tanh(x: f32[8])", 1),
    ]
    cases = {use.op.split(".")[1]: isolated.case for use, isolated in zip(listed.uses, programs, strict=True)}
    assert all(min(operand.data) < 0 for op in ("sum", "relu_") for operand in cases[op].tensors.values())
    assert [[step.name for step in cases[op].steps] for op in ("exp", "relu_")] == [
        ["select", "exp"],
        ["clone", "relu_"],
    ]


def test_an_op_is_not_blamed_for_the_steps_that_feed_it(examiner, model):
    listed, programs = isolate(model)
    (exp,) = (isolated for use, isolated in zip(listed.uses, programs, strict=True) if use.op == "aten.exp.default")
    trials = [try_use(examiner, exp, spec(f"control:fault=raise,op={op}")) for op in ("select", "exp")]
    assert [trial.status for trial in trials] == ["unchecked", "fails"]


@needs_backend("ttnn")
def test_a_model_gets_a_whole_table_past_faults_and_gaps(model):
    rows = json_lines(fuzz("ops", model, "-b", "control:fault=scale,op=tanh", "-b", "ttnn", "--json", status=1))
    control, mock = rows[::2], rows[1::2]
    assert len(control) == len(mock) == 10
    wrong = [(row["op"], row["outcome"], row["places"]) for row in control if row["status"] != "works"]
    assert [(op, outcome, place.split(":")[1].split()[0]) for op, outcome, (place,) in wrong] == [
        ("tanh", "value", "6"),
        ("tanh", "value", "7"),
    ]
    statuses = {row["op"]: row["status"] for row in mock}
    assert (statuses["relu_"], statuses["digamma"]) == ("works", "unchecked")
    assert sum(row["status"] == "works" for row in mock) >= 7
    assert not any(row["values_checked"] for row in mock)


def test_the_table_reads_side_by_side(model):
    shown = fuzz("ops", model, "-b", "control", "-b", "control:fault=crash,op=digamma", status=1).stdout
    assert [line.split() for line in shown.splitlines() if line.endswith("  1  digamma(x: f32[8])")] == [
        ["works", "fails", "1", "digamma(x:", "f32[8])"]
    ]
    assert "model.py:10 (Net)" in shown and "10 distinct uses of 8 ops, in 14 steps" in shown


def test_fp16_shows_an_overflow_and_hides_no_small_fault(tmp_path):
    (tmp_path / "half.py").write_text(
        "import torch\nclass Net(torch.nn.Module):\n"
        "    def forward(self, x):\n        return (x + 20).exp(), (x / 100).reciprocal()\n"
        "def build():\n    return Net().eval(), (torch.rand(2, 4) + 1,)\n"
    )
    rows = json_lines(fuzz("ops", "half.py:build", "-b", "coreml:frontend=trace", "--json", cwd=tmp_path, status=1))
    assert [row["outcome"] for row in rows if row["status"] != "works"] == ["overflow", "value"]
    assert [row["op"] for row in rows if row["status"] == "works"] == ["add", "div"]
