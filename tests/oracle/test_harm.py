"""When differences that rounding explains are still a finding. The backend's answers are made here, by hand."""

from dataclasses import replace

import pytest
import torch
from support import program, spec

from fuzz.backends.messages import Observation
from fuzz.backends.registry import resolve
from fuzz.case.model import USER_MODEL, Tensor
from fuzz.eager.arrays import from_torch
from fuzz.eager.run import run_case
from fuzz.oracle.judge import judge_call
from fuzz.oracle.masks import masked_elements
from fuzz.oracle.verdict import Harm

SHIFTED = "a = add.Tensor(x, 125); t = sub.Tensor(a, 125)"


def given(values):
    return Tensor(role="input", **vars(from_torch(values)))


def uniform(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0))


def judged(text, x, answer, min_snr=None, origin=USER_MODEL, precision="fp16"):
    case = replace(program(text, x=given(x)), origin=origin)
    backend = resolve(spec(f"control:precision={precision}"))
    eager = run_case(case)
    seen = Observation([from_torch(answer.to(eager.outputs[0].dtype))])
    return judge_call(case, eager, seen, backend, min_snr=min_snr)


def shifted(x):
    return (x + 125).half().float() - 125


@pytest.mark.parametrize(("min_snr", "harm"), [(None, Harm.NOISE), (13, Harm.NOISE), (10, None), (0, None)])
def test_noise_is_a_finding_below_the_bound(min_snr, harm):
    x = uniform(4096) / 8
    verdict = judged(SHIFTED, x, shifted(x), min_snr)
    assert 11.5 < verdict.accuracy[0].snr < 12.5
    assert (verdict.outcome, verdict.harm) == ("precision", harm)
    assert (verdict.is_finding(), verdict.passes) == (harm is not None, harm is None)


def test_a_strict_bound_fails_a_model_that_otherwise_agrees():
    x = uniform(64)
    assert judged("t = exp(x)", x, x.exp().half()).outcome == "agree"
    assert judged("t = exp(x)", x, x.exp().half(), min_snr=90).harm == Harm.NOISE


def test_noise_in_a_generated_case_is_no_finding():
    x = uniform(64) / 8
    assert not judged(SHIFTED, x, shifted(x), origin=None).is_finding()


def test_an_output_of_zeros_is_held_to_its_bound_alone():
    text, x = "a = mul.Tensor(x, 3); b = mul.Tensor(x, 3); t = sub.Tensor(a, b)", uniform(64) + 1
    assert judged(text, x, torch.full((64,), 2e-3), min_snr=60).unless_mostly_unjudged().passes
    assert judged(text, x, torch.full((64,), 0.5)).outcome == "value"


def test_an_output_that_is_zero_but_for_eagers_rounding_has_no_signal_to_lose():
    text, x = "m = mean.dim(x, [1], True); d = sub.Tensor(x, m); t = sum.dim_IntList(d, [1])", uniform(8, 16)
    answer = (x.half() - x.half().mean(1, True)).sum(1)
    verdict = judged(text, x, answer)
    assert verdict.accuracy[0].snr < 0 and verdict.passes


def test_a_mask_is_no_signal():
    x = uniform(64) / 8
    text = f"{SHIFTED}; m = gt.Scalar(x, 0.1); u = masked_fill.Scalar(t, m, -1e4)"
    assert judged(text, x, shifted(x).masked_fill(x > 0.1, -1e4)).harm == Harm.NOISE


@pytest.mark.parametrize(
    ("values", "count"),
    [
        ([0.5, -2, -1e4, -1e4], 2),
        ([0.5, -2, -100.3, -98.1], 2),
        ([0.5, -2, 1e9], 1),
        ([0.5, 2, 900], 0),  # a peak
        ([-30, -70, -110, -150], 0),  # a language model's logits
        ([0, 0, 255, 255], 0),
    ],
)
def test_which_elements_are_a_mask(values, count):
    assert masked_elements(torch.tensor(values, dtype=torch.float64)).count_nonzero() == count


@pytest.mark.parametrize(("gap", "harm"), [(0, None), (4e-4, Harm.NOISE)])
def test_either_side_of_a_tie_is_right_unless_only_low_precision_makes_the_tie(gap, harm):
    x = torch.tensor([0.2, 1.1, 1.1 * (1 - gap), 0.4])
    assert judged("i = argmax(x); t = mul.Tensor(i, 0.3)", x, torch.tensor(0.6)).harm == harm


@pytest.mark.parametrize(("peak", "answer", "changed"), [(2131, 2132, True), (2131, 2131, False), (2130, 2130, False)])
def test_a_class_id_must_not_change(peak, answer, changed):
    x = torch.zeros(3000).index_fill(0, torch.tensor(peak), 1)
    verdict = judged("i = argmax(x); t = to.dtype(i, 'torch.float32')", x, torch.tensor(answer))
    assert verdict.is_finding() == changed == ("2131 becomes 2132" in verdict.detail)


def test_an_id_in_a_column_of_an_input_must_not_change():
    x = torch.tensor([[4097, 0.3], [2051, 0.1]])
    assert "4097 becomes 4096" in judged("t = relu(x)", x, x.half()).detail
    assert judged("t = relu(x)", x + 0.25, (x + 0.25).half()).passes


def test_an_integer_that_is_a_measurement_is_no_id():
    x = uniform(256)
    assert not judged("a = mul.Tensor(x, 30000); t = to.dtype(a, 'torch.int32')", x, x.half() * 30000).is_finding()


def test_decisions_on_noise_are_a_finding_and_those_at_near_ties_are_none():
    x = uniform(256, 8) / 8
    assert "not at a near tie" in judged(f"{SHIFTED}; i = argmax(t, 1)", x, shifted(x).argmax(1)).detail
    x = 1 + x / 32
    verdict = judged("i = argmax(x, 1)", x, x.half().argmax(1))
    assert verdict.accuracy[0].snr < 20 and not verdict.is_finding()


def test_a_float_that_happens_to_be_whole_is_no_id():
    x = uniform(256)
    assert judged("a = mul.Tensor(x, 9000); t = round(a)", x, (x.half() * 9000).round()).passes
