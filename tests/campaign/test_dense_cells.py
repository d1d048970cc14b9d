"""Unary ops on every 16-bit value: what is tried, what is found, and what is measured."""

import math
from dataclasses import replace

import pytest
import torch
from support import needs_backend, program, slow, spec, tensor

from fuzz.backends.messages import Observation
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.measuring import measurements_of
from fuzz.eager.arrays import from_torch, to_torch
from fuzz.eager.run import run_case
from fuzz.eager.unary import is_unary
from fuzz.findings.knowledge import Knowledge
from fuzz.oracle.judge import judge_call
from fuzz.reducer.edits import with_tensors, with_values
from fuzz.runner.dense import probe_dense
from fuzz.sources.generator.table import OPS
from fuzz.sources.sweep.dense import dense_case, dense_cells
from fuzz.sources.sweep.targets import targets

pytestmark = pytest.mark.usefixtures("fake_backend")
EXP = "aten.exp.default"


def inputs_of(case):
    return to_torch(case.tensors["x"]).flatten()


def probed(examiner, backend, op=EXP, dtype="float16"):
    return probe_dense(examiner, dense_case(op, dtype), spec(backend), Knowledge())


def test_unary_ops_are_told_by_what_they_compute():
    unary = {op.split(".")[1] for op in OPS if is_unary(op)}
    assert {"exp", "gelu", "relu6", "log_sigmoid", "hardswish", "isinf", "nan_to_num", "rrelu"} <= unary
    assert unary.isdisjoint({"add", "clone", "flatten", "zeros_like", "empty_like", "tril", "sum", "abs_", "clamp"})


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_every_16_bit_value_is_tried(dtype):
    assert len(inputs_of(dense_case(EXP, dtype)).view(torch.int16).unique()) == 2**16


def test_the_float32_sample_has_every_binade_and_the_edges():
    values, limits = inputs_of(dense_case(EXP, "float32")), torch.finfo(torch.float32)
    assert torch.bincount((values.view(torch.int32) >> 23) & 511).min() >= 128
    assert {limits.min, limits.max, limits.tiny, 0, 2.5, 0.5 - 2**-25, -math.inf} <= set(values.tolist())


def test_an_op_has_a_cell_for_each_mode_and_dtype():
    target = targets(spec("control:precision=fp32"))[0]
    cells = {
        (cell.dtype, cell.case.steps[0].kwargs.get("approximate")) for cell in dense_cells("aten.gelu.default", target)
    }
    assert cells == {(dtype, mode) for dtype in ("float32", "float16", "bfloat16") for mode in (None, "tanh")}
    assert dense_cells("aten.add.Tensor", target) == []


@needs_backend("coreml")
def test_a_dtype_runs_under_options_that_take_it():
    cells = dense_cells(EXP, targets(Spec("coreml"))[0])
    assert [cell.dtype for cell in cells] == ["float32", "float16"]
    assert all(cell.dtype in resolve(cell.spec).profile().sweep_dtypes for cell in cells)


@pytest.mark.parametrize(
    "backend",
    [
        pytest.param("ttnn:mode=mock", marks=needs_backend("ttnn")),
        pytest.param("coreml:compress=quantise-int4", marks=needs_backend("coreml")),
    ],
)
def test_there_is_no_cell_where_the_op_itself_is_not_computed(backend):
    assert dense_cells(EXP, targets(Spec.parse(backend))[0]) == []


def test_no_wrong_element_hides_behind_nan_an_infinity_or_a_pole():
    for op in filter(is_unary, OPS):
        case = dense_case(op, "float16")
        values = torch.cat([inputs_of(case)[::509], torch.tensor([math.inf, -math.inf, 0, 1, 1.25, 0.75]).half()])
        case = with_tensors(case, {"x": with_values(case.tensors["x"], values)})
        eager = run_case(case)
        result = eager.outputs[0].clone()
        index = -1 if result[-1].isfinite() else -2
        result[index] = ~result[index] if result.dtype == torch.bool else result[index] + 0.25
        verdict = judge_call(case, eager, Observation([from_torch(result)]), resolve(spec("fake")))
        assert verdict.outcome == "value", op


def test_a_fault_in_a_narrow_range_becomes_a_finding_of_one_element(examiner):
    result, (measured,) = probed(examiner, "fake:wrong=exp,between=0.70..0.71")
    found = investigate(examiner, result.hit.case, result.hit.spec)
    assert found.case.finding.signature.startswith("fake-value-exp") and not result.other_hits
    assert all(0.7 <= value <= 0.71 for case in (result.hit.case, found.case) for value in inputs_of(case))
    assert measured.errors.wrong == 21 and measured.errors.right_to == pytest.approx(0.6997, abs=1e-4)


@pytest.mark.parametrize(
    ("backend", "outcome", "value"), [("raises=exp", "error", 0.5), ("raises=exp,at=3", "error", 3)]
)
def test_an_error_is_cut_to_an_element_that_raises_it(examiner, backend, outcome, value):
    result, measured = probed(examiner, f"fake:{backend}")
    assert (result.outcome, inputs_of(result.hit.case).tolist(), measured) == (outcome, [value], [])


def test_nan_for_a_huge_input_is_a_finding_though_a_finite_error_there_has_no_bound(examiner):
    result, _ = probed(examiner, "fake:wrong=sigmoid,between=-1e32..-1e28,adds=nan", "aten.sigmoid.default", "float32")
    (value,) = inputs_of(investigate(examiner, result.hit.case, result.hit.spec).case)
    assert -1e32 <= value <= -1e28


def test_an_overflow_that_eager_has_too_on_the_rounded_input_is_no_finding(examiner):
    case = program("t = sinc(x)", x=tensor(1, data=[-1.0812648e38]))
    assert examiner.examine(case, spec("control:precision=bf16")).unjudged


def test_positive_and_negative_inputs_are_reported_apart(examiner):
    result, _ = probed(examiner, "fake:wrong=abs,between=-2..2", "aten.abs.default")
    assert [inputs_of(hit.case).sign().tolist() for hit in (result.hit, *result.other_hits)] == [[1], [-1]]


@pytest.mark.parametrize("op", ["reciprocal", "mish", slow("logit"), slow("lgamma")])
def test_the_control_has_no_finding_and_no_row(examiner, op):
    result, measured = probed(examiner, "control:precision=fp32", f"aten.{op}.default")
    assert (result.hit, result.unstable, result.values_checked, measured) == (None, None, True, [])


@pytest.mark.parametrize(
    ("backend", "changes", "rows"),
    [
        ("libtorch", {}, ["libtorch"]),
        ("libtorch", {"delegated": [], "fallback": "other kernels"}, []),
        ("libtorch", {"delegated": [0], "removed": [0]}, []),
        ("libtorch", {"gap": "its values"}, []),
        ("libtorch", {"outputs": [from_torch(torch.zeros(256, 256, dtype=torch.bfloat16))]}, []),
        pytest.param("coreml", {}, [], marks=needs_backend("coreml")),
    ],
)
def test_only_values_that_the_backend_computed_in_that_dtype_are_measured(backend, changes, rows):
    case = dense_case(EXP, "float16")
    eager = run_case(case)
    seen = replace(Observation([from_torch(eager.outputs[0])]), **changes)
    assert [row.backend for row in measurements_of(case, eager, seen, resolve(spec(backend)))] == rows


@needs_backend("executorch@1.4.1")
def test_xnnpack_overflows_early_in_exp(examiner):
    result, (measured,) = probed(examiner, "executorch@1.4.1:delegate=xnnpack")
    assert result.outcome == "value" and result.hit.case.tensors["x"].size == 1
    assert (measured.backend, measured.kernels) == ("executorch:delegate=xnnpack", ("XnnpackBackend (delegate)",))
    assert measured.errors.wrong and measured.errors.right_from < 0 < measured.errors.right_to
