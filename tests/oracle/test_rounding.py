import contextlib
import math
from dataclasses import replace

import pytest
import torch
from support import program, tensor

from fuzz.case.model import Tensor
from fuzz.case.profile import Profile
from fuzz.eager.arrays import from_torch
from fuzz.eager.run import run_case
from fuzz.oracle import float64_noise, marking
from fuzz.oracle.float64_bounds import Bounds, bounds_of, results_of
from fuzz.oracle.precision import PRECISIONS, coarsest
from fuzz.oracle.rounding import Error
from fuzz.oracle.rounding_table import TABLE, WIDEST, kernel_name, rounding_of
from fuzz.sources.generator import stream
from fuzz.sources.generator.patterns import disturb
from fuzz.sources.generator.table import OPS
from fuzz.sources.protocol import NothingToGenerate

aten = torch.ops.aten
FLOAT32 = PRECISIONS["float32"]


def cases_of_every_op_and_idiom(monkeypatch):
    monkeypatch.setattr(stream, "_ATTEMPTS", 100)  # some ops have no gradient
    for gradients in (0, 1):
        for name in OPS:
            profile = Profile(focus=frozenset({name}), max_steps=3, gradients=gradients, patterns=0)
            with contextlib.suppress(*[NothingToGenerate] * gradients):
                yield from (stream.generate_case(0, index, profile) for index in range(2))
    for number, idiom in enumerate(disturb.PATTERNS):
        profile = Profile(theme=idiom, gradients=0.5, max_steps=16)
        yield from (stream.generate_case(number, index, profile) for index in range(8))


def test_every_kernel_that_is_generated_has_a_record(monkeypatch):
    reached = set()

    def noting(kernel, *rest):
        reached.add(kernel)
        return rounding_of(kernel, *rest)

    monkeypatch.setattr(marking, "rounding_of", noting)
    monkeypatch.setattr(float64_noise, "rounding_of", noting)
    for case in cases_of_every_op_and_idiom(monkeypatch):
        Bounds(case, run_case(case), FLOAT32, 64)._rerun()
    names = {
        kernel_name(kernel) for kernel in reached if not kernel.is_view and torch.Tag.inplace_view not in kernel.tags
    }
    assert {"convolution_backward", "_softmax_backward_data", "native_layer_norm"} < names
    assert names - set(TABLE) == set()


def test_every_record_names_a_kernel():
    for entry in TABLE:
        name, _, overload = entry.partition(".")
        packet = getattr(aten, name, None) or getattr(torch.ops.prims, name)
        assert not overload or overload in packet.overloads()


def test_a_kernel_gets_its_own_record_or_the_widest():
    assert rounding_of(aten.round_.default).error is Error.NONE
    assert rounding_of(aten.round.decimals).error is Error.ABSOLUTE
    assert rounding_of(aten.abs.default, is_complex=True).error is Error.RELATIVE
    assert "i0" not in TABLE and rounding_of(aten.i0.default) is WIDEST


def complex_input(*shape, **rest):
    values = torch.randn(shape, dtype=torch.complex64, generator=torch.Generator().manual_seed(math.prod(shape)))
    return Tensor(role="input", dtype="complex64", shape=list(shape), bytes=from_torch(values).bytes, **rest)


def unexplained(case, change=lambda pairs: pairs, key=0):
    eager = run_case(case)
    return Bounds(case, eager, FLOAT32, 64).unexplained(key, change(results_of(eager)[key].clone()))


@pytest.mark.parametrize(
    "text",
    [
        "t = mul.Tensor(z, z)",
        "t = div.Tensor(x, z)",
        "t = tanh(z)",
        "t = pow.Tensor_Scalar(z, 3)",
        "t = conj(z)",
        "c = mH(z); t = matmul(z, c)",
        "c = conj(z); t = mul.Tensor(c, x)",
        "t = cumprod(z, 1)",
        "t = sum(z)",
        "t = sgn(z)",
        "t = fft_fft2(z)",
        "t = fft_rfft(x)",
        "t = polar(x, x)",
        "c = to.dtype(x, 'torch.complex64'); t = add.Tensor(c, z)",
        "c = clone(z); t = mul_.Tensor(c, z)",
        "u = t(z); c = exp(u); p = view_as_real(c); t = view_as_complex(p)",
    ],
)
def test_an_imaginary_part_is_held_to_its_bound(text):
    case = program(text, z=complex_input(3, 4), x=tensor(3, 4))
    assert not unexplained(case).any()
    wrong = unexplained(case, lambda pairs: pairs + torch.tensor([0, 0.002]) * pairs.abs().max())
    assert wrong[..., 1].all() and not wrong[..., 0].any()


@pytest.mark.parametrize("op", ["abs", "angle", "fft_irfft", "real", "var", "linalg_vector_norm"])
def test_a_real_result_of_complex_operands_is_held_to_its_bound(op):
    case = program(f"t = {op}(z)", z=complex_input(3, 4))
    assert not unexplained(case).any()
    assert unexplained(case, lambda values: values + 0.002).all()


def test_other_right_ways_to_compute_with_complex_numbers_raise_no_alarm():
    signal = tensor(16)
    angles = -2 * math.pi / 16 * (torch.outer(torch.arange(16.0), torch.arange(9.0)))
    by_matrix = torch.stack([torch.tensor(signal.data) @ basis for basis in (angles.cos(), angles.sin())], -1)
    assert by_matrix[-1, 1] != 0  # torch's is exactly zero
    assert not unexplained(program("t = fft_rfft(x)", x=signal), lambda _: by_matrix).any()
    modulus = program("t = abs(z)", z=complex_input(200))
    by_squares = torch.view_as_real(run_case(modulus).values["z"]).square().sum(-1).sqrt()
    assert not unexplained(modulus, lambda _: by_squares).any()


@pytest.mark.parametrize("step", ["round(x)", "amin(x, [1])"])
def test_the_sign_of_a_computed_zero_is_not_judged(step):
    case = program(f"a = {step}; t = signbit(a)", x=tensor(2, 1, data=[-0.0, -3.0]))
    assert unexplained(case, torch.logical_not).flatten().tolist() == [False, True]


def test_a_random_complex_value_is_not_judged():
    case = program("r = randn_like(z); t = conj(r)", z=complex_input(4))
    assert not unexplained(case, lambda pairs: pairs + 1).any()


def test_a_complex_gradient_has_a_bound_and_a_slope_for_each_part():
    case = program("t = abs(z)", z=replace(complex_input(3), requires_grad=True))
    eager = run_case(case)
    assert not unexplained(case, key="z").any()
    assert unexplained(case, lambda pairs: pairs * torch.tensor([1, -1]), key="z")[:, 1].all()
    for index, gradient in enumerate(results_of(eager)["z"].reshape(-1).tolist()):
        assert Bounds(case, eager, FLOAT32, 64).slopes("z", index) == pytest.approx((gradient, gradient), abs=1e-4)


def test_a_complex_dtype_is_as_coarse_as_its_parts():
    assert coarsest(["float64", "complex64"]) == FLOAT32


@pytest.mark.parametrize("op", ["_shape_as_tensor", "rrelu"])
def test_what_a_kernels_fresh_memory_held_does_not_excuse_its_result(op):
    torch.use_deterministic_algorithms(True)  # fills all fresh memory with NaN or the largest integer
    try:
        assert unexplained(program(f"t = {op}(x)", x=tensor(2)), lambda values: values + 1).all()
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_case_that_is_judged_again_keeps_its_reruns():
    case = program("t = exp(x)", x=tensor(2, 3))
    eager = run_case(case)
    bounds = bounds_of(case, eager, FLOAT32, 64)
    assert bounds_of(replace(case), run_case(case), FLOAT32, 64) is bounds
    assert bounds_of(case, eager, PRECISIONS["float16"], 64) is not bounds
    assert bounds_of(program("t = expm1(x)", x=tensor(2, 3)), eager, FLOAT32, 64) is not bounds
    assert bounds_of(case, replace(eager, outputs=[eager.outputs[0] + 1]), FLOAT32, 64) is not bounds
