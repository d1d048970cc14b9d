"""A printed test must show its fault with none of our code. The `reproducers` benchmark runs the whole corpus."""

import re
import subprocess
import sys
from dataclasses import replace

import pytest
from benchmarks.reproducers import run_program, shows_its_fault
from support import CASES, EXAMPLE, ROOT, constant, fuzz, needs_backend, only_with_all, program, spec, tensor

from fuzz.case.model import USER_MODEL, Array
from fuzz.case.reading import read_case
from fuzz.reports.bug_report import repro
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results
from fuzz.store.triage import Triage

SAMPLE = [
    "known/mul-add-widens-channel",
    "known/int-floor-divide",
    "known/stack-then-split",
    "known/sub-ignores-alpha",
    "known/write-through-view",
    "other/libtorch-max-of-equals",
    pytest.param("other/ttnn-transpose-vector", marks=needs_backend("ttnn")),
]
#: A correct converter for `any`, to replace the one that casts 0.25 to an integer.
FIXED_ANY = """
from coremltools.converters.mil import Builder as mb, register_torch_op

@register_torch_op(override=True)
def any(context, node):
    ones = mb.cast(x=mb.not_equal(x=context[node.inputs[0]], y=0.0), dtype="fp32")
    context.add(mb.greater(x=mb.reduce_max(x=ones), y=0.0, name=node.name))

del any
"""
ANY = program("t = any(x)", x=tensor(2, data=[0.25, 0.0]))


def printed(examiner, case, backend="coreml"):
    return repro(examiner, case, spec(backend), as_issue=False)[1]


def note_of(text):
    return " ".join(line[2:] for line in text.partition("\n\n")[0].splitlines())


@pytest.mark.parametrize("name", SAMPLE)
def test_a_python_reproducer_shows_its_fault(examiner, name):
    assert shows_its_fault(examiner, read_case(CASES / f"{name}.json")) == ""


@needs_backend("burn")
def test_a_rust_reproducer_builds_and_shows_its_fault(examiner):
    assert shows_its_fault(examiner, read_case(min(ROOT.glob("corpus/burn-gradient-*.json")))) == ""


@needs_backend("burn")
def test_a_rust_reproducer_writes_whole_numbers_in_the_type_that_burn_takes(examiner):
    steps = "t = celu(x, 2147483647); u = add.Tensor(n, 8589934592)"
    case = program(steps, ["t", "u"], x=tensor(1, data=[-2.0]), n=tensor(1, dtype="int64", data=[1]))
    text = repro(examiner, case, spec("burn"), as_issue=False)[1]
    assert "where PyTorch gives" in run_program(text, spec("burn"))[1]


def test_a_test_for_wrong_values_fails_now_and_passes_after_a_fix(examiner):
    text = printed(examiner, ANY)
    assert "it fails with AssertionError" in note_of(text)
    status, said = run_program(text, spec("coreml"))
    assert status == 1 and "Not equal to tolerance" in said
    assert run_program(FIXED_ANY + text, spec("coreml"))[0] == 0
    for_pytest = text.partition("if __name__")[0]
    assert "1 failed" in run_program(for_pytest, spec("coreml"))[1]


def test_a_test_carries_the_ops_that_a_fix_would_bring_back(examiner):
    operands = {name: constant(4, data=[0.5, 1.0, 1.5, 2.0]) for name in "gbmv"}
    steps = "t = conv_transpose1d(x, w, groups=2); u = batch_norm(t, g, b, m, v, False, 0.1, 1e-05, False)"
    text = printed(examiner, program(steps, x=tensor(1, 4, 2), w=constant(4, 2, 2), **operands))
    assert "passes with fuse_conv_batchnorm left out" in note_of(text)
    assert "def conv_transpose(" in text and "def batch_norm(" in text and "def max_pool(" not in text


def test_a_small_error_gets_a_tolerance_that_shows_it(examiner):
    text = printed(examiner, program("t = reciprocal(x)", x=tensor(1, data=[2.0])))
    assert "it fails" in note_of(text) and "rtol=1e-6" in text


def test_a_test_that_cannot_see_the_fault_says_so_and_skips(examiner):
    """`resample` has no value inference, and the test carries none."""
    case = program("t = any(x); u = mul.Tensor(y, t); v = grid_sampler(u, g, 0, 0, False)")
    case = replace(
        case, tensors={"x": ANY.tensors["x"], "y": tensor(1, 1, 2, 2), "g": tensor(1, 1, 1, 2, data=[0, 0.5])}
    )
    text = printed(examiner, case)
    assert "No test could be made" in note_of(text)
    assert run_program(text, spec("coreml"))[0] == 125


def test_a_fault_in_a_later_call_is_tested_in_that_call(examiner):
    x = tensor(2, data=[2.0, 0.0], flexible={"0": {"min": 1, "max": 5}})
    case = replace(ANY, tensors={"x": x}, calls=[{"x": Array(dtype="float32", shape=[3], data=[0, 0.25, 0])}])
    text = printed(examiner, case)
    assert "it fails" in note_of(text) and "ct.RangeDim(1, 5" in text and "predict(mlmodel, call_2)" in text


STATE = {"x": tensor(2, data=[0.25, 0.0]), "s": tensor(2, data=[1.0, 2.0], role="state")}
LISTED = {"x": tensor(2, data=[0.25, 0.0], flexible={"0": [2, 4]})}


@pytest.mark.parametrize(
    ("case", "backend", "shows"),
    [
        (
            replace(program("t = any(x); u = add_.Tensor(s, t)", **STATE), calls=[{}]),
            "coreml:target=iOS18",
            "ct.StateType",
        ),
        (program("t = any(x)", **LISTED), "coreml", "ct.EnumeratedShapes([(2,), (4,)]"),
        (read_case(EXAMPLE), "coreml:format=neuralnetwork", 'convert_to="neuralnetwork"'),
        (
            replace(program("t = mul.Tensor(x, x)", x=tensor(1, data=[300.0])), origin=USER_MODEL),
            "coreml:precision=fp16",
            "FLOAT16",
        ),
    ],
    ids=["state", "listed shapes", "neuralnetwork", "overflow"],
)
def test_a_test_converts_as_the_case_did(examiner, case, backend, shows):
    text = printed(examiner, case, backend)
    assert "it fails with AssertionError" in note_of(text) and shows in text


def test_the_passes_that_a_case_leaves_out_stay_out(examiner):
    text = printed(examiner, read_case(EXAMPLE), "coreml:skip=fuse_elementwise_to_batchnorm")
    assert "it passes" in note_of(text) and '{"common::fuse_elementwise_to_batchnorm"}' in text


def test_a_failure_in_a_pass_is_located_without_our_frames(examiner):
    case = program("t = conv2d(x, w); u = add.Tensor(t, b)", x=tensor(2, 1, 1, 2), w=constant(1, 1, 1, 1))
    case.tensors["b"] = constant(2, 1, 1)
    report = repro(examiner, case, spec("coreml"), as_issue=True)[1]
    assert report.startswith("# coreml 9.0: `fuse_conv_bias` fails on `conv2d` followed by `add`: ValueError")
    assert "= add(" in report.partition("## The program before `fuse_conv_bias`")[2]
    assert re.search(r"`coremltools/converters/mil/[\w/]+\.py:\d+, in \w+", report) and "fuzz" not in report


def test_a_cause_gives_one_report_with_what_maintainers_ask_for(tmp_path):
    example, results, corpus = read_case(EXAMPLE), Results(tmp_path / "results"), Corpus(tmp_path / "corpus")
    other = read_case(min(ROOT.glob("corpus/coreml-error-fuse_elementwise_to_batchnorm-*.json")))
    for case in (example, other):
        results.describe(corpus.add(case))
    results.update()
    triage = Triage(results)
    if len({row["family"] for row in triage.rows.values()}) > 1:
        triage.join(list(triage.rows))
    triage.decide(list(triage.rows), {"link": "https://example.org/1"})
    report = fuzz("repro", triage.rows[example.finding.signature]["family"], "--issue", cwd=tmp_path, status=0).stdout
    assert report.startswith("# coreml 9.0: `fuse_elementwise_to_batchnorm` gives the wrong shape for `mul`")
    for part in ("## Expected", "## Actual", "```python", "of coremltools 9.0", "evaluator", "x = f32[1,1,1,1] 4"):
        assert part in report
    assert "= batch_norm(" in report.partition("## The program after it")[2].partition("## ")[0]
    assert "pipeline.remove_passes" in report.partition("## Workaround")[2]
    assert "ValueError" in report.partition("## Other symptoms")[2] and "https://example.org/1" in report
    assert "torch.ops" not in report and "fuzz" not in report
    assert "no finding or cause" in fuzz("repro", "nothing", cwd=tmp_path, status=2).stderr


@only_with_all
def test_the_test_for_coremltools_suite_runs_there_and_fails_as_the_case_does(examiner, tmp_path):
    _, report = repro(examiner, read_case(CASES / "known/max-pool-unbatched.json"), spec("coreml"), as_issue=True)
    text = report.partition("## A test for your suite")[2].split("```")[1].removeprefix("python")
    assert "Add the method to TestMaxPool, in coremltools/" in text and len(text.splitlines()) < 35
    imports = "from coremltools.converters.mil.frontend.torch.test.test_torch_ops import *"
    (tmp_path / "test_mine.py").write_text(f"{imports}\n{text}")
    command = [sys.executable, "-m", "pytest", "-q", "test_mine.py::TestMaxPool"]
    said = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed" in said and "ValueError" in said and "pool.py" in said


def test_a_broken_results_folder_does_not_stop_the_report_of_a_file(tmp_path):
    (tmp_path / "findings.csv").write_text("no,header\n")
    case = CASES / "other/libtorch-max-of-equals.json"
    done = fuzz("repro", case, "--issue", "--results", tmp_path, status=0)
    assert "wrong gradient" in done.stdout and "other symptoms are left out" in done.stderr
