"""An element's bound depends only on the values that it is computed from, and one without a bound never passes."""

import math
from dataclasses import replace

import pytest
import torch
from support import CASES, constant, fuzz, program, spec, tensor

from fuzz.backends.messages import Observation, Variant, Weight
from fuzz.backends.registry import resolve
from fuzz.case.document import to_text
from fuzz.case.model import USER_MODEL, Finding, Tensor
from fuzz.case.reading import read_case
from fuzz.diagnose.survey import survey
from fuzz.eager.arrays import from_torch
from fuzz.eager.run import run_case
from fuzz.oracle.judge import judge_call

BOTH_POLICIES = pytest.mark.parametrize("origin", [None, USER_MODEL])


def given(values, role="input", **rest):
    return Tensor(role=role, **vars(from_torch(values)), **rest)


def normal(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(math.prod(shape)))


def outcome(origin, case, seen, precision="fp32"):
    backend = resolve(spec(f"control:precision={precision}"))
    return judge_call(replace(case, origin=origin), run_case(case), seen, backend).outcome


def with_first(case, change):
    """Eager's answer, with the first element changed."""
    values = run_case(case).outputs[0].clone(memory_format=torch.contiguous_format)
    values.view(-1)[0] = change(values.view(-1)[0])
    return Observation([from_torch(values)])


@BOTH_POLICIES
@pytest.mark.parametrize("large", [1e4, -1e30])
@pytest.mark.parametrize(
    "text",
    [
        "t = mul.Tensor(x, 1.5)",
        "a = cat([x, x]); t = gelu(a)",
        "t = softmax.int(x, 1)",
        "t = sum.dim_IntList(x, [1])",
        "a = t(x); t = cumsum(a, 1)",
        "a = view(x, [1, 1, 16]); t = upsample_linear1d(a, [31], False)",
    ],
)
def test_a_large_neighbour_hides_no_wrong_element(origin, text, large):
    case = program(text, x=tensor(4, 4, data=[0.5, 0.25, 1.5, 0.75] + [large] * 12))
    assert outcome(origin, case, with_first(case, lambda value: value * 1.002)) == "value"


@BOTH_POLICIES
def test_a_masked_score_hides_no_fault_in_its_row(origin):
    case = program("t = softmax.int(x, 0)", x=tensor(3, data=[0.5, 0.25, -1e9]))
    assert outcome(origin, case, with_first(case, lambda value: value * 1.002)) == "value"


@BOTH_POLICIES
def test_a_large_column_of_a_product_hides_no_other(origin):
    case = program("t = mm(x, w)", x=tensor(1, 2), w=constant(2, 2, data=[0.5, 1e6, -0.25, 1e5]))
    assert outcome(origin, case, with_first(case, lambda value: value * 1.002)) == "value"


@BOTH_POLICIES
def test_a_million_elements_get_no_shortcut(origin):
    values = torch.full((2**20 + 1,), 1e4)
    values[0] = 0.5
    case = program("t = neg(x)", x=given(values))
    assert outcome(origin, case, with_first(case, lambda value: value * 1.1)) == "value"


def test_a_large_neighbour_hides_no_wrong_gradient():
    case = program("t = sin(x)", x=tensor(2, data=[0.5, 1e30], requires_grad=True))
    eager = run_case(case)
    gradient = eager.gradients["x"] * torch.tensor([1.01, 1])
    assert outcome(None, case, Observation([from_torch(eager.outputs[0])], {"x": from_torch(gradient)})) == "gradient"


@BOTH_POLICIES
def test_a_mask_hides_no_fault_of_compression(origin):
    case = program("t = mul.Tensor(x, 1.5)", x=tensor(4, data=[0.5, -1e4, -1e4, -1e4]))
    right = with_first(case, lambda value: value)
    seen = replace(with_first(case, torch.neg), variants={Variant.PLAIN: right, Variant.DECODED: right})
    assert outcome(origin, case, seen, "fp16") == "value"


@pytest.mark.parametrize(
    ("lacking", "expected"),
    [
        ({}, "agree"),
        ({"gap": "the compressed program could not be evaluated"}, "unchecked"),
        ({"weights": [Weight("w", "palette", (4,), error=0.1, allowed=None, snr=30.0)]}, "unchecked"),
    ],
)
def test_compression_without_a_bound_does_not_agree(lacking, expected):
    case = program("t = mul.Tensor(x, 1.5)", x=tensor(4))
    right = with_first(case, lambda value: value)
    assert outcome(None, case, replace(right, variants={Variant.PLAIN: right}, **lacking)) == expected


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
@pytest.mark.parametrize("last", ["relu(a)", "gelu(a)", "layer_norm(a, [512])", "log_softmax.int(a, 1)"])
def test_elements_that_cancel_are_held_to_their_own_terms(last, dtype):
    case = program(f"a = mm(x, w); t = {last}", x=given(normal(128, 256)), w=given(normal(256, 512) / 16, "constant"))
    narrowed = {name: value.to(dtype) for name, value in run_case(case).values.items() if name in case.tensors}
    seen = Observation([from_torch(run_case(case, narrowed).outputs[0].float())])
    assert outcome(USER_MODEL, case, seen, "fp16" if dtype is torch.float16 else "fp32") == "agree"


@pytest.mark.parametrize(
    ("text", "first", "answer", "expected"),
    [
        ("t = sigmoid(x)", -1e30, math.nan, "value"),
        ("t = softplus(x)", 100.0, math.inf, "value"),
        ("t = sigmoid(x)", -1e30, 0.25, "unchecked"),
        ("t = atan(x)", "inf", math.nan, "unchecked"),
        ("a = mul.Tensor(x, 1e9); t = sin(a)", 0.7, 7.0, "unchecked"),
        ("a = mul.Tensor(x, 10); t = floor(a)", 0.1, 0.0, "precision"),
        ("a = mul.Tensor(x, 10); t = floor(a)", 0.1, 9.0, "unchecked"),
    ],
)
def test_an_element_without_a_bound_is_never_called_rounding(text, first, answer, expected):
    case = program(text, x=tensor(2, data=[first, 0.55]))
    assert outcome(None, case, with_first(case, lambda _: answer)) == expected


@pytest.mark.parametrize(
    ("factors", "expected"),
    [
        ([300, 300, 0], "unchecked"),
        ([3000, 3000, 0], "unchecked"),
        ([300, 300, 0.01], "unchecked"),
        ([30, 30, 0], "value"),
    ],
)
def test_a_product_may_overflow_only_if_its_factors_do_in_some_order(factors, expected):
    case = program("t = prod(x)", x=tensor(3, data=factors))
    assert outcome(None, case, with_first(case, lambda _: math.nan), "fp16") == expected


@pytest.mark.parametrize(("size", "precision", "expected"), [(2e38, "fp32", "unchecked"), (3e4, "fp16", "value")])
def test_a_sum_has_to_guard_against_overflow_only_in_float16(size, precision, expected):
    case = program("t = mm(x, w)", x=tensor(1, 2, data=[size, -size / 2]), w=constant(2, 1, data=[1.25, 1]))
    assert outcome(None, case, with_first(case, lambda _: math.inf), precision) == expected


@pytest.mark.parametrize(("large", "expected"), [(300, "value"), (1e9, "unchecked")])
def test_a_norm_in_float16_has_to_guard_against_overflow_only_if_its_data_fits(large, expected):
    case = program("t = rms_norm(x, [2])", x=tensor(2, data=[2, large]))
    assert outcome(None, case, with_first(case, lambda _: math.nan), "fp16") == expected


def test_attention_has_to_take_the_lowest_number_as_a_mask():
    q, mask = tensor(1, 1, 2, 2), tensor(2, 2, data=[0, -3.4e38, 0, 0])
    case = program("t = scaled_dot_product_attention(q, q, q, mask)", q=q, mask=mask)
    assert outcome(None, case, with_first(case, lambda _: math.nan)) == "value"


def test_a_difference_without_a_bound_does_not_mark_a_finding_fixed(tmp_path):
    finding = Finding("control:fault=element,op=sigmoid", "1.0", "value", signature="control-value-sigmoid")
    case = replace(program("t = sigmoid(x)", x=tensor(2, data=[0.5, -1e30])), finding=finding)
    (tmp_path / "corpus").mkdir()
    (tmp_path / "corpus/control-value-sigmoid.json").write_text(to_text(case))
    fuzz("replay", "corpus", "--record", cwd=tmp_path, status=125)
    assert not any(",fixed," in table.read_text() for table in tmp_path.glob("results/*.csv"))


def test_reduce_keeps_a_wrong_value_that_other_data_does_not_show(examiner, monkeypatch):
    from fuzz.diagnose import investigate

    monkeypatch.setattr(investigate, "fails_on_other_data", lambda *_: False)
    case, faulty = program("t = mul.Tensor(x, x)", x=tensor(2)), spec("control:fault=scale,op=mul")
    attempt = survey(examiner, case, faulty)
    assert attempt.result.outcome == "value" and (attempt.causes or attempt.unexplained)


def test_a_gradient_whose_terms_cancel_raises_no_alarm(examiner):
    case = read_case(CASES / "other/control-bicubic-gradient-cancels.json")
    assert not examiner.examine(case, spec("control:precision=bf16,gradients=yes")).is_finding()


def test_a_slope_along_a_coordinate_may_err_by_the_length_of_its_axis():
    grid = tensor(1, 1, 1, 2, data=[3.0, 0.0], requires_grad=True)  # past the border, where the slope is zero
    case = program("t = grid_sampler_2d(x, grid, 2, 1, False)", x=given(normal(1, 3, 5, 64)), grid=grid)
    eager = run_case(case)

    def with_slope(slope):
        gradient = eager.gradients["grid"] + torch.tensor([slope, 0])
        return outcome(None, case, Observation([from_torch(eager.outputs[0])], {"grid": from_torch(gradient)}))

    assert (with_slope(2e-4), with_slope(0.02)) == ("precision", "gradient")


def test_nan_for_the_sigmoid_of_a_mask_is_a_finding():
    """XNNPACK gives this answer on some processors only."""
    case = read_case(CASES / "other/executorch-sigmoid-of-a-mask.json")
    assert outcome(None, case, with_first(case, lambda value: math.nan)) == "value"


def test_an_integer_that_differs_only_beyond_53_bits_does_not_agree():
    case = program("t = clone(x)", x=tensor(2, data=[2**60 + 1, 3], dtype="int64"))
    assert outcome(None, case, with_first(case, lambda value: value)) == "agree"
    assert outcome(None, case, with_first(case, lambda value: value - 1)) == "unchecked"
