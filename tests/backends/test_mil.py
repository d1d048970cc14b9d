import math
import shutil
import tracemalloc

import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb
from coremltools.converters.mil.mil import types
from coremltools.optimize._utils import pack_elements_into_bits
from torch import nn

from fuzz.backends.coreml import mil
from fuzz.backends.coreml.mil.precision import is_finite, rounded
from fuzz.backends.coreml.mil.storage import unpacked

HALF = np.dtype(np.float16)


def program_of(*specs):
    return mb.program(input_specs=list(specs), opset_version=ct.target.iOS18)


def half(*shape):
    return mb.TensorSpec(shape, dtype=types.fp16)


def serialised(program):
    options = {"minimum_deployment_target": ct.target.iOS18, "compute_precision": ct.precision.FLOAT32}
    return mil.load(ct.convert(program, skip_model_load=True, **options))


def traced(module, x, **options):
    options = {"inputs": [ct.TensorType("x", x.shape)], "skip_model_load": True} | options
    return ct.convert(torch.jit.trace(module.eval(), x), **options)


def overflows(program, **inputs):
    seen = []
    mil.evaluate(program, inputs, on_overflow=seen.append)
    return seen


either_form = pytest.mark.parametrize("form", [lambda program: program, serialised], ids=["pymil", "serialised"])


@either_form
def test_a_state_starts_at_zero_and_keeps_a_write_that_no_output_reads(form):
    @program_of(mb.StateTensorSpec((2,), dtype=types.fp16), half(2))
    def program(total, x):
        before = mb.read_state(input=total)
        mb.coreml_update_state(state=total, value=mb.add(x=before, y=x))
        return mb.mul(x=before, y=np.float16(2))

    program, states = form(program), {}
    assert (mil.input_names(program), mil.state_names(program)) == (["x"], ["total"])
    outputs = [mil.evaluate(program, {"x": np.array([1.0, 2.0])}, states)[0].tolist() for _ in range(3)]
    assert outputs == [[0, 0], [2, 4], [4, 8]]
    assert states["total"].tolist() == [3, 6] and states["total"].dtype == HALF


@either_form
def test_a_loop_collects_its_results_in_a_list(form):
    @program_of(mb.TensorSpec((2,)), mb.TensorSpec((1,), dtype=types.int32))
    def program(x, count):
        def body(index, power, powers):
            return mb.add(x=index, y=1), mb.mul(x=power, y=x), mb.list_write(ls=powers, index=index, value=power)

        start = (mb.const(val=0), x, mb.make_list(init_length=1, elem_shape=(2,)))
        end, _, powers = mb.while_loop(
            _cond=lambda index, *_: mb.less(x=index, y=mb.squeeze(x=count)), _body=body, loop_vars=start
        )
        return mb.list_gather(ls=powers, indices=mb.range_1d(start=0, end=end, step=1))

    (powers,) = mil.evaluate(form(program), {"x": np.array([2.0, 3.0]), "count": np.array([3])})
    assert powers.tolist() == [[2, 3], [4, 9], [8, 27]]


def test_a_scripted_loop_with_a_branch():
    class Steps(nn.Module):
        def forward(self, x):
            for _ in range(3):
                x = x - 1.5 if bool(x.sum() > 0) else x * -2.0
            return x

    options = {"inputs": [ct.TensorType("x", (2,))], "compute_precision": ct.precision.FLOAT32}
    program = mil.load(ct.convert(torch.jit.script(Steps().eval()), skip_model_load=True, **options))
    for x in torch.tensor([[1.0, 1.0], [9.0, 2.0]]):
        assert mil.evaluate(program, {"x": x.numpy()})[0].tolist() == Steps()(x).tolist()


@pytest.mark.parametrize("size", [2, 5000])
def test_overflow_names_the_op_that_left_the_range_and_wide_shows_that_range_was_the_cause(size):
    @program_of(half(size))
    def program(x):
        return mb.mul(x=mb.mul(x=x, y=x, name="square"), y=np.float16(2**-10))

    x = np.full(size, 500.0)
    assert overflows(program, x=x) == [mil.OverflowEvent("mul", "square", 250_000)]
    assert overflows(program, x=x / 2) == []
    assert overflows(program, x=x * 1000) == [mil.OverflowEvent("input", "x", 500_000)]
    assert np.isinf(mil.evaluate(program, {"x": x})[0]).all()
    assert set(mil.evaluate(program, {"x": x}, wide=True)[0]) == {np.float16(250_000 / 1024)}


def test_overflow_of_a_cast_and_of_a_constant():
    @program_of(mb.TensorSpec((2,)))
    def program(x):
        mask = mb.const(val=np.array([-np.inf, 0], HALF), name="mask")
        return mb.mul(x=mb.cast(x=x, dtype="fp16", name="narrow"), y=mask)

    seen = overflows(program, x=np.array([0, -1e6]))
    assert set(seen) == {mil.OverflowEvent("const", "mask", math.inf), mil.OverflowEvent("cast", "narrow", 1e6)}
    assert mil.evaluate(program, {"x": np.array([0, -1e6])}, wide=True)[0].tolist() == [0, 0]


def test_every_rounding_to_fp16_is_numpys():
    every = np.arange(0x7C00, dtype=np.uint16).view(HALF).astype(np.float32)
    halfway = (every[1:] + every[:-1]) / 2
    values = np.concatenate([every, halfway, np.nextafter(halfway, np.float32(0)), -halfway])
    np.testing.assert_array_equal(rounded(values, HALF), values.astype(HALF))
    normal = values[np.abs(values) >= np.finfo(HALF).tiny]
    np.testing.assert_array_equal(rounded(normal * 2.0**40, HALF, wide=True), rounded(normal, HALF) * 2.0**40)
    assert is_finite(rounded(np.array(np.finfo(np.float32).min), HALF, wide=True))
    assert is_finite(values.astype(HALF))
    assert not any(is_finite(np.append(values, bad).astype(HALF)) for bad in (np.inf, -np.inf, np.nan))


@pytest.mark.parametrize(("bits", "signed"), [(1, 0), (2, 0), (3, 0), (4, 0), (4, 1), (6, 0), (8, 0)])
def test_integers_of_less_than_a_byte(bits, signed):
    values = np.random.default_rng(0).integers(2**bits, size=101) - signed * 2 ** (bits - 1)
    packed = pack_elements_into_bits(values.astype(np.int8 if signed else np.uint8), bits)
    assert unpacked(packed, bits, 101, signed).tolist() == values.tolist()


def test_a_finished_package_with_dynamic_shapes_outlives_its_folder(tmp_path):
    net = nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(2), nn.GELU(), nn.AvgPool2d(3, 1, 1))
    side, package = ct.RangeDim(8, 64, default=16), str(tmp_path / "net.mlpackage")
    traced(net, torch.rand(1, 3, 16, 16), inputs=[ct.TensorType("x", (1, 3, side, side))]).save(package)
    program = mil.load(ct.models.MLModel(package, skip_model_load=True))
    shutil.rmtree(package)
    for x in (torch.rand(1, 3, 9, 9), torch.rand(1, 3, 64, 64)):
        np.testing.assert_allclose(mil.evaluate(program, {"x": x.numpy()})[0], net(x).detach(), atol=3e-3)


def test_a_weight_file_that_is_cut_short_is_named():
    model = traced(nn.Linear(32, 32), torch.rand(1, 32))
    with open(f"{model.weights_dir}/weight.bin", "r+b") as file:
        file.truncate(200)
    with pytest.raises(mil.InvalidProgram, match=r"weight\.bin is damaged"):
        mil.load(model)


def test_a_classifier_gives_its_probabilities():
    net, x = nn.Sequential(nn.Linear(4, 3), nn.Softmax(1)), torch.rand(1, 4)
    program = mil.load(traced(net, x, classifier_config=ct.ClassifierConfig(["a", "b", "c"])))
    (probabilities,) = mil.evaluate(program, {"x": x.numpy()})
    np.testing.assert_allclose(probabilities, net(x).detach(), atol=2e-3)


def test_values_and_decoded_weights_are_dropped_after_their_last_use():
    shape, layers = (256, 256), 30

    @program_of(mb.TensorSpec(shape))
    def program(x):
        scale = np.ones((1, 1), np.float32)
        weights = [mb.constexpr_blockwise_shift_scale(data=np.ones(shape, np.int8), scale=scale) for _ in range(layers)]
        for weight in weights:
            x = mb.add(x=x, y=weight)
        return x

    x = np.zeros(shape, np.float32)
    tracemalloc.start()
    (result,) = mil.evaluate(program, {"x": x})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert np.all(result == layers) and peak < 6 * x.nbytes


def test_an_average_in_ceil_mode_counts_the_overhang_as_apples_runtime_does():
    x = torch.arange(49.0).reshape(1, 1, 7, 7)
    program = mil.load(traced(nn.AvgPool2d(2, stride=3, ceil_mode=True), x))
    reported = [[4, 7, 4.75], [25, 28, 15.25], [21.25, 22.75, 12]]  # in apple/coremltools pull request 2844
    assert mil.evaluate(program, {"x": x.numpy()})[0][0, 0].tolist() == reported


@pytest.mark.parametrize(
    ("build", "doubtful", "reason"),
    [
        (lambda x: mb.band_part(x=x, lower=0, upper=-1), [[2, 2], [np.inf, 2]], "outside the band"),
        (lambda x: mb.pow(x=2.0, y=x), [[2, 2], [3, 2]], "a base of 2"),
    ],
)
def test_no_value_where_the_runtime_is_reported_to_depart_from_the_docs(build, doubtful, reason):
    program = serialised(program_of(mb.TensorSpec((2, 2)))(build))
    assert np.isfinite(mil.evaluate(program, {"x": np.full((2, 2), 2.0)})).all()
    with pytest.raises(mil.NotCovered, match=reason):
        mil.evaluate(program, {"x": np.array(doubtful)})


@pytest.mark.parametrize("target", [ct.target.iOS15, ct.target.iOS17])
@pytest.mark.parametrize(("per_class", "kept"), [(False, [1, 2, -1, -1]), (True, [1, 0, 2, -1])])
def test_a_box_is_suppressed_by_a_better_one_that_overlaps_it(target, per_class, kept):
    boxes = np.array([[[5, 5, 4, 4], [5, 6, 4, 4], [20, 20, 2, 2], [20, 20, 2, 3]]], np.float32)
    scores = np.array([[[0.7, 0], [0, 0.9], [0.5, 0], [0.4, 0.1]]], np.float32)
    options = {"iou_threshold": 0.5, "max_boxes": 4, "per_class_suppression": per_class}
    if target == ct.target.iOS17:
        boxes, scores = boxes.swapaxes(1, 2), scores.swapaxes(1, 2)
    else:
        options["score_threshold"] = 0.0

    @mb.program(input_specs=[mb.TensorSpec(boxes.shape), mb.TensorSpec(scores.shape)], opset_version=target)
    def program(boxes, scores):
        return mb.non_maximum_suppression(boxes=boxes, scores=scores, **options)

    outputs = mil.evaluate(program, {"boxes": boxes, "scores": scores})
    assert [output.shape for output in outputs] == [declared.shape for declared in program.functions["main"].outputs]
    assert outputs[2].tolist() == [kept]
