from dataclasses import replace

import pytest
import torch
from support import CASES, needs_backend, program, recorded, spec, tensor

from fuzz.case.reading import read_case
from fuzz.case.remedy import Change, Mending, RemedyKind
from fuzz.diagnose.mend import find_remedy
from fuzz.diagnose.mend.rewriting import rewritten
from fuzz.diagnose.mend.search import RemedySearch, SearchLog
from fuzz.eager.run import leaves, run_case
from fuzz.findings.record import FindingRecord


def remedy_for(examiner, case, backend):
    verdict = examiner.diagnosed(case, spec(backend), run_case(case))
    assert verdict.is_finding()
    return find_remedy(examiner, case, spec(backend), verdict)


def steps_of(found):
    return [f"{change.kind}:{change.subject}" for change in found.changes]


@recorded
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("mul-add-widens-channel", ["skip_pass:fuse_elementwise_to_batchnorm"]),
        ("cumsum-negative-dim", ["positive_arguments:cumsum"]),
        ("max-pool-unbatched", ["leading_axis:max_pool2d"]),
        ("pad-int", ["result_cast:pad"]),
        ("write-through-view", ["copy_back:mul_"]),
    ],
)
def test_a_known_bug_gets_the_least_invasive_remedy(examiner, name, expected):
    found = remedy_for(examiner, read_case(CASES / f"known/{name}.json"), "coreml")
    assert steps_of(found) == expected
    assert found.values_checked
    assert FindingRecord().updated(remedy=found).remedy == found


def test_a_layout_and_a_correction_have_remedies_that_keep_the_backend(examiner, fake_backend):
    image = tensor(1, 2, 2, 3, strides=[12, 1, 6, 2])
    padded = remedy_for(examiner, program("t = pad(x, [1, 0])", x=image), "fake:wrong=pad,only=strided")
    assert steps_of(padded) == ["contiguous:pad"]
    corrected = remedy_for(examiner, program("t = var.correction(x, [0], correction=8)", x=tensor(12)), "coreml")
    assert (steps_of(corrected), corrected.is_last_resort) == (["factors_apart:var"], False)


def test_giving_up_fp16_or_the_delegate_altogether_is_called_a_last_resort():
    def said(*change):
        return str(Mending((Change(*change),), values_checked=True, lines_checked=True))

    assert said(RemedyKind.KEEP_FP32, "1 op", ("mul_0",)) == "keep 1 op in fp32"
    assert said(RemedyKind.KEEP_FP32, "every op") == "keep every op in fp32, as a last resort"
    assert said(RemedyKind.NO_DELEGATE, "xnnpack") == "lower without the delegate xnnpack, as a last resort"


def test_parts_that_fail_too_are_rewritten_in_turn_and_the_lines_run(examiner):
    case = program("t = rms_norm(x, [3], None, 0.1)", x=tensor(2, 3))
    found = remedy_for(examiner, case, "coreml")
    assert steps_of(found) == ["composite_parts:rms_norm", "decomposition:_fused_rms_norm"]
    scope = {"torch": torch, "F": torch.nn.functional, **leaves(case)}
    exec(found.lines, scope)
    torch.testing.assert_close(scope["t"], run_case(case).outputs[0])


@recorded
def test_a_wrong_value_that_only_passes_for_rounding_is_not_a_fix(examiner):
    found = remedy_for(examiner, program("t = rms_norm(x, [2])", x=tensor(2, data=[0.375, -3.0])), "coreml")
    assert found.changes[0].kind == "composite_parts"


@recorded
def test_the_lowest_target_that_works_is_taken(examiner):
    case = program("t = pixel_unshuffle(x, 2)", x=tensor(1, 1, 4, 4))
    oldest = spec("coreml:target=iOS15")
    found = RemedySearch(examiner, case, oldest, examiner.examine(case, oldest), SearchLog()).remedies()
    assert next(remedy for remedy in found if remedy.setting).lines.endswith(
        "minimum_deployment_target=ct.target.iOS16)"
    )


@recorded
def test_without_a_remedy_it_says_what_was_tried(examiner):
    found = remedy_for(examiner, program("t = digamma(x)", x=tensor(2)), "coreml")
    assert not found
    assert not found.lines
    assert str(found) == "no remedy works; tried: convert for iOS26 (unsupported); capture by export (unsupported)"


def test_a_rewrite_that_holds_at_one_size_only_is_rejected():
    case = program("n = sym_size.int(x, 0); r = arange(n); t = mul.Tensor(x, r)", x=tensor(3))
    assert [step.name for step in rewritten(case, [Change(RemedyKind.FOLD, "arange")]).steps] == ["clone", "mul"]
    case = program("t = narrow(x, 0, -1, 1)", x=tensor(3))
    change = [Change(RemedyKind.POSITIVE_ARGUMENTS, "narrow")]
    assert rewritten(case, change).steps[0].args == ["%x", 0, 2, 1]
    assert rewritten(replace(case, tensors={"x": tensor(3, dynamic={"0": 5})}), change) is None


def test_a_rewrite_that_changes_the_result_is_rejected():
    case = program("t = mul.Tensor(x, 1e30)", x=tensor(2))
    assert rewritten(case, [Change(RemedyKind.CLAMP_CONSTANT, "mul")]) is None


@needs_backend("ttnn")
def test_ttnn_gets_the_same_rewrites(examiner):
    found = remedy_for(examiner, read_case(CASES / "other/ttnn-transpose-vector.json"), "ttnn")
    assert steps_of(found) == ["drop:transpose"]
    assert found.values_checked == (examiner.examine(program("t = neg(x)", x=tensor(2)), spec("ttnn")).values_checked)


@needs_backend("burn")
def test_burn_gets_the_same_rewrites(examiner):
    case = program("a, b, c = chunk(x, 4)", ["c"], x=tensor(6))
    assert steps_of(remedy_for(examiner, case, "burn")) == ["composite_parts:chunk"]


def test_a_leading_axis_that_cannot_be_taken_off_again_is_no_remedy():
    case = program("t = stack([x, y])", x=tensor(), y=tensor())
    assert rewritten(case, [Change(RemedyKind.LEADING_AXIS, "stack")]).steps == case.steps
