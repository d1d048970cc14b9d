"""Dynamic shapes, compression, images and complex numbers, from a case to its printed test."""

from dataclasses import replace

import numpy as np
import pytest
from support import constant, program, spec, tensor

from fuzz.backends.coreml.schemes import COMPRESS
from fuzz.backends.spec import BackendError
from fuzz.case.model import Array
from fuzz.diagnose.investigate import investigate
from fuzz.findings.stored import identity_of
from fuzz.reports.bug_report import repro

WEIGHTS = (np.random.default_rng(0).normal(size=40 * 64) / 4).round(3).tolist()
LINEAR = program("t = linear(x, w)", x=tensor(1, 64, data=WEIGHTS[:64]), w=constant(40, 64, data=WEIGHTS))
RANGE = {"min": 2, "max": 9}


def called_at(case, **shapes):
    return replace(case, calls=[{name: Array(dtype="float32", shape=shape) for name, shape in shapes.items()}])


def reduced(examiner, case, backend):
    found = investigate(examiner, case, spec(backend))
    _, script = repro(examiner, found.case, found.spec, as_issue=False)
    assert "it fails with" in " ".join(script.replace("#", "").split())
    return found, script


def test_a_resize_from_dynamic_sizes_keeps_them_and_its_test_has_them(examiner):
    x = tensor(1, 3, 8, 7, flexible={"2": RANGE, "3": RANGE})
    case = program("a = relu(x); t = upsample_bilinear2d.vec(a, [5, 5], False, None); u = neg(t)", x=x)
    found, script = reduced(examiner, called_at(case, x=[1, 3, 4, 9]), "coreml")
    assert [step.name for step in found.case.steps] == ["upsample_bilinear2d"]
    assert found.verdict.outcome == "error" and "ct.RangeDim" in script


def test_inputs_that_vary_together_share_a_range(examiner):
    case = program("t = add.Tensor(x, y)", **dict.fromkeys("xy", tensor(7, 2, flexible={"0": RANGE})))
    case = called_at(case, x=[3, 2], y=[3, 2])
    assert examiner.examine(case, spec("coreml")).outcome == "agree"
    assert "it passes" in repro(examiner, case, spec("coreml"), as_issue=False)[1]


def test_tracing_follows_a_size_into_a_resize(examiner):
    text = "n = sym_size.int(x, 2); t = upsample_nearest1d.vec(c, [n], None)"
    case = called_at(program(text, x=tensor(1, 1, 7, flexible={"2": RANGE}), c=constant(1, 1, 2)), x=[1, 1, 4])
    assert examiner.examine(case, spec("coreml"), diagnose=True).shortfall is None


@pytest.mark.parametrize(
    "scheme", ["quantise-int4-block8", "palettise-4bit-group4", "prune-2of4+quantise", "threshold+palettise-6bit"]
)
def test_the_loss_that_a_scheme_allows_is_no_finding(examiner, scheme):
    assert examiner.examine(LINEAR, spec(f"coreml:target=iOS18,compress={scheme}")).outcome == "agree"


def test_a_wrong_weight_is_blamed_on_its_step_and_keeps_only_the_words_that_matter(examiner):
    found, script = reduced(examiner, LINEAR, "coreml:target=iOS18,compress=palettise-4bit-group16-scaled")
    assert (found.verdict.outcome, found.verdict.graph_pass) == ("value", "palettize_weights")
    assert found.spec.options["compress"] == "palettise-group16-scaled" and "cto.palettize_weights" in script
    known = identity_of(found.case)
    for words, is_explained in ((("palettise", "2bit", "group16", "scaled"), True), (("palettise",), False)):
        assert (
            known.find_in(replace(known, trigger=replace(known.trigger, settings=words))) is not None
        ) == is_explained


def test_an_option_that_a_fault_does_not_need_is_dropped(examiner):
    case = program("a = pow.Tensor_Scalar(x, 2); t = sqrt(a)", x=tensor(1, 3, 2, 2, data=[*range(-6, 6)]))
    found = investigate(examiner, case, spec("coreml:target=iOS18,compress=quantise,image=bgr"))
    assert (found.spec, found.verdict.graph_pass) == (spec("coreml"), "fuse_pow2_sqrt")


@pytest.mark.parametrize(
    ("image", "shape"), [("rgb", (1, 3, 2, 2)), ("bgr-last", (1, 2, 2, 3)), ("grey", (1, 1, 4, 3))]
)
def test_an_image_is_fed_as_pixels(examiner, image, shape):
    case, backend = program("t = tanh(x)", x=tensor(*shape, data=[*range(-6, 6)])), spec(f"coreml:image={image}")
    assert examiner.examine(case, backend, diagnose=True).outcome == "agree"
    assert "it passes" in repro(examiner, case, backend, as_issue=False)[1]
    assert examiner.examine(program("t = tanh(x)", x=tensor(*shape, data=[0.01] * 12)), backend).outcome == "skipped"


def test_a_program_may_begin_and_end_in_complex_numbers(examiner):
    z = tensor(4, dtype="complex64", data=[[1, 2], [0, -1], [3, 0.5], [-2, 1]])
    verdict = examiner.examine(program("t = fft_fft(z)", z=z), spec("coreml"))
    assert verdict.outcome in ("agree", "precision") and verdict.values_checked
    refused = examiner.examine(program("t = flip(z, [0])", z=z), spec("coreml"))
    assert (refused.outcome, refused.named) == ("unsupported", "complex operand")


def test_a_wrong_word_is_named():
    with pytest.raises(BackendError, match=r'compress: quantise has no word "4bit" .*int4'):
        spec("coreml:compress=quantise-4bit")
    assert COMPRESS.plainer("prune-most+quantise") == ["", "quantise", "prune-most", "prune+quantise"]


def test_a_setting_that_is_declined_does_not_pass_for_a_broken_worker(examiner):
    assert examiner.examine(LINEAR, spec("coreml")).outcome == "agree"
    examiner.fresh(spec("coreml"))
    assert examiner.examine(LINEAR, spec("coreml:skip=palettize_weights")).outcome == "skipped"


def test_a_constant_that_fp16_keeps_from_being_zero_is_only_rounded(examiner):
    case = program("t = stack([a, x])", a=constant(2, data=[-3e-9, 1e-10]), x=tensor(2))
    assert examiner.examine(case, spec("coreml:precision=fp16")).outcome in ("agree", "precision")


def test_a_result_that_stays_in_half_precision_has_a_test_that_fails(examiner):
    case = program("h = to.dtype(x, 'torch.float16'); t = softmax.int(h, 0, 'torch.float32')", x=tensor(2))
    assert reduced(examiner, case, "coreml")[0].verdict.outcome == "dtype"
