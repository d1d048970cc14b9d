"""A user's model on ExecuTorch: their own lowering settings, their finished .pte, and no help from us."""

import math

import pytest
from support import ROOT, needs_backend, source_at

from fuzz.backends.spec import Spec
from fuzz.case.document import to_text
from fuzz.case.model import CaseError
from fuzz.case.reading import parse_case
from fuzz.diagnose.records import ModelFile
from fuzz.runner.client import Runner
from fuzz.runner.environments import specs_in_turn

OLD, NEW = "executorch@1.4.1", "executorch@1.6.0"
pytestmark = needs_backend(OLD, NEW)


@pytest.fixture(scope="module")
def checked():
    """One runner serves every test, since these models import ExecuTorch, which takes seconds."""
    with Runner() as runner:

        def run(target, backend=NEW, mend=False, script=None, strict=False):
            model = ModelFile(str(ROOT / "tests/models" / target), "")
            (spec,) = specs_in_turn(runner, model, [Spec.parse(backend)], math.inf)
            found = runner.session().survey(model, spec, strict, ())
            return runner.session().find_remedies(model, spec, found, script) if mend else found

        yield run


def says(attempt, words):
    return any(words in note for note in attempt.notes)


def test_lost_first_values_are_a_finding_and_the_script_has_the_pass_that_keeps_them(checked, tmp_path):
    found = checked("on_executorch.py:buffer_with_first_values", OLD, mend=True, script=tmp_path / "fix.py")
    (cause,) = found.causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "first_state")
    assert "is 4, not 18" in cause.effect and "total.add_" in source_at(cause.places[0])
    assert "InitializedMutableBufferPass" in cause.workaround
    assert "InitializedMutableBufferPass" in found.fix.script.read_text()


def test_a_quantised_kernel_that_aborts_has_crashed(checked):
    (cause,) = checked("on_executorch.py:int32_zero_points", OLD).causes
    assert (cause.result.outcome, cause.result.culprit) == ("crash", "dequantize_per_channel")
    assert "dequantize_per_channel" in source_at(cause.places[0])


def test_a_pool_gets_its_stride_written_out_and_keeps_its_delegate(checked):
    found = checked("on_executorch.py:pool_without_a_stride", f"{OLD}:delegate=xnnpack", mend=True)
    (cause,) = found.causes
    assert (cause.result.outcome, cause.result.culprit) == ("error", "max_pool2d")
    assert [change.kind for change in cause.remedy.changes] == ["omitted_arguments"] and found.fix.whole == "right"
    assert "F.max_pool2d(self.conv(x), 2, stride=2)" in found.fix.edit
    assert found.fix.cost == "no op and no weight is outside the delegate"


def test_a_second_cond_that_spoils_the_first(checked):
    (cause,) = checked("on_executorch.py:two_conds", OLD).causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "cond") and "off by 5.36" in cause.note
    assert [source_at(place).split()[0] for place in cause.places] == ["b", "a"]


def test_a_quantised_slice_is_blamed_and_not_the_quantising_round_it(checked):
    (cause,) = checked("on_executorch.py:quantised_slice", f"{OLD}:delegate=xnnpack", mend=True).causes
    assert str(cause.remedy) == "keep slice out of the delegate"
    assert cause.cost.startswith("1 of ") and cause.cost.endswith("0% of the weights are outside the delegate")
    assert (cause.result.outcome, cause.result.culprit) == ("error", "slice")
    assert "self.formula(" in source_at(cause.places[0])  # export notes only the lines of `forward`


def test_a_pad_that_is_wrong_on_a_channels_last_input(checked):
    (cause,) = checked("on_executorch.py:channels_last_pad", OLD).causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "pad")
    assert "F.pad" in source_at(cause.places[0])
    assert parse_case(to_text(cause.result.program)).has_strides


def test_a_fault_that_needs_a_parameters_name(checked):
    (cause,) = checked("on_executorch.py:sequential_conv_norm", f"{OLD}:delegate=xnnpack").causes
    case = cause.result.program
    assert (cause.result.outcome, cause.result.culprit) == ("error", "batch_norm")
    assert [tensor.name for tensor in case.tensors.values() if tensor.name] == ["1.weight"]
    assert "1: BatchNorm2d" in cause.places[0]


def test_a_quantised_model_whose_ties_round_the_other_way_is_healthy(checked):
    found = checked("on_executorch.py:int8_convolution", f"{OLD}:delegate=xnnpack", strict=True)
    assert (found.result.ok, found.causes, found.unexplained) == (True, [], "")
    assert found.accuracy[0].largest == pytest.approx(0.0171, rel=1e-3)  # one step


@pytest.mark.parametrize("target", ["on_executorch.py:one_cond", "recorded.py:exported_channels_last_convolution"])
def test_a_cond_and_a_channels_last_convolution_are_healthy(checked, target):
    assert checked(target, OLD).passes


@pytest.mark.parametrize(
    ("name", "delegate"),
    [
        ("channels_last_pad", "portable"),
        ("sequential_conv_norm", "xnnpack"),
        ("pool_without_a_stride", "xnnpack"),
        ("int32_zero_points", "portable"),
        ("quantised_slice", "xnnpack"),
    ],
)
def test_a_model_is_healthy_on_the_release_that_fixed_its_fault(checked, name, delegate):
    assert checked(f"on_executorch.py:{name}", f"{NEW}:delegate={delegate}").passes


def test_the_users_partitioner_and_dynamic_shapes_are_used(checked):
    found = checked("lowerings.py:own_partitioner_and_sizes")
    assert found.passes and "delegate=xnnpack" in found.result.backend
    assert says(found, "[12,4]") and says(found, "left erf to its portable kernels")


def test_the_users_config_keeps_first_values(checked):
    assert checked("lowerings.py:keeps_its_first_values").passes


def test_a_fault_in_the_users_own_pass_is_located(checked):
    (cause,) = checked("lowerings.py:wrong_pass").causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "sin")
    assert "torch.sin" in source_at(cause.places[0]) and "settings=own" in cause.result.backend


def test_a_cache_that_lowers_only_without_gradients_is_mended_so(checked):
    found = checked("lowerings.py:cache", mend=True)
    (cause,) = found.causes
    assert cause.result.outcome == "error" and [change.kind for change in cause.remedy.changes] == ["no_grad"]
    assert found.fix.whole == "right" and checked("lowerings.py:cache_without_gradients").passes


def test_a_slip_in_the_dict_is_an_error_and_no_finding(checked):
    with pytest.raises(CaseError, match="must be a list of partitioners"):
        checked("lowerings.py:bare_partitioner")


def test_a_program_keeps_its_nested_named_and_constant_arguments(checked):
    assert checked("lowerings.py:exported_with_mixed_inputs").passes


def test_a_healthy_stateful_package_passes_without_buffer_names(checked):
    found = checked("lowerings.py:stateful_package")
    assert found.passes and says(found, "cannot be read back")


def test_a_dynamic_package_passes_only_once_its_smaller_sizes_are_given(checked):
    assert "sizes below your example's" in checked("lowerings.py:dynamic_package").unchecked[0]
    assert checked("lowerings.py:dynamic_package_with_a_smaller_example").passes


def test_a_package_is_called_until_its_wrong_state_reaches_an_output(checked):
    found = checked("lowerings.py:package_with_a_wrong_state")
    assert found.result.outcome == "value" and "call 21" in found.result.detail


def test_a_package_with_a_second_method_is_not_passed_whole(checked):
    found = checked("lowerings.py:package_with_two_methods")
    assert not found.passes and not found.causes and "count" in found.unchecked[0]
