"""Strides, complex numbers and custom ops in a user's own conversion."""

import pytest
from support import only_with_all, source_at, status_of


@pytest.mark.parametrize(
    ("target", "backend"),
    [
        pytest.param("recorded.py:custom_op_with_a_converter", "coreml:frontend=trace", marks=only_with_all),
        pytest.param("recorded.py:lazy_layer", "coreml:frontend=trace", marks=only_with_all),
    ],
)
def test_a_healthy_model_passes(attempt, target, backend):
    found = attempt(target, backend)
    assert status_of(found) == 0 and not found.unchecked


def test_a_complex_scalar_and_the_missing_op_after_it_each_get_a_cause(attempt):
    found = attempt("gates.py:complex_scalar")
    outcomes = {cause.result.culprit: cause.result.outcome for cause in found.causes}
    assert outcomes == {"istft": "unsupported", "mul": "error"} and not found.unchecked
    assert all("x * 1j" in source_at(cause.places[0]) for cause in found.causes)


def test_a_backend_without_strides_checks_the_values_and_does_not_pass(attempt, fake_backend):
    found = attempt("recorded.py:viewed_in_its_own_layout", "fake")
    assert status_of(found) == 125 and found.accuracy and not found.causes
    assert len(found.unchecked) == 1 and "takes no tensor with strides" in found.unchecked[0]


@only_with_all
@pytest.mark.filterwarnings("ignore")
def test_a_small_difference_after_an_op_that_is_left_out_is_neither_a_finding_nor_a_pass(attempt):
    found = attempt("recorded.py:quantised_on_eager")
    assert status_of(found) == 125 and [output.name for output in found.accuracy] == ["output0"]
    assert "rounding cannot be followed through quantized.conv2d" in found.unchecked[0]
