"""A quantised result is judged in steps of its scale. The backend's answers are made here, by hand."""

from dataclasses import replace

import pytest
import torch
from support import constant, program, spec, tensor

from fuzz.backends.messages import Observation
from fuzz.backends.registry import resolve
from fuzz.case.model import USER_MODEL, Case, Step, Tensor
from fuzz.eager.arrays import from_torch
from fuzz.eager.run import run_case
from fuzz.oracle.judge import judge_call

BOTH_POLICIES = pytest.mark.parametrize("origin", [None, USER_MODEL])
X = torch.randn(512, generator=torch.Generator().manual_seed(0))


def judged(origin, codes, scale=0.05, x=X):
    """The verdict on a backend that gives these codes for `x * 1.5`."""
    case = program("t = mul.Tensor(x, 1.5)", x=Tensor(role="input", **vars(from_torch(x))))
    scheme = [scale, 0, -128, 127, "torch.int8"]
    steps = [
        Step("q", "quantized_decomposed.quantize_per_tensor.default", ["%t", *scheme]),
        Step("y", "quantized_decomposed.dequantize_per_tensor.default", ["%q", *scheme]),
    ]
    case = replace(case, steps=[*case.steps, *steps], outputs=["y"], origin=origin)
    seen = Observation([from_torch(codes * scale)])
    return judge_call(case, run_case(case), seen, resolve(spec("control:precision=fp32")))


@BOTH_POLICIES
def test_ties_may_round_the_other_way(origin):
    codes = (X * 30 + 0.02).round()
    assert not codes.equal((X * 30).round())
    assert judged(origin, codes).outcome == "agree"


@BOTH_POLICIES
@pytest.mark.parametrize(
    "codes",
    [
        pytest.param((X * 30).round() + 1, id="zero point"),
        pytest.param((X * 30).floor(), id="truncated"),
        pytest.param((X * 30.3).round(), id="scale"),
        pytest.param((X * 30).round().index_add(0, torch.tensor([7]), torch.tensor([3.0])), id="one element"),
    ],
)
def test_any_other_difference_is_wrong_even_if_it_is_one_step(origin, codes):
    assert judged(origin, codes).outcome == "value"


@pytest.mark.parametrize(("bias", "outcome"), [(0.01, "agree"), (0.014, "agree"), (0.03, "value")])
def test_a_bias_may_be_rounded_to_the_product_of_the_scales(bias, outcome):
    def dequantised(name, source, scale):
        arguments = [source, scale, 0, -128, 127, "torch.int8"]
        return Step(name, "quantized_decomposed.dequantize_per_tensor.default", arguments)

    codes = tensor(1, 1, dtype="int8", data=[0])
    steps = [
        dequantised("a", "%x", 0.1),
        dequantised("w", "%x", 0.1),
        Step("t", "aten.linear.default", ["%a", "%w", "%b"]),
        Step("q", "quantized_decomposed.quantize_per_tensor.default", ["%t", 0.0005, 0, -128, 127, "torch.int8"]),
        dequantised("y", "%q", 0.0005),
    ]
    case = Case({"x": codes, "b": constant(1, data=[0.014])}, steps, ["y"])
    seen = Observation([from_torch(torch.tensor([[bias]]))])
    assert judge_call(case, run_case(case), seen, resolve(spec("control:precision=fp32"))).outcome == outcome


def test_uninitialised_memory_beside_a_quantised_value_is_no_drift():
    case = program("e = empty_like(x)", ["q", "e"], x=tensor(2))
    quantise = Step("q", "quantized_decomposed.quantize_per_tensor.default", ["%x", 0.1, 0, -128, 127, "torch.int8"])
    case = replace(case, steps=[*case.steps, quantise])
    eager = run_case(case)
    seen = Observation([from_torch(eager.outputs[0]), from_torch(torch.full([2], -1e15))])
    assert not judge_call(case, eager, seen, resolve(spec("control:precision=fp32"))).is_finding()


def test_a_tie_is_no_noise_even_in_an_output_of_few_steps():
    verdict = judged(USER_MODEL, torch.tensor([1.0, 1, 2]), scale=0.3, x=torch.tensor([0.098, 0.2, 0.4]))
    assert verdict.accuracy[0].snr < 20 and verdict.passes
