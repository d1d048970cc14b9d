"""The oracle on the data of a sweep: no alarm on the control, and no blindness at the edges."""

import pytest
import torch
from support import needs_backend, only_with_all, program, spec, tensor

from fuzz.backends.messages import Observation
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.diagnose.investigate import fails_on_other_data
from fuzz.eager.arrays import from_torch
from fuzz.eager.run import run_case
from fuzz.oracle.judge import judge_call
from fuzz.oracle.verdict import Verdict
from fuzz.sources.sweep.grid import cells_of

BIG = 2**24 + 1


@pytest.mark.parametrize(
    ("text", "dtype", "value", "answer", "backend", "outcome"),
    [
        ("t = add.Tensor(x, 2)", "int32", BIG, BIG + 3, "libtorch", "value"),
        ("t = add.Tensor(x, 2)", "int32", BIG, BIG + 3, "executorch", "value"),
        ("t = add.Tensor(x, 2)", "int32", BIG, BIG + 3, "coreml", "unchecked"),
        ("t = mul.Tensor(x, 2)", "int32", 2**31 - 1, 2**31 - 1, "libtorch", "unchecked"),
        ("t = neg(x)", "int32", -(2**31), 2**31 - 1, "libtorch", "unchecked"),
        ("t = pow.Tensor_Scalar(x, 3)", "int64", 2**30, 2**63 - 1, "libtorch", "unchecked"),
        ("t = pow.Tensor_Scalar(x, 3)", "int64", 2**10, 0, "libtorch", "value"),
        ("t = add.Tensor(x, 100)", "int8", 100, 127, "libtorch", "value"),
        ("t = bitwise_left_shift.Tensor_Scalar(x, 33)", "int32", 1, 2, "libtorch", "unchecked"),
        ("t = bitwise_right_shift.Tensor_Scalar(x, -1)", "int32", 8, 16, "libtorch", "unchecked"),
        ("t = bitwise_left_shift.Tensor_Scalar(x, 3)", "int32", 1, 2, "libtorch", "value"),
        ("t = neg(x)", "float64", 1e300, float("-inf"), "libtorch", "value"),
        ("t = addcmul(x, x, x, value=0.5)", "float32", 2e19, float("inf"), "libtorch", "unchecked"),
        ("t = addcmul(x, x, x, value=0.5)", "float32", 2e9, float("inf"), "libtorch", "value"),
        ("t = lerp.Scalar(x, x, -0.5)", "float32", 3e38, float("inf"), "libtorch", "unchecked"),
        ("t = lerp.Scalar(x, x, -0.5)", "float32", 1e30, float("inf"), "libtorch", "value"),
        ("t = arange.start(2147483653, 2147483654, dtype='torch.int32')", "int32", 0, 7, "libtorch", "unchecked"),
        ("t = mul.Tensor(x, 1099511627776)", "float32", 1, 2**31, "coreml", "unchecked"),
        ("t = mul.Tensor(x, 1099511627776)", "float32", 1, 2**31, "libtorch", "value"),
        ("t = mul.Tensor(x, 1099511627776.0)", "float32", 1, 2**31, "coreml", "value"),
        ("t = slice_copy.Tensor(x, 0, 0, 1099511627776)", "float32", 1, 2, "coreml", "value"),
        ("t = mul.Tensor(100000, x)", "float32", 0, float("nan"), "control:precision=fp16", "unchecked"),
        ("t = linspace(2.5, 3, 1, dtype='torch.int32')", "int32", 0, 3, "libtorch", "unchecked"),
        ("t = linspace(2.5, 3, 1)", "float32", 0, 3, "libtorch", "value"),
    ],
)
def test_a_result_is_judged_where_it_is_defined(text, dtype, value, answer, backend, outcome):
    case = program(text, x=tensor(1, data=[value], dtype=dtype))
    seen = Observation([from_torch(torch.tensor([answer], dtype=getattr(torch, dtype)))])
    assert judge_call(case, run_case(case), seen, resolve(spec(backend))).outcome == outcome


@pytest.mark.parametrize(("low", "high", "is_confirmed"), [(10.4, 11, True), (10.75, 10.75, False)])
def test_a_fault_in_a_narrow_range_is_confirmed_but_a_coincidence_is_not(low, high, is_confirmed):
    class WrongInRange:
        def examine(self, case, spec):
            return Verdict("value" if low <= case.tensors["x"].data[0] <= high else "agree")

    case = program("t = logaddexp(x, x)", x=tensor(1, data=[10.75]))
    assert fails_on_other_data(WrongInRange(), case, spec("control"), Verdict("value")) == is_confirmed


@pytest.mark.parametrize("op", ["lerp.Scalar", "linspace.default", "select_scatter.default", "var.correction"])
def test_the_control_passes_an_ops_grid(examiner, op):
    verdicts = [examiner.examine(cell.case, cell.spec) for cell in cells_of(Spec("control"), f"aten.{op}")]
    assert [verdict.detail for verdict in verdicts if verdict.is_finding()] == []
    assert sum(verdict.passes for verdict in verdicts) > 0.8 * len(verdicts)


def test_nan_for_the_sigmoid_of_a_mask_is_a_finding_in_its_cell():
    """XNNPACK gives that only on some processors, so the answer is made here."""
    cells = cells_of(Spec.parse("executorch:delegate=xnnpack"), "aten.sigmoid.default")
    cell = next(cell for cell in cells if cell.aspect == "data" and -1e30 in cell.case.tensors["x0"].data)
    eager = run_case(cell.case)
    answer = from_torch(eager.outputs[0].masked_fill(eager.values["x0"] == -1e30, torch.nan))
    assert judge_call(cell.case, eager, Observation([answer]), resolve(cell.spec)).outcome == "value"


@only_with_all
@needs_backend("executorch@1.4.1")
@pytest.mark.parametrize(
    ("delegate", "op", "dtype", "value"),
    [
        ("xnnpack", "exp.default", "float16", 10.75),
        ("portable", "remainder.Tensor", "int32", -90),
    ],
)
def test_the_grid_shows_known_faults_at_the_edges(examiner, delegate, op, dtype, value):
    cells = cells_of(Spec.parse(f"executorch@1.4.1:delegate={delegate}"), f"aten.{op}")
    at_edge = (
        cell for cell in cells if (cell.aspect, cell.dtype) == ("data", dtype) and value in cell.case.tensors["x0"].data
    )
    assert any(examiner.examine(cell.case, cell.spec).outcome == "value" for cell in at_edge)
