"""Recording a user's model never fails where eager runs it, and the recording gives what the model gives."""

import importlib.util
import sys

import pytest
import torch
from support import ROOT, only_with_all, source_at

from fuzz.case.document import format_needed, to_text
from fuzz.case.model import CaseError
from fuzz.case.reading import parse_case
from fuzz.eager.models import FlatModule
from fuzz.eager.recorder import record_model
from fuzz.eager.run import leaves, run_case

FILE = ROOT / "tests/models/recorded.py"


@pytest.fixture(scope="module")
def models():
    spec = importlib.util.spec_from_file_location("recorded_models", FILE)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)  # torch.cond imports its branches' module
    spec.loader.exec_module(module)
    return vars(module)


def recorded(model, inputs):
    """The recording, once it is seen to survive a file and to give the outputs of its own run."""
    recording = record_model(FlatModule(model, inputs, {}))
    torch.testing.assert_close(run_case(parse_case(to_text(recording.case))).outputs, recording.outputs)
    return recording


FOLLOWED = [
    ("cond", [("cond", 1)], "tanh", "self.linear(t).tanh()"),
    ("nested_cond", [("cond", 0), ("cond", 1)], "cos", "u.cos()"),
    ("while_loop", [("while_loop", 3)], "linear", "self.linear(t)"),
    ("scan", [("scan", 3)], "linear", "self.linear(carry)"),
    ("mapped", [("map", 3)], "sin", "row.sin()"),
]


@pytest.mark.parametrize(("formula", "calls", "op", "line"), FOLLOWED)
def test_control_flow_is_followed_with_the_users_lines(models, formula, calls, op, line):
    recording = recorded(*models["of"](models[formula]))
    assert [(call.op, call.path) for call in recording.control_flow] == calls
    assert not recording.limits
    step = next(step for step in recording.case.steps if step.name == op)
    assert line in source_at(recording.places[step.out])
    for call in recording.control_flow:
        assert step.out in call.results and f"{call.op}(" in source_at(call.place)


@only_with_all
@pytest.mark.parametrize(("formula", "calls"), [row[:2] for row in FOLLOWED])
def test_following_gives_what_torch_gives_in_a_module_and_in_an_exported_program(models, formula, calls):
    model, inputs = models["of"](models[formula])
    with torch.no_grad():
        recording = recorded(model, inputs)
        torch.testing.assert_close(recording.outputs, list(FlatModule(model, inputs, {})(*inputs)))
        exported = recorded(torch.export.export(model, inputs, strict=False).module(), inputs)
    torch.testing.assert_close(exported.outputs, recording.outputs)
    assert [(call.op, call.path) for call in exported.control_flow] == calls


@pytest.mark.parametrize(
    ("formula", "left_out"),
    [
        ("custom_op", "recorded.triple"),
        ("custom_op_that_writes", "recorded.triple_"),
        ("sparse", "aten.to_sparse"),
    ],
)
def test_an_op_that_a_case_cannot_hold_is_left_out_with_its_line(models, formula, left_out):
    model, inputs = models["of"](models[formula])
    recording = recorded(model, inputs)
    torch.testing.assert_close(recording.outputs, [model(*inputs)])
    assert left_out.partition(".")[2] in source_at(recording.foreign[left_out][0])


@pytest.mark.parametrize(
    ("formula", "format"),
    [
        ("complex_scalars", 3),
        ("quantised", 3),
        ("quint8", 1),
        ("out_argument", 1),
        ("resized_out_argument", 1),
        ("vmap", 1),
        ("autocast", 1),
    ],
)
def test_complex_scalars_quantised_ops_out_arguments_vmap_and_autocast_give_steps(models, formula, format):
    model, inputs = models["of"](models[formula])
    recording = recorded(model, inputs)
    torch.testing.assert_close(recording.outputs, [model(*inputs)])
    assert not recording.limits and format_needed(recording.case) == format


def test_a_model_is_said_to_fail_on_eager_only_if_it_does(models):
    def refuses_to_be_watched(self, x):
        assert not torch._C._len_torch_dispatch_stack(), "watched"
        return x + 1

    model, inputs = models["of"](refuses_to_be_watched)
    recording = recorded(model, inputs)
    assert recording.outputs[0].equal(inputs[0] + 1) and "watched" in recording.limits[0]
    with pytest.raises(CaseError, match="fails on eager PyTorch: RuntimeError: shape"):
        recorded(*models["of"](lambda self, x: x.view(5)))


def test_a_custom_op_is_a_constant_in_the_case_and_a_step_for_the_oracle(models):
    model, (x,) = models["of"](models["custom_op"])
    recording = recorded(model, (x,))
    for case, expected in ((recording.case, model(x)), (recording.with_custom_ops, model(x + 1))):
        torch.testing.assert_close(run_case(case, leaves(case) | {"x0": x + 1}).outputs, [expected])


def test_a_call_that_cannot_be_recorded_changes_a_state_only_once(models):
    def counts_unwatched(self, x):
        self.count.add_(1)
        assert not torch._C._len_torch_dispatch_stack()
        return x * self.count

    model, inputs = models["of"](counts_unwatched)
    model.register_buffer("count", torch.ones(1))
    recording = record_model(FlatModule(model, inputs, {}), states=["count"])
    assert model.count.item() == recording.outputs[-1].item() == 2 and recording.case.states["state_count"].data == [1]


def test_a_loop_that_never_ends_is_refused(models, monkeypatch):
    monkeypatch.setattr("fuzz.eager.control_flow.MOST_TURNS", 8)
    with pytest.raises(CaseError, match="has not ended after 8 turns"):
        recorded(*models["of"](lambda self, x: torch.while_loop(lambda t: t.sum() > 0, lambda t: (t + 1,), (x,))))


@pytest.mark.parametrize("build", ["channels_last_convolution", "expanded_input", "sliced_input", "transposed_input"])
def test_strides_are_recorded_and_names_only_on_request(models, build):
    model, inputs = models[build]()
    recording = record_model(FlatModule(model, inputs, {}), inputs)
    values = run_case(parse_case(to_text(recording.case))).values
    assert values["x0"].stride() == inputs[0].stride() and values["x0"].equal(inputs[0])
    assert not recording.case.has_names
    named = {tensor.name: key for key, tensor in recording.named(recording.case).tensors.items() if tensor.parameter}
    used = {name: weight.stride() for name, weight in model.named_parameters()}
    assert {name: values[key].stride() for name, key in named.items()} == used
