"""Strides, parameter names, control flow, complex numbers and custom ops in a user's own conversion."""

import re

import pytest
from support import ROOT, needs_backend, only_with_all

from fuzz.api.reduction import Reduction
from fuzz.case.document import to_text
from fuzz.case.reading import parse_case

OLD = "executorch@1.4.1"


def code_at(place):
    file, line = re.search(r"(\S+\.py):(\d+)", place).groups()
    return (ROOT / file).read_text().splitlines()[int(line) - 1]


def status_of(attempt):
    return Reduction([attempt]).status


@needs_backend(OLD)
def test_a_pad_that_is_wrong_on_a_channels_last_input(attempt):
    (cause,) = attempt("on_executorch.py:channels_last_pad", OLD).causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "pad")
    assert "F.pad" in code_at(cause.places[0])
    assert parse_case(to_text(cause.result.program)).has_strides


@needs_backend(OLD)
def test_a_fault_that_needs_a_parameters_name(attempt):
    (cause,) = attempt("on_executorch.py:sequential_conv_norm", f"{OLD}:delegate=xnnpack").causes
    case = cause.result.program
    assert (cause.result.outcome, cause.result.culprit) == ("error", "batch_norm")
    assert [tensor.name for tensor in case.tensors.values() if tensor.name] == ["1.weight"]
    assert "1: BatchNorm2d" in cause.places[0]


@pytest.mark.parametrize(
    ("target", "backend"),
    [
        pytest.param("on_executorch.py:one_cond", OLD, marks=needs_backend(OLD)),
        pytest.param("recorded.py:exported_channels_last_convolution", OLD, marks=needs_backend(OLD)),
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
    assert all("x * 1j" in code_at(cause.places[0]) for cause in found.causes)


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
