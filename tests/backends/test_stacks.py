"""Core AI and ExecuTorch, live. Their values come from their makers' own runtimes."""

import subprocess
import sys

import pytest
from support import CASES, ROOT, constant, fuzz, json_lines, needs_backend, program, spec, tensor

from fuzz.backends.registry import resolve
from fuzz.case.reading import read_case
from fuzz.diagnose.investigate import investigate
from fuzz.reports.details import record_of
from fuzz.runner.drawing import drawn

pytestmark = needs_backend("coreai", "executorch", "executorch@1.4.1")
XNNPACK, CORE_ML = "executorch:delegate=xnnpack", "executorch:delegate=coreml"
ALPHA = program("a = neg(x); t = add.Tensor(a, y, alpha=3)", x=tensor(3), y=tensor(3))


def run_with_core_ai(script):
    variables = dict(resolve(spec("coreai")).launch().environment)
    return subprocess.run([sys.executable, script], cwd=script.parent, env=variables, capture_output=True, text=True)


@pytest.mark.parametrize("backend", ["coreai", "executorch", XNNPACK])
def test_no_case_that_agrees_by_design_is_a_finding(examiner, backend):
    paths = sorted((CASES / "agree").glob("*.json"))
    verdicts = {path.stem: examiner.examine(read_case(path), spec(backend)) for path in paths}
    assert {name: verdict.detail for name, verdict in verdicts.items() if verdict.is_finding()} == {}
    assert any(verdict.outcome == "agree" and verdict.values_checked for verdict in verdicts.values())


@pytest.mark.parametrize("backend", ["coreai", "executorch", CORE_ML])
def test_what_is_generated_runs(examiner, backend):
    verdicts = [examiner.examine(*drawn(spec(backend), 0, index)) for index in range(10)]
    assert sum(verdict.values_checked for verdict in verdicts) >= 3
    assert [verdict.detail for verdict in verdicts if verdict.shortfall == "worker"] == []


def test_a_wrong_value_gets_its_cause_its_remedy_and_a_script_that_shows_it(examiner, tmp_path):
    found = investigate(examiner, ALPHA, spec("coreai"))
    record = record_of(examiner, found)
    assert (record.family, record.evidence) == ("coreai-replace_binary_ops-alpha", "vendor-interpreter")
    assert len(found.case.steps) == 1 and record.remedy.changes
    script = next(block for block in record.report.split("```") if "def test():" in block).removeprefix("python")
    (tmp_path / "printed.py").write_text(script)
    done = run_with_core_ai(tmp_path / "printed.py")
    assert "Tensor-likes are not close" in done.stderr


def test_a_fault_of_the_portable_kernels_is_not_the_delegates(examiner):
    case = program(
        "a = relu(y); t = remainder.Scalar(x, 3)", ["a", "t"], x=tensor(2, data=[-7, 4], dtype="int64"), y=tensor(2)
    )
    finding = investigate(examiner, case, spec(XNNPACK), fixed=["delegate"]).case.finding
    assert finding.outcome == "value" and "xnnpack" not in finding.family


@pytest.mark.parametrize(
    ("backend", "text", "outcome"),
    [("executorch@1.4.1", "t = pad(x, [0, -1])", "unsupported"), ("coreai", "t = isfinite(x)", "unchecked")],
)
def test_a_limit_that_a_kernel_states_is_a_refusal_unless_it_is_only_the_interpreters(examiner, backend, text, outcome):
    assert examiner.examine(program(text, x=tensor(2, 2)), spec(backend)).outcome == outcome


def test_a_fault_of_the_delegate_is_named_after_it(examiner):
    case = program("a = conv2d(x, w); t = softmax.int(a, -1)", x=tensor(1, 2, 2, 3), w=constant(3, 2, 1, 1))
    assert examiner.examine(case, spec("executorch")).outcome == "agree"
    finding = investigate(examiner, case, spec(XNNPACK)).case.finding
    assert finding.outcome == "value" and finding.family.startswith("executorch_xnnpack")


def test_a_step_that_was_not_delegated_says_nothing_of_the_delegate(examiner):
    alone = examiner.examine(program("t = erf(x)", x=tensor(3)), spec(XNNPACK))
    assert (alone.outcome, alone.shortfall) == ("unchecked", "delegation")
    mixed = examiner.examine(program("a = erf(x); t = sigmoid(a)", x=tensor(3)), spec(XNNPACK))
    assert (mixed.outcome, mixed.undelegated) == ("agree", (0,))
    assert "erf" in mixed.detail


def test_a_fault_of_coremltools_joins_the_cause_that_core_ml_has(examiner):
    case = program("a = pow.Tensor_Scalar(x, 2); t = sqrt(a)", x=tensor(3))
    through, direct = (investigate(examiner, case, spec(backend)).case.finding for backend in (CORE_ML, "coreml"))
    assert (through.outcome, through.family) == ("value", direct.family)


@pytest.mark.parametrize("backend", ["coreai", "executorch"])
def test_one_program_serves_a_second_size(examiner, backend):
    case = program("n = sym_size.int(x, 0); t = view(x, [n, 2, 1])", x=tensor(3, 2, dynamic={"0": 5}))
    assert examiner.examine(case, spec(backend)).outcome == "agree"


def test_one_model_is_shown_on_three_stacks_side_by_side():
    flags = ["-b", "coreml:frontend=export", "-b", "coreai", "-b", "executorch"]
    rows = json_lines(fuzz("ops", f"{ROOT}/tests/models/missing_ops.py:build", *flags, "--json", status=1))
    works = {row["backend"].partition(":")[0] for row in rows if row["status"] == "works" and row["values_checked"]}
    assert works == {"coreml", "coreai", "executorch"}


def test_a_users_model_is_located_and_its_fix_converts_it_rightly(tmp_path):
    (tmp_path / "model.py").write_text(
        "import torch\n"
        "class Model(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return torch.add(x.relu(), x, alpha=3)\n"
        "def build():\n"
        "    return Model().eval(), (torch.linspace(-1, 1, 8),)\n"
    )
    done = fuzz("reduce", "model.py:build", "-b", "coreai", "--fix", "fix.py", cwd=tmp_path, status=0)
    assert "model.py:4" in done.stdout
    fixed = run_with_core_ai(tmp_path / "fix.py")
    assert fixed.returncode == 0, fixed.stderr

    # The saved model matches the user's module, and the same check fails for a module that ignores alpha.
    [package] = tmp_path.glob("*.aimodel")
    fuzz("reduce", "model.py:build", "-b", "coreai", "--package", package, cwd=tmp_path, status=0)
    (tmp_path / "other.py").write_text((tmp_path / "model.py").read_text().replace(", alpha=3", ""))
    fuzz("reduce", "other.py:build", "-b", "coreai", "--package", package, cwd=tmp_path, status=1)


def test_a_tensor_that_is_returned_twice_is_one_result_of_core_ai(examiner):
    case = program("a = neg(x); b = exp(x); t = neg_(a)", ["a", "b", "t"], x=tensor(2))
    assert examiner.examine(case, spec("coreai")).outcome == "agree"
