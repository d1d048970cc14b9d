"""One example is not a model: further examples, inputs that we make, frozen values and training mode."""

import re

import pytest
import torch
from support import ROOT, only_with_all, source_at, status_of

from fuzz.api.reducing import check, reduce
from fuzz.backends.interface import EXPORT, TRACE, Axis, Interface, Port
from fuzz.case.model import CaseError
from fuzz.diagnose.model.other_paths import with_other_paths
from fuzz.diagnose.model.recorded import Purpose
from fuzz.diagnose.model.source import load_source

pytestmark = pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")

MODELS = ROOT / "tests/models"


def source_of(name, method=TRACE, ports=()):
    """Needs no backend: all that it decides comes from eager PyTorch and torch's own trace."""
    return with_other_paths(load_source(f"{MODELS}/data_dependent.py:{name}", Interface(ports)), method)


def calls_for(source, purpose):
    return [call for call in source.calls if call.purpose == purpose]


@pytest.mark.parametrize(
    ("target", "code"),
    [
        ("gates.py:frozen_router", "int(x.argmax())"),
        ("gates.py:frozen_branch", "x.abs().max() > 1"),
        ("data_dependent.py:whole_input", "x.data"),
        pytest.param("data_dependent.py:traced_by_its_user", "x.abs().max() > 1", marks=only_with_all),
        pytest.param("data_dependent.py:branch_in_a_stateful_model", "x.max() > 2", marks=only_with_all),
    ],
)
def test_a_frozen_value_is_a_finding_with_its_input_and_its_line(attempt, target, code):
    found = attempt(target)
    (cause,) = found.causes
    assert (cause.result.outcome, cause.result.culprit, status_of(found)) == ("value", "trace", 1)
    assert code in source_at(cause.places[0])
    assert re.match(r"It shows .*, where input 0 is \[.*\]\.\nTracing is at fault", cause.note)
    assert f"input 0 is [{cause.inputs[0][0]:.4g}, " in cause.note
    assert all(output.largest for output in found.accuracy)  # never "exact", as the example alone would be


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("through_numpy", "x.numpy()"),
        ("through_a_list", "x.tolist()"),
        ("through_a_new_tensor", "torch.tensor("),
        ("far_threshold", "> 200"),
        ("two_conditions", "x.min() < 0"),
        ("loop_count", "while"),
        ("count_of_a_selection", "len("),
        ("empty_selection", "== 0"),
        ("special_token", "== 49"),
        ("mask_skipped", "mask == 1"),
        ("clamp_beyond_its_branch", "x.max() > 1"),
    ],
)
def test_an_input_is_found_on_which_the_trace_is_wrong(name, code):
    source = source_of(name)
    (probe,) = calls_for(source, Purpose.PROBE)
    traced = torch.jit.trace(source.frozen.module, tuple(source.calls[0].inputs), check_trace=False)
    assert not torch.allclose(traced(*probe.inputs)[0], probe.eager.outputs[0], rtol=0.01)
    assert code in source_at(source.frozen.lines_to_blame(probe.inputs)[0])


@pytest.mark.parametrize(
    "name",
    [
        "mask_applied",
        "clamped_only_if_needed",
        "branch_on_a_size",
        "branch_on_a_constant",
        "index_as_a_tensor",
        "asserts_and_logs",
        "not_while_tracing",
        "branch_with_examples_on_one_side",
        "buffer_that_is_only_written",
        "never_put_in_eval",
    ],
)
def test_a_healthy_model_is_cleared(name):
    source = source_of(name)
    assert (source.unchecked, calls_for(source, Purpose.PROBE)) == ([], [])


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("branch_out_of_reach", r"other paths at \S+data_dependent.py:\d+.*\"examples\""),
        ("dropout_in_one_layer", r"dropout at .*1: Dropout.? is in training mode: call \.eval\(\)"),
        ("own_training_branch", r"1 \(Formula\) is in training mode"),
        ("dropout_without_its_flag", "training=self.training"),
        ("traced_in_training", "batch_norm.* is in training mode.*before you trace"),
        ("trace_without_its_module", "input 0, which the trace seems to hold as a constant"),
        ("example_of_another_size", r"examples\[0\], which the converted model does not take: input 0 .*\[5\]"),
    ],
)
def test_what_can_be_neither_shown_nor_cleared_is_unchecked(name, why):
    (line,) = source_of(name).unchecked
    assert re.search(why, line)


def test_a_declared_size_that_is_too_large_is_unchecked_unless_there_are_examples():
    side = Axis("side", {"min": 2, "max": 2**40})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fuzz.diagnose.model.source._AFFORDABLE", 1000)
        (line,) = source_of("branch_on_a_size", ports=[Port(axes={0: side})]).unchecked
        assert f"[{2**40}], which is too large" in line
        with_examples = source_of("example_of_another_size", ports=[Port(axes={0: side})])
    assert not with_examples.unchecked and with_examples.calls[-1].shapes == ((5,),)


@pytest.mark.parametrize(("kind", "method"), [("cond", EXPORT), ("script", TRACE), ("scripted_part", TRACE)])
def test_the_other_side_of_a_captured_branch_gets_a_call_or_is_unchecked(kind, method):
    source = source_of(f"{kind}_on_a_large_sum", method)
    (probe,) = calls_for(source, Purpose.PROBE)
    assert probe.inputs[0].sum() > 100 and not source.unchecked
    (line,) = source_of(f"{kind}_out_of_reach", method).unchecked
    assert line.startswith("the other paths at") and "x.sum()" in source_at(line)


def test_a_branch_inside_the_other_side_gets_its_calls_too():
    source = source_of("nested_cond", EXPORT)
    assert sorted(bool(probe.inputs[0].sum() > 5000) for probe in calls_for(source, Purpose.PROBE)) == [False, True]
    (line,) = source_of("nested_cond_out_of_reach", EXPORT).unchecked
    assert "condition(x)" in source_at(line) and not source.unchecked


def test_made_inputs_change_sign_and_scale_and_move_the_largest_element():
    source = source_of("branch_on_a_size")
    (example,), made = source.calls[0].inputs, [call.inputs[0] for call in calls_for(source, Purpose.MADE)]
    scales = [(values.abs().max() / example.abs().max()).item() for values in made]
    assert min(scales) <= 0.25 and max(scales) == 4
    assert any(values.min() < 0 < values.max() for values in made)
    assert len({int(values.argmax()) for values in made}) > 2


def test_made_indices_stay_distinct_and_in_range():
    indices = [call.inputs[1].tolist() for call in calls_for(source_of("indices_stay_valid"), Purpose.MADE)]
    assert len(set(map(tuple, indices))) > 2
    assert all(len(set(values)) == 4 and set(values) <= set(range(8)) for values in indices)


def test_a_made_mask_stays_a_mask():
    masks = [call.inputs[1] for call in calls_for(source_of("mask_skipped"), Purpose.MADE)]
    assert all(mask[0, 0] == 1 and set(mask.flatten().tolist()) <= {0, 1} for mask in masks)
    assert not all(mask.all() for mask in masks)


def test_a_made_input_for_which_eager_has_no_result_is_dropped():
    made = calls_for(source_of("positive_data_only"), Purpose.MADE)
    assert made and all(call.inputs[0].min() > 0 for call in made)


def test_with_examples_no_input_is_made_and_one_that_eager_rejects_is_an_error():
    source = source_of("branch_with_examples_on_one_side")
    assert [call.purpose for call in source.calls] == [Purpose.DECLARED, Purpose.EXAMPLE, Purpose.EXAMPLE]
    assert "only the paths of your examples were checked" in source.notes[0]
    with pytest.raises(CaseError, match=r"examples\[0\]: the model fails on eager"):
        source_of("example_that_eager_rejects")


def test_overflow_is_headroom_on_a_made_input_and_a_finding_on_an_example(attempt):
    found = attempt("data_dependent.py:overflows_only_on_larger_data", strict=True)
    assert (status_of(found), found.result.outcome) == (0, "agree")
    assert re.match(r"on the example times 4, mul reaches 5.\d+e\+05", found.headroom[0])
    (cause,) = attempt("data_dependent.py:example_that_overflows").causes
    assert (cause.result.outcome, cause.result.culprit) == ("overflow", "mul")
    assert cause.note.startswith("It shows on examples[1].")


def test_a_converters_fault_that_only_other_data_shows_is_a_finding(attempt):
    (cause,) = attempt("data_dependent.py:wrong_only_below_zero", "coreml:frontend=export").causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "sub")
    assert "alpha" in source_at(cause.places[0]) and "It shows on other data" in cause.note


def test_a_model_left_in_training_does_not_pass(attempt):
    found = attempt("gates.py:left_in_training")
    assert (found.result.outcome, found.causes, status_of(found)) == ("unchecked", [], 125)
    assert re.search(r"batch_norm at .*1: BatchNorm2d.? is in training mode: call \.eval\(\)", found.unchecked[0])


@only_with_all
def test_examples_are_judged_on_a_backend_that_runs_a_recording(attempt, fake_backend):
    (cause,) = attempt("data_dependent.py:sine_only_on_an_example", "fake:wrong=sin").causes
    assert cause.note.startswith("It shows on examples[0].") and "x.sin()" in source_at(cause.places[0])


@only_with_all
def test_check_takes_examples():
    model = torch.nn.Linear(2, 2).eval()
    model.weight.data.fill_(300)
    result = check(model, torch.ones(2), "coreml:frontend=trace", examples=[torch.full((2,), 300.0)])
    assert [cause.result.outcome for cause in result.causes] == ["overflow"]


@only_with_all
def test_no_fix_is_written_for_a_model_with_an_unchecked_path(tmp_path):
    target = f"{MODELS}/data_dependent.py:fault_beside_a_branch_out_of_reach"
    result = reduce(target, "coreml:frontend=trace", fix=tmp_path / "fixed.py")
    assert result.status == 1 and "other paths" in result.no_script and not (tmp_path / "fixed.py").exists()
