"""Every failure of a user's own conversion gets its op and the user's line, whether or not a recording shows it."""

import pytest
from support import ROOT, needs_backend, only_with_all, slow, source_at

MODELS = ROOT / "tests/models"


@pytest.mark.parametrize(
    ("target", "outcome", "culprit", "line"),
    [
        ("gates.py:skip_connection_padded_to_fit", "unsupported", "pad", "F.pad("),
        slow("gates.py:unflatten_by_own_length", "error", "unflatten", "unflatten("),
    ],
)
def test_a_size_that_the_model_computes_is_in_the_minimal_case(attempt, target, outcome, culprit, line):
    (cause,) = attempt(target).causes
    assert (cause.result.outcome, cause.result.culprit) == (outcome, culprit)
    assert line in source_at(cause.places[0])
    assert cause.result.program.steps[0].name == "sym_size"


@pytest.mark.parametrize(
    ("name", "frontend", "outcome", "op", "line"),
    [
        ("stateful_and_wrong_when_traced", "trace", "value", "remainder", "remainder("),
        slow("wrong_only_when_exported", "export", "value", "sub", "alpha=3"),
        slow("missing_op_in_a_branch_not_taken", "export", "unsupported", "cond", "torch.cond("),
    ],
)
def test_a_failure_that_no_recording_shows_is_found_by_cutting_the_model(attempt, name, frontend, outcome, op, line):
    found = attempt(f"hidden_causes.py:{name}", f"coreml:frontend={frontend}")
    (cause,) = found.causes
    assert (cause.result.outcome, found.unexplained) == (outcome, "")
    assert f"cut off after this {op}" in cause.note and line in source_at(cause.places[0])


@pytest.mark.parametrize(("name", "frontend"), [("scripted_module", "trace"), slow("exported_program", "export")])
def test_a_program_that_the_user_captured_has_its_own_lines(attempt, name, frontend):
    (cause,) = attempt(f"hidden_causes.py:{name}", f"coreml:frontend={frontend}").causes
    assert cause.result.culprit == "lgamma" and cause.places[0].endswith("(1: Gamma)")
    assert "y.lgamma()" in source_at(cause.places[0])


@pytest.mark.parametrize(
    ("target", "culprit"),
    [("hidden_causes.py:too_many_output_names", "outputs"), slow("as_given.py:int8_input_on_an_old_target", "inputs")],
)
def test_no_op_is_blamed_for_the_converters_arguments(attempt, target, culprit):
    assert [cause.result.culprit for cause in attempt(target).causes] == [culprit]


def test_a_state_that_is_assigned_is_blamed_on_tracing(attempt):
    (cause,) = attempt("hidden_causes.py:assigned_state").causes
    assert cause.result.culprit == "trace" and "self.total = " in source_at(cause.places[0])


@only_with_all
def test_a_model_that_torch_cannot_capture_is_unchecked_at_its_line(attempt):
    found = attempt("hidden_causes.py:missing_op_in_a_branch_not_taken")
    assert found.result.outcome == "unchecked"
    assert "torch.cond(" in source_at(found.result.detail.partition(", at ")[2].partition(": ")[0])


@only_with_all
def test_a_package_gets_the_cause_of_a_fresh_conversion_that_fails_alike(attempt, tmp_path):
    import coremltools as ct
    import torch

    from fuzz.eager.models import load_model

    target, package = f"{MODELS}/hidden_causes.py:wrong_only_when_traced", tmp_path / "model.mlpackage"
    traced = torch.jit.trace(load_model(target).module.wrapped, torch.rand(2, 4))
    ct.convert(traced, inputs=[ct.TensorType("x", (2, 4))]).save(str(package))
    (cause,) = attempt(target, "coreml", package=package).causes
    assert "fresh conversion" in cause.note and "remainder(" in source_at(cause.places[0])


@needs_backend("coreai")
def test_an_op_in_a_branch_that_is_not_taken_is_named(attempt):
    (cause,) = attempt("hidden_causes.py:missing_op_in_a_branch_not_taken", "coreai").causes
    assert cause.result.culprit == "special_i1" and "torch.cond(" in source_at(cause.places[0])


@only_with_all
def test_a_loop_that_the_converter_refuses_is_named(attempt):
    (cause,) = attempt("hidden_causes.py:loop", "coreml:frontend=export").causes
    assert cause.result.culprit == "while_loop" and "torch.while_loop(" in source_at(cause.places[0])
