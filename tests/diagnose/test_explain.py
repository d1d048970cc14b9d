"""Facts from experiments on the real backends, and what `replay --record` does with them."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from support import ROOT, constant, fuzz, json_lines, needs_backend, program, spec, tensor

from fuzz.backends import code
from fuzz.case.display import program_text
from fuzz.case.reading import read_case
from fuzz.diagnose.explain import explained
from fuzz.diagnose.identify import replayed
from fuzz.diagnose.neighbours import neighbours
from fuzz.eager.run import run_case
from fuzz.findings.facts import Condition, Need, Oddity
from fuzz.store.results import Results

RELEASED = ROOT / "tests/cases/resorted"


def explain(examiner, case, backend="coreml"):
    return explained(examiner, replayed(examiner, case, spec(backend))[1])


def cause_of(examiner, text, **tensors):
    return explain(examiner, program(text, **tensors)).case.finding.family


def test_a_wrong_shape_and_the_error_that_it_leads_to_are_one_cause(examiner):
    text, tensors = "t = linear(x, w); u = add.Tensor(t, b)", {"x": tensor(2), "w": constant(2, 2), "b": constant(1, 2)}
    assert cause_of(examiner, text, **tensors) == "coreml-fuse_linear_bias-broadcast"
    assert cause_of(examiner, f"{text}; v = neg(u)", **tensors) == "coreml-fuse_linear_bias-broadcast"


def test_one_exception_in_one_place_can_have_two_causes(examiner):
    assert cause_of(examiner, "t = sum(x); u = amax(t, [0])", x=tensor(2)) == "coreml-reductionaxes-rank0"
    assert cause_of(examiner, "t = sum(x); u = sum(t, dtype='torch.float32')", x=tensor(2)) == "coreml-mean-dtype"


def test_a_batch_axis_does_not_change_which_axis_an_argument_means():
    case = program("t = sum.dim_IntList(x, [0, -1])", x=tensor(2, 3, 2))
    (batched,) = dict(neighbours(case, run_case(case)))[Need(Condition.RANK)]
    assert program_text(batched) == "t = sum(x: f32[1,2,3,2], [1, -1])"


def test_a_shared_check_does_not_join_its_callers(examiner):
    whole = tensor(2, dtype="int32", data=[1, 2])
    assert cause_of(examiner, "t = relu(x)", x=whole) == "coreml-relu-rejects_dtype"
    assert cause_of(examiner, "t = floor(x)", x=whole) == "coreml-floor-rejects_dtype"


def test_a_silent_fault_is_located_by_the_lines_that_only_it_runs(examiner):
    for op in ("avg_pool1d", "max_pool1d"):
        facts = explain(examiner, program(f"t = {op}(x, [1], [2], ceil_mode=True)", x=tensor(1, 1, 2))).facts
        assert (facts.place.function, facts.needs[0].word) == ("Pooling.type_inference", "ceil_mode")


def test_a_wrong_size_is_blamed_on_its_step_and_a_right_one_is_not(examiner):
    def facts_with(arithmetic, last):
        case = program(f"n = sym_size.int(x, 0); m = neg(n); t = {last}", x=tensor(4, dynamic={"0": 6}))
        steps = [case.steps[0], replace(case.steps[1], op=arithmetic, args=["%n", 2]), case.steps[2]]
        return explain(examiner, replace(case, steps=steps)).facts

    divided = facts_with("operator.floordiv", "arange(m)")
    assert (divided.op, divided.lowering) == ("floordiv", "floor_divide")
    assert facts_with("operator.sub", "full_like(x, m)").lowering == "full_like"


def test_a_silent_fault_names_the_helper_that_its_op_shares(examiner):
    facts = explain(examiner, program("t = var.correction(x)", x=tensor(3))).facts
    assert (facts.lowering, [helper.function for helper in facts.helpers]) == ("var", ["_var"])


def test_a_tiny_error_is_amplified(examiner):
    facts = explain(examiner, program("t = rms_norm(x, [2])", x=tensor(2, data=[0.375, -3.0]))).facts
    assert (facts.worst.data, facts.breaks.data, facts.oddities) == ("small activations", "zeros", ())
    assert facts.worst.relative > 0.5


def test_what_only_a_test_would_do_is_marked(examiner):
    assert Oddity.RAW_SPELLING in explain(examiner, program("t = hardtanh(x)", x=tensor(2))).facts.oddities
    case = program("t = mean.dim(x, [])", x=tensor(2, 2, requires_grad=True))
    assert Oddity.DEBUG_SWITCH in explain(examiner, case, "libtorch").facts.oddities


@pytest.mark.parametrize(
    ("text", "tensors", "outcome"),
    [
        ("t = affine_grid_generator(x, [1, 1, 2, 2], True); u = relu(t)", {"x": tensor(1, 2, 3)}, "unsupported"),
        ("t, i = max_pool2d_with_indices(x, [1, 1]); u = neg(i)", {"x": tensor(1, 1, 2, 2)}, "unsupported"),
        ("t, i = max_pool2d_with_indices(x, [1, 1]); u = neg(i)", {"x": tensor(1, 2, 2)}, "error"),
        ("t = prelu(x, w)", {"x": tensor(2, 2), "w": constant(2)}, "error"),
        ("t = prelu(x, w)", {"x": tensor(1), "w": tensor(1)}, "unsupported"),
    ],
)
def test_core_ml_tells_a_limit_from_a_bug(examiner, text, tensors, outcome):
    assert examiner.examine(program(text, **tensors), spec("coreml")).outcome == outcome


@needs_backend("burn")
def test_burn_tells_a_limit_from_a_bug(examiner):
    assert examiner.examine(program("a, b, c = chunk(x, 4)", x=tensor(6)), spec("burn")).outcome == "error"
    found = explain(examiner, program("t = pow.Tensor_Scalar(x, 0)", x=tensor(1, requires_grad=True)), "burn")
    assert (found.case.finding.outcome, found.case.finding.family) == ("gradient", "burn-pow-gradient")


@pytest.mark.parametrize("tracer", ["_traced", "_monitored"] if hasattr(sys, "monitoring") else ["_traced"])
def test_both_tracers_see_the_branch_that_ran_each_time(tracer):
    def lines(text):
        with getattr(code, tracer)(lambda file: "/json/" in file, seen := {}):
            json.loads(text)
        return {line for where, line in seen if where.co_name == "loads"}

    assert lines("1") == lines("2") != lines(b"1")


def test_recording_resorts_a_released_finding_and_keeps_its_name_and_decision(tmp_path):
    shutil.copytree(RELEASED, tmp_path / "corpus")
    (path,) = (tmp_path / "corpus").iterdir()
    before = read_case(path).finding
    store = Results(tmp_path / "results")
    described = {key: value for key, value in vars(before).items() if value}
    store.observations.add_first(described | {"case": path.name, "program": program_text(read_case(path))})
    store.update()
    fuzz("triage", before.signature, "--status", "confirmed", "--note", "seen", cwd=tmp_path, status=0)
    (row,) = json_lines(fuzz("replay", "corpus", "--record", "--check", "--json", cwd=tmp_path, status=0))
    cause = "coreml-affine_grid_outside_grid_sample"
    assert (row["standing"], row["signature"], row["family"]) == ("known", before.signature, cause)
    (row,) = Results(tmp_path / "results").current().values()
    assert (before.outcome, row["outcome"], row["family"]) == ("error", "unsupported", cause)
    assert (row["signature"], row["status"], row["note"]) == (before.signature, "confirmed", "seen")
    files = {file: file.read_bytes() for file in tmp_path.rglob("*.json")}
    fuzz("replay", "corpus", "--record", "--check", cwd=tmp_path, status=0)
    assert files == {file: file.read_bytes() for file in tmp_path.rglob("*.json")}
