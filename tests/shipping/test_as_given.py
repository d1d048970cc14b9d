"""Core ML gets what the user's own script would give it, and the output names whatever had to be added."""

import dataclasses
import runpy
from collections import OrderedDict
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support import ROOT, only_with_all, slow, spec

import fuzz as api
from fuzz.backends.capture import additions
from fuzz.backends.interface import EXPORT, TRACE
from fuzz.case.model import Case, CaseError, Step, Tensor
from fuzz.eager.models import FlatModule, load_model

MODELS = ROOT / "tests/models"
BY_TRACE = "coreml:frontend=trace"
pytestmark = pytest.mark.filterwarnings("ignore")


def module_of(name):
    return load_model(f"{MODELS}/as_given.py:{name}").module


def fixed(target, tmp_path, backend=BY_TRACE):
    """The reduction, the script's functions, and the model that it converts."""
    reduction = api.reduce(f"{MODELS}/{target}", backend, fix=tmp_path / "fix.py")
    assert reduction.script, reduction
    script = runpy.run_path(str(reduction.script))
    return reduction, script, script["convert"]()


def names_in(model):
    described = model.get_spec().description
    return [feature.name for feature in described.input], [feature.name for feature in described.output]


@pytest.mark.parametrize(
    ("target", "frontend", "state", "line", "effect"),
    [
        ("gates.py:state_starts_at_one", "trace", "power", "self.power.mul_", "output0[0, "),
        slow("as_given.py:first_value_read_late", "trace", "line", "self.line[:1]", "in call 20"),
        slow("as_given.py:first_values_like_the_example", "trace", "total", "self.total.add_", "output0"),
        slow("as_given.py:nested_state", "export", "0.gain", "self.gain.mul_", "is 0, not"),
    ],
)
def test_first_values_that_a_device_loses_are_a_finding(attempt, target, frontend, state, line, effect):
    found = attempt(target, f"coreml:frontend={frontend}")
    (cause,) = found.causes
    assert (found.result.outcome, cause.result.culprit, found.unchecked) == ("value", "first_state", [])
    assert f"the state {state} starts at zero" in cause.result.detail and effect in cause.effect
    file, number = cause.places[0].split()[0].split(":")
    assert line in (ROOT / file).read_text().splitlines()[int(number) - 1]


@pytest.mark.parametrize(
    "name",
    [
        "first_values_never_read",
        slow("counter_that_nothing_reads"),
        slow("app_writes_the_state"),
    ],
)
def test_first_values_that_do_not_matter_or_that_the_app_writes_are_healthy(attempt, name):
    found = attempt(f"as_given.py:{name}")
    assert (found.result.outcome, found.causes, found.unchecked) == ("agree", [], [])


@only_with_all
def test_first_values_from_before_the_users_own_tracing_are_a_finding(attempt):
    assert [cause.result.culprit for cause in attempt("as_given.py:traced_from_ones").causes] == ["first_state"]


@only_with_all
def test_a_script_does_not_store_what_tracing_left_in_a_state(tmp_path):
    _, script, model = fixed("as_given.py:traced_from_zeros", tmp_path)
    assert "new_state" not in script and not any("first_state" in key for key in model.user_defined_metadata)


@only_with_all
def test_lost_first_values_hide_no_other_cause(attempt):
    found = attempt("as_given.py:first_state_and_an_overflow")
    assert [cause.result.culprit for cause in found.causes] == ["first_state", "mul"]


@only_with_all
def test_the_script_writes_the_first_state_and_its_package_needs_that(attempt, tmp_path):
    reduction, script, model = fixed("as_given.py:nested_state", tmp_path, "coreml:frontend=export")
    assert "write_state" in reduction.causes[0].remedy.lines
    assert "app must write" in reduction.attempts[0].fix.caveat
    written = {}
    model.make_state = lambda: SimpleNamespace(write_state=written.__setitem__)  # the real one needs macOS
    script["new_state"](model)
    assert [(values.tolist(), values.dtype) for values in written.values()] == [([1, 1, 1, 1], np.float32)]
    assert set(written) < {state.name for state in model.get_spec().description.state}

    model.save(package := str(tmp_path / "fixed.mlpackage"))
    (cause,) = attempt("as_given.py:nested_state", "coreml", package=package).causes
    assert cause.result.culprit == "first_state"
    assert attempt("as_given.py:nested_state", "coreml:first_state=module", package=package).passes


def test_an_output_in_a_dataclass_is_judged(attempt):
    found = attempt("gates.py:output_in_a_dataclass")
    (cause,) = found.causes
    assert (cause.result.outcome, cause.result.culprit) == ("overflow", "mul") and "output1" in cause.effect


def test_a_package_that_lacks_an_output_or_an_input_does_not_pass(attempt, tmp_path):
    import coremltools as ct

    doubling = runpy.run_path(str(MODELS / "as_given.py"))["Formula"](lambda self, x: x * 2)
    for target, shape in (("gates.py:output_in_a_dataclass", (2, 4)), ("as_given.py:input_in_a_dataclass", (4,))):
        traced, package = torch.jit.trace(doubling, torch.ones(shape)), tmp_path / f"{len(shape)}.mlpackage"
        ct.convert(traced, inputs=[ct.TensorType("x", shape)], skip_model_load=True).save(str(package))
        found = attempt(target, "coreml", package=package)
        assert not found.passes and found.result.detail in ("1 outputs, not 2", "the model has 1 inputs, not 2")


@pytest.mark.parametrize(("names", "outcome"), [(("right", "left"), "agree"), slow(("left", "right"), "value")])
def test_a_package_is_fed_and_read_by_name(attempt, tmp_path, names, outcome):
    import coremltools as ct

    class Reordered(torch.nn.Module):
        def forward(self, right, left):
            return left / (right + 1), left - right

    ct.convert(
        torch.jit.trace(Reordered().eval(), (torch.rand(4), torch.rand(4))),
        inputs=[ct.TensorType(name, (4,)) for name in names],
        outputs=[ct.TensorType("ratio"), ct.TensorType("difference")],
        skip_model_load=True,
    ).save(package := str(tmp_path / "model.mlpackage"))
    assert attempt("as_given.py:two_names_each_way", "coreml", package=package).result.outcome == outcome


@only_with_all
def test_an_example_that_is_no_image_is_replaced_and_that_is_said(attempt):
    assert any("pixels from 0 to 1" in note for note in attempt("as_given.py:image_without_its_scale").notes)


def test_named_outputs_are_healthy_and_the_wrapper_is_named(attempt):
    found = attempt("gates.py:named_outputs")
    assert (found.result.outcome, found.causes, found.unchecked) == ("agree", [], [])
    assert any(note.startswith("Trace needs a wrapper") and "(logits, probs)" in note for note in found.notes)


@only_with_all
@pytest.mark.parametrize(("frontend", "is_wrapped"), [("trace", True), ("export", False)])
def test_the_script_keeps_the_names_and_wraps_only_if_it_must(tmp_path, frontend, is_wrapped):
    reduction, _, model = fixed("gates.py:named_outputs", tmp_path, f"coreml:frontend={frontend}")
    assert names_in(model) == (["x"], ["logits", "probs"])
    assert ("needs a wrapper" in reduction.script.read_text()) == is_wrapped


@only_with_all
def test_the_script_mends_and_returns_what_is_inside_a_dataclass(tmp_path):
    reduction, _, model = fixed("as_given.py:two_causes_in_a_dataclass", tmp_path)
    assert [cause.result.culprit for cause in reduction.causes] == ["cumsum", "mul"]
    assert names_in(model) == (["x", "past_keys"], ["values", "weights"])


def test_bicubic_resizing_has_no_converter(attempt):
    (cause,) = attempt("gates.py:bicubic_upscaler").causes
    assert (cause.result.outcome, cause.result.culprit) == ("unsupported", "upsample_bicubic2d")
    assert "gates.py" in cause.places[0]


@pytest.mark.parametrize(
    ("name", "frontend"),
    [
        ("nested_tuples", "trace"),
        ("int8_input", "trace"),
        slow("nested_tuples", "export"),
        slow("input_in_a_dataclass", "export"),
        slow("keyword_only", "trace"),
        slow("cache_in_the_output", "trace"),
        slow("list_of_outputs", "trace"),
        slow("constant_number_and_none", "trace"),
        slow("bytes_as_input", "trace"),
        slow("for_two_backends", "trace"),
    ],
)
def test_any_signature_can_be_healthy(attempt, name, frontend):
    found = attempt(f"as_given.py:{name}", f"coreml:frontend={frontend}")
    assert (found.result.outcome, found.causes, found.unchecked) == ("agree", [], [])


@pytest.mark.parametrize(
    ("name", "outcome", "culprit"),
    [
        slow("overflow_in_an_object", "overflow", "mul"),
        slow("number_from_the_data", "value", "trace"),
        slow("array_from_the_data", "value", "trace"),
    ],
)
def test_an_output_is_judged_whatever_holds_it(attempt, name, outcome, culprit):
    (cause,) = attempt(f"as_given.py:{name}").causes
    assert (cause.result.outcome, cause.result.culprit) == (outcome, culprit)


@pytest.mark.parametrize(("target", "outcome"), [("iOS26", "agree"), ("iOS18", "skipped")])
def test_a_case_may_have_an_int8_input_from_ios_26(examiner, target, outcome):
    x = Tensor(role="input", dtype="int8", shape=[2], data=[-100, 7])
    case = Case({"x": x}, [Step("t0", "aten._to_copy.default", ["%x"], {"dtype": "torch.float32"})], ["t0"])
    assert examiner.examine(case, spec(f"{BY_TRACE},target={target}")).outcome == outcome


@pytest.mark.parametrize(
    ("name", "by_trace", "by_export"),
    [
        ("nested_tuples", "", ""),
        ("list_of_outputs", "", ""),
        ("label_as_text", "It leaves out (label)", "returns a str"),
        ("input_in_a_dataclass", "takes (x_values, x_weights)", "takes a Batch in its argument x"),
        ("keyword_only", "is given mask by name", "It keeps (scale) as in your example"),
        ("constant_number_and_none", "returns None", "returns None"),
    ],
)
def test_a_module_is_wrapped_only_if_it_must_be_and_the_reason_is_given(name, by_trace, by_export):
    module = module_of(name)
    for method, said in ((TRACE, by_trace), (EXPORT, by_export)):
        captured, added = module.to_capture(method, module.example_inputs())[0], additions(module, method)
        assert (captured is module.wrapped and not added) if not said else (captured is module and said in added[0])


def test_one_tensor_for_two_inputs_is_copied_and_that_is_said():
    x = torch.rand(1, 2)
    module = FlatModule(torch.nn.Bilinear(2, 2, 1), (x, x), {})
    first, second = module.example_inputs()
    assert first.data_ptr() != second.data_ptr() and "one tensor for several inputs" in additions(module, EXPORT)[0]


@dataclasses.dataclass(slots=True)
class Slotted:
    inner: object


class Fields(dict):
    pass


@pytest.mark.parametrize(
    "hold", [Slotted, lambda x: Fields(a=[x]), lambda x: SimpleNamespace(a=Slotted(x)), lambda x: OrderedDict(a=x)]
)
def test_a_tensor_is_replaced_in_any_holder_and_the_example_is_kept(hold):
    module = FlatModule(torch.nn.Identity(), (hold(torch.zeros(2)),), {})
    assert [output.tolist() for output in module(torch.ones(2))] == [[1, 1]]
    assert [example.tolist() for example in module.example_inputs()] == [[0, 0]]
    assert type(module.arguments()[0][0]) is type(hold(None))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("misspelt_key", 'did you mean "minimum_deployment_target"'),
        ("array_as_an_input", "x_1 is a NumPy array"),
        ("swapped_inputs", '"inputs" has "right" at index 0, where the module has "left"'),
        ("swapped_outputs", '"outputs" has "ratio" at index 0, where the module has "difference"'),
    ],
)
def test_what_would_be_ignored_frozen_or_swapped_is_refused(attempt, name, message):
    with pytest.raises(CaseError, match=message):
        attempt(f"as_given.py:{name}")
