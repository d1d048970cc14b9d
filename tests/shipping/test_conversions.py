"""Conversions as users write them, each with its right answer on coremltools 9.0."""

import math
import re

import pytest
from support import needs_backend, only_with_all, source_at, spec

from fuzz.case.document import to_text
from fuzz.case.reading import parse_case


@pytest.mark.parametrize(
    ("target", "calls"),
    [
        ("conversions.py:input_without_dtype", 1),
        ("conversions.py:enumerated_shapes", 3),
        ("conversions.py:image_in_and_out", 5),
        ("conversions.py:key_cache", 3),
        ("conversions.py:fresh_tensor_then_write", 1),
        ("conversions.py:int8_weights", 1),
        ("more.py:only_its_recording_would_fail", 1),
        ("more.py:scaled_image", 1),
        ("more.py:harmless_mask", 1),
        ("more.py:running_total", 5),
        ("more.py:named_inputs", 1),
        ("more.py:in_half", 1),
    ],
)
def test_a_healthy_model_is_judged_whole_and_passes_strictly(attempt, target, calls):
    found = attempt(target, strict=True)
    assert (found.result.outcome, found.causes, found.unchecked, found.unexplained) == ("agree", [], [], "")
    assert found.accuracy and all(output.judged == 1 and output.snr > 50 for output in found.accuracy)
    assert calls == 1 or f"called {calls} times" in found.notes[0]


FAULTS = [
    ("conversions.py:default_target", "trace", "unsupported", "pixel_unshuffle", "", "iOS16"),
    ("conversions.py:square_overflows", "trace", "overflow", "mul", "x * x", r"2.45e\+05.*is inf.*strict fp16"),
    ("conversions.py:length_fixed_by_tracing", "trace", "value", "trace", "len(x[0])", "Tracing is at fault"),
    ("conversions.py:flexible_resize", "trace", "error", "upsample_bilinear2d", "interpolate", "may be 2 to 3"),
    ("more.py:fault_behind_a_mask", "trace", "value", "noop_elimination", "remainder", "in your model"),
]
#: Each of these takes seconds, and follows much the same path as a row above or as a test in test_masks.py.
MORE_FAULTS = [
    ("conversions.py:mask_of_float32_minimum", "trace", "overflow", "mul", "finfo", r"3.4e\+38.*is nan"),
    ("conversions.py:small_fault_under_fp16", "export", "value", "sub", "alpha", "in fp32"),
    ("conversions.py:learnt_exponent_in_the_old_format", "trace", "error", "pow", "pow", "TypeError"),
    ("more.py:harmless_mask_then_overflow", "trace", "overflow", "exp", "exp()", r"2.\d+e\+08"),
    ("more.py:six_axes", "trace", "unsupported", "view", "view", "rank <= 5"),
    ("more.py:square_underflows", "trace", "overflow", "mul", "x * x", "smallest normal"),
    ("more.py:view_fixed_by_tracing", "trace", "error", "trace", "reshape", "the tracer warned"),
    ("more.py:state_written_through_a_view", "trace", "error", "handle_unused_inputs", "total", "state f32"),
]


@pytest.mark.parametrize(
    ("target", "frontend", "outcome", "culprit", "line", "said"),
    [*FAULTS, *(pytest.param(*row, marks=only_with_all) for row in MORE_FAULTS)],
)
def test_a_fault_gets_its_cause_its_line_and_a_case_that_replays(
    attempt, examiner, target, frontend, outcome, culprit, line, said
):
    found = attempt(target, f"coreml:frontend={frontend}")
    (cause,) = found.causes
    assert (cause.result.outcome, cause.result.culprit, found.unexplained) == (outcome, culprit, "")
    assert not line or line in source_at(cause.places[0])
    assert re.search(said, str(cause), re.DOTALL)
    case = parse_case(to_text(cause.result.program))
    assert len(case.steps) <= 3 and not case.may_hold_user_data
    assert examiner.examine(case, spec(case.finding.backend)).outcome == outcome


def test_the_converters_own_defaults_are_used_and_a_flag_overrides_them(attempt):
    assert attempt("conversions.py:default_target").result.backend.endswith("precision=fp16,target=iOS15")
    assert attempt("conversions.py:default_target", "coreml:frontend=trace,target=iOS16").result.outcome == "agree"
    assert attempt("conversions.py:square_overflows", "coreml:frontend=trace,precision=fp32").result.outcome == "agree"


def test_enumerated_shapes_are_dynamic_shapes_under_export(attempt):
    found = attempt("conversions.py:enumerated_shapes", "coreml:frontend=export")
    assert (found.result.outcome, found.unchecked) == ("agree", [])
    assert "[1,3,21,21]" in found.notes[0]


def test_a_weight_outside_its_scheme_is_wrong_and_ordinary_loss_is_a_figure(attempt):
    (cause,) = attempt("conversions.py:palettised_with_scale").causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "palettize_weights")
    lossy = attempt("more.py:quantised_afterwards")
    assert (lossy.result.outcome, lossy.causes, lossy.lossy) == ("agree", [], True)
    assert 15 < lossy.accuracy[0].snr < 30
    own = attempt("more.py:own_palette")
    assert not own.causes and "no scheme says" in own.unchecked[0]


def test_integers_that_become_fp16_inputs_are_named(attempt):
    (cause,) = attempt("more.py:ids_without_a_dtype").causes
    assert "4001 becomes 4000" in cause.result.detail


def test_a_written_buffer_is_a_state_under_export_and_is_said_to_be_forgotten_under_trace(attempt):
    assert "its buffer total" in attempt("more.py:undeclared_state").unchecked[0]
    exported = attempt("more.py:undeclared_state", "coreml:frontend=export")
    assert (exported.result.outcome, exported.unchecked) == ("agree", [])
    assert [output.name for output in exported.accuracy] == ["output0", "state_total"]


def test_a_scripted_module_gives_the_converters_error(attempt):
    found = attempt("conversions.py:scripted_branches", "coreml")
    (cause,) = found.causes
    assert (cause.result.outcome, cause.result.culprit) == ("error", "if")
    assert "if mode[0] == 2" in source_at(cause.places[0])


def test_every_missing_op_has_its_line_also_outside_aten(attempt):
    causes = [*attempt("conversions.py:ops_without_a_converter").causes, *attempt("more.py:outside_aten").causes]
    assert [cause.result.culprit for cause in causes] == ["upsample_bicubic2d", "new_ones", "mine.twice"]
    assert {cause.result.outcome for cause in causes} == {"unsupported"}
    assert "twice(" in source_at(causes[-1].places[0])


def test_a_cause_behind_another_is_seen_in_the_models_own_conversion(attempt):
    found = attempt("more.py:two_errors")
    assert ([cause.result.culprit for cause in found.causes], found.unchecked) == (["cumsum", "max_pool2d"], [])


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("old_format", "errors and shapes only"),
        ("noise", "chance"),
        ("counts_its_calls", "second run"),
        ("nan_on_eager", "NaN"),
    ],
)
def test_what_was_not_judged_does_not_pass(attempt, name, why):
    found = attempt(f"more.py:{name}")
    assert (found.result.ok, found.causes, found.unexplained) == (False, [], "")
    assert why in found.unchecked[-1]


def test_rounding_that_matters_is_shown_and_strict_names_its_step(attempt):
    lenient = attempt("more.py:cancels_in_fp16", min_snr=10)
    assert (lenient.result.outcome, lenient.causes) == ("precision", [])
    assert lenient.accuracy[0].snr < 25 and not math.isinf(lenient.accuracy[0].largest)
    strict = attempt("more.py:cancels_in_fp16", strict=True, min_snr=10)
    assert [cause.result.culprit for cause in strict.causes] == ["sub"]


def test_a_finished_package_is_compared_with_its_module(attempt, tmp_path):
    import coremltools as ct
    import torch

    source = "import torch\ndef build():\n    return torch.nn.Conv2d(3, 2, 1).eval(), (torch.rand(1, 3, 4, 4),)\n"
    (tmp_path / "model.py").write_text(source)
    side = ct.RangeDim(2, 9, default=4)
    for name, factor in (("right", 1), ("stale", 1.05)):
        torch.manual_seed(0)
        module = torch.nn.Conv2d(3, 2, 1).eval()
        module.weight.data *= factor
        image = ct.ImageType("x", (1, 3, side, side), scale=1 / 255, bias=[0.1, 0, -0.1])
        ct.convert(torch.jit.trace(module, torch.rand(1, 3, 4, 4)), inputs=[image]).save(f"{tmp_path}/{name}.mlpackage")
    right = attempt(f"{tmp_path}/model.py:build", "coreml", package=tmp_path / "right.mlpackage")
    assert right.result.outcome == "agree" and "[1,3,9,9]" in right.notes[0]
    stale = attempt(f"{tmp_path}/model.py:build", "coreml", package=tmp_path / "stale.mlpackage")
    (cause,) = stale.causes
    assert (cause.result.outcome, cause.result.culprit) == ("value", "package") and "other weights" in cause.note


def test_a_saved_program_keeps_its_dynamic_shapes(attempt, tmp_path):
    import torch

    shapes = ({0: torch.export.Dim("batch", min=2, max=12)},)
    program = torch.export.export(torch.nn.Linear(4, 2).eval(), (torch.rand(3, 4),), dynamic_shapes=shapes)
    torch.export.save(program, tmp_path / "model.pt2")
    found = attempt(tmp_path / "model.pt2", "coreml")
    assert (found.result.outcome, found.unchecked) == ("agree", [])
    assert "frontend=export" in found.result.backend and "[2,4]" in found.notes[0] and "[12,4]" in found.notes[0]


@needs_backend("ttnn:mode=mock")
def test_a_recording_goes_on_past_an_op_without_a_lowering(attempt, tmp_path):
    (tmp_path / "model.py").write_text(
        "import torch\n"
        "class Model(torch.nn.Module):\n"
        "    def forward(self, x):\n"
        "        return torch.special.i0e(x).transpose(0, 0)\n"
        "def build():\n"
        "    return Model(), (torch.rand(5),)\n"
    )
    found = attempt(f"{tmp_path}/model.py:build", "ttnn:mode=mock")
    assert [cause.result.culprit for cause in found.causes] == ["transpose"]
    assert "no lowering for aten.special_i0e.default, at " in found.unchecked[0]
