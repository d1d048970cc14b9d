import math

import pytest

from fuzz.backends.spec import Spec
from fuzz.case.document import to_line
from fuzz.case.dtypes import REAL_DTYPES, kind
from fuzz.case.reading import parse_case
from fuzz.eager.operators import named_arguments
from fuzz.eager.run import run_case
from fuzz.sources.generator.record import OPS, Op, call
from fuzz.sources.sweep.cover import cover
from fuzz.sources.sweep.grid import cells_of, grid_ops
from fuzz.sources.sweep.seeds import seeds_of
from fuzz.sources.sweep.targets import targets

CONTROL = Spec.parse("control:precision=fp32")


def cells(op, backend=CONTROL):
    return [cell for cell in cells_of(backend, f"aten.{op}") if cell.aspect != "dense"]


def arguments(op, name):
    return [named_arguments(cell.case.steps[-1]).get(name, "left out") for cell in cells(op)]


def test_cells_are_valid_cases_that_are_the_same_each_time():
    for op in ("add.Tensor", "conv2d.default", "index_put_.default", "arange.default", "fft_rfft.default"):
        first = cells(op)
        seeds_of.cache_clear()
        assert [cell.key for cell in cells(op)] == [cell.key for cell in first]
        assert len({cell.key for cell in first}) == len(first) > 20
        for cell in first:
            assert run_case(parse_case(to_line(cell.case))).outputs
            assert cell.op in (step.op for step in cell.case.steps)


@pytest.mark.parametrize(
    ("op", "kinds"),
    [
        ("add.Tensor", "float int bool"),
        ("softmax.int", "float"),
        ("bitwise_not.default", "int bool"),
        ("zeros.default", "float int bool"),
    ],
)
def test_an_op_meets_every_dtype_that_eager_takes(op, kinds):
    wanted = [dtype for dtype in REAL_DTYPES if kind(dtype) in kinds.split()]
    plain = [cell.dtype for cell in cells(op) if cell.aspect == "dtype"]
    assert (plain[0], sorted(plain)) == (wanted[0], sorted(wanted))


def test_a_new_op_needs_only_its_recipe(monkeypatch):
    name = "aten.heaviside.default"
    monkeypatch.setitem(OPS, name, Op(name, lambda b: call(x := b.operand(), b.partner(x)), 0))
    assert name in grid_ops(CONTROL)
    found = cells("heaviside.default")
    assert {cell.dtype for cell in found} == set(REAL_DTYPES)
    assert {"dtype", "data", "boundary", "constant", "layout"} <= {cell.aspect for cell in found}


def test_arguments_reach_their_boundaries_and_are_left_out():
    assert {0, 1} <= set(arguments("topk.default", "k"))
    assert all(value in arguments("sum.dim_IntList", "dim") for value in (None, [], [0, 1]))
    assert {"left out", -1e9, "inf", 2**24 + 1} <= set(arguments("clamp.default", "max"))
    assert {f"torch.{dtype}" for dtype in REAL_DTYPES} == set(arguments("to.dtype", "dtype"))


def test_shapes_include_those_that_the_recipe_never_draws():
    shapes = [[tensor.shape for tensor in cell.case.tensors.values()] for cell in cells("gather.default")]
    assert {len(x) for x, _ in shapes} == set(range(7))
    assert any(0 in index and 0 not in x for x, index in shapes)
    assert any(cell.case.tensors["x0"].shape[0] == 0 for cell in cells("conv2d.default") if "x0" in cell.case.tensors)


def test_a_layer_meets_dtypes_and_data_with_a_batch_axis_and_also_runs_without():
    found = cells("max_pool2d.default")
    ranks = {(cell.aspect, len(tensor.shape)) for cell in found for tensor in cell.case.tensors.values()}
    assert {rank for aspect, rank in ranks if aspect in ("dtype", "data")} == {4}
    assert ("boundary", 3) in ranks


def test_each_mode_meets_every_pair_of_signs():
    signs = set()
    for cell in cells("div.Tensor_mode"):
        operands = list(cell.case.tensors.values())
        if [tensor.dtype for tensor in operands] == ["int32"] * 2 and operands[0].shape == operands[1].shape:
            mode, pairs = cell.case.steps[0].kwargs["rounding_mode"], zip(*(x.data for x in operands), strict=True)
            signs |= {(mode, a > 0, b > 0) for a, b in pairs if b and a % b}
    assert {(mode, a, b) for mode in ("floor", "trunc") for a in (False, True) for b in (False, True)} <= signs


def test_data_reaches_the_edges_of_each_dtype():
    seen = {dtype: [] for dtype in REAL_DTYPES}
    for cell in cells("maximum.default"):
        for tensor in cell.case.tensors.values():
            seen[tensor.dtype] += tensor.data
    assert {-1e4, -1e9, "-inf", "nan"} <= set(seen["float32"])
    assert any(value == 0 and math.copysign(1, value) < 0 for value in seen["float32"])
    assert {65504, -65504, 10.75} <= set(seen["float16"])
    assert {2**24 + 1, 2**31 - 1, -(2**31)} <= set(seen["int32"])
    assert {-128, 127} <= set(seen["int8"])


def test_a_scatter_never_writes_twice_to_one_element():
    for cell in cells("scatter.src"):
        step = cell.case.steps[0]
        index = run_case(cell.case).values[step.operands[1]]
        if index.dim():
            assert index.sort(step.args[1]).values.diff(dim=step.args[1]).all()


def test_several_values_are_added_into_a_tensor_without_axes():
    operands = [list(cell.case.tensors.values()) for cell in cells("scatter_add.default")]
    assert any(not x.shape and len(set(rest[-1].data)) > 1 for x, *rest in operands)


def test_each_delegate_gets_a_grid_of_its_own_ops():
    def delegates(op, backend="executorch"):
        return {(cell.spec.options["delegate"], cell.dtype) for cell in cells(op, Spec.parse(backend))}

    assert {("xnnpack", "float16"), ("portable", "float16"), ("portable", "int16")} <= delegates("exp.default")
    assert {delegate for delegate, _ in delegates("cumsum.default")} == {"portable"}
    assert not delegates("cumsum.default", "executorch:delegate=xnnpack")
    assert "aten.cumsum.default" not in grid_ops(Spec.parse("executorch:delegate=xnnpack"))


def test_an_op_meets_every_pair_of_options_and_only_inputs_that_they_take():
    found = cells("sum.default", Spec("coreml"))
    settings = [str(setting.spec) for target in targets(Spec("coreml")) for setting in target.settings]
    assert {str(cell.spec) for cell in found} == set(settings)
    assert len(settings) > 4
    for cell in found:
        assert all(tensor.shape and tensor.size for tensor in cell.case.inputs.values())
        assert cell.dtype != "int8" or cell.spec.options["target"] == "iOS26"
        assert cell.dtype != "bfloat16"


def test_a_backend_that_differentiates_is_asked_for_gradients():
    assert any(cell.case.tracked for cell in cells("tanh.default", Spec("libtorch")))
    assert not any(cell.case.tracked for cell in cells("tanh.default"))


def test_no_gradient_is_asked_for_where_eager_has_no_true_one():
    """A sparse gradient cannot be compared, and the backward kernel of `_pdist_forward` crashes on an empty tensor."""
    gather, pdist = (cells(op, Spec("libtorch")) for op in ("gather.default", "_pdist_forward.default"))
    assert {bool(cell.case.tracked) for cell in gather if "sparse_grad" in to_line(cell.case)} == {False}
    assert {all(tensor.size for tensor in cell.case.inputs.values()) for cell in pdist if cell.case.tracked} == {True}


def test_window_arguments_reach_what_only_a_dilation_or_a_short_list_allows():
    calls = [named_arguments(cell.case.steps[-1]) for cell in cells("conv_transpose1d.default")]
    assert any(call.get("output_padding", [0])[0] >= call.get("stride", [1])[0] for call in calls)
    assert [] in arguments("rand.default", "size")
    assert {len(size) for size in arguments("avg_pool2d.default", "kernel_size")} == {1, 2}


def test_cover_keeps_the_first_item_and_then_the_richest():
    assert cover(["a", "b", "bc", "abcd", "e", "de"], set) == ["a", "abcd", "e"]
