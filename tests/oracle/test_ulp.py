import math

import pytest
import torch

from fuzz.eager.arrays import to_torch
from fuzz.eager.run import run_case
from fuzz.oracle.references import reference_of
from fuzz.oracle.ulp import errors_of
from fuzz.sources.sweep.dense import dense_case

HALVES = to_torch(dense_case("aten.exp.default", "float16").tensors["x"]).flatten()


def measured(function, spoil=lambda x, result: result):
    """Of a kernel that rounds correctly, but for what `spoil` does."""
    reference = function(HALVES.double())
    return errors_of(HALVES, spoil(HALVES, reference.half()), reference, function(HALVES))


def at(inputs, value):
    return lambda x, result: result.masked_fill(inputs(x), value)


@pytest.mark.parametrize("function", [torch.exp, torch.log, torch.reciprocal, torch.atanh])
def test_a_correctly_rounded_op_is_right_everywhere_even_at_its_poles(function):
    errors = measured(function)
    assert 0.49 < errors.max_ulp <= 0.5 and (errors.right_from, errors.right_to) == (-65504, 65504)
    assert (errors.inputs, errors.wrong, errors.special_wrong) == (2 * (30 * 1024 + 1), 0, ())


@pytest.mark.parametrize(("steps", "wrong"), [(4, 0), (5, 1)])
def test_an_error_is_counted_in_steps_at_the_reference(steps, wrong):
    errors = measured(torch.abs, at(lambda x: x == 3, 3 + steps / 512))
    assert (errors.max_ulp, errors.worst_input, errors.worst_reference, errors.wrong) == (steps, 3, 3, wrong)
    assert errors.right_to == pytest.approx(3 - 1 / 512 if wrong else 65504)


def test_an_early_overflow_is_infinitely_wrong_and_ends_the_range():
    errors = measured(torch.exp, at(lambda x: x >= 10.75, math.inf))
    assert (errors.max_ulp, errors.worst_input, errors.worst_result) == ("inf", 10.75, "inf")
    assert (errors.right_from, errors.right_to) == (-65504, pytest.approx(10.75 - 1 / 128))


def test_a_number_for_nan_or_an_infinity_narrows_the_range_but_has_no_ulp():
    errors = measured(torch.log, at(lambda x: x <= 0, -9))
    assert errors.max_ulp <= 0.5 and errors.wrong == 30 * 1024 + 2
    assert (errors.right_from, errors.right_to) == (pytest.approx(2**-14), 65504)


def test_a_flushed_result_is_right_and_special_inputs_are_named_apart():
    flushed = measured(torch.exp, lambda x, result: result.masked_fill(result < 2**-14, 0))
    assert (flushed.wrong, flushed.special_wrong) == (0, ())
    errors = measured(torch.sqrt, at(lambda x: (x.abs() < 2**-14) | x.isnan(), 0))
    assert (errors.wrong, errors.special_wrong) == (0, ("subnormal", "nan"))
    assert measured(torch.nan_to_num, lambda x, _: x.nan_to_num()).special_wrong == ()


def test_an_op_that_is_never_right_has_no_range():
    errors = measured(torch.sqrt, lambda x, result: result + 1000)
    assert (errors.right_from, errors.right_to) == (None, None)


@pytest.mark.parametrize(
    ("op", "mode", "x", "exact"),
    [("gelu", {}, -10, -7.61985e-23), ("gelu", {"approximate": "tanh"}, -8, -3.10778e-21), ("sinc", {}, 3, 0)],
)
def test_the_reference_is_eagers_but_for_its_cancellation(op, mode, x, exact):
    case = dense_case(f"aten.{op}.default", "float16", **mode)
    eager = run_case(case, {"x": HALVES.double()}).outputs[0]
    assert torch.allclose(reference_of(case, HALVES), eager, 1e-9, 1e-14, equal_nan=True)
    assert reference_of(case, torch.tensor(x)).item() == pytest.approx(exact, rel=1e-4, abs=0)
