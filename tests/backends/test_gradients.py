"""LibTorch and Burn."""

import contextlib

import pytest
from support import CASES, fuzz, is_ready, needs, program, spec, tensor

from fuzz.backends.burn.adapter import status_from
from fuzz.backends.burn.lowering import rows_for
from fuzz.backends.burn.releases import NEWEST
from fuzz.backends.registry import find_backend
from fuzz.case.reading import read_case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.investigate import investigate
from fuzz.reports.bug_report import repro
from fuzz.sources.generator.stream import generate_case

burn = needs("`fuzz backends --install burn`", is_ready("burn"))
wgpu = needs("`fuzz backends --install burn:device=wgpu`", is_ready("burn:device=wgpu"))
DICE = read_case(CASES / "other/burn-dice-loss.json")


def test_libtorchs_own_backward_is_checked_and_the_reducer_keeps_the_gradient(examiner):
    found = investigate(examiner, read_case(CASES / "other/libtorch-max-of-equals.json"), spec("libtorch"))
    assert found.case.finding.outcome == "gradient"
    assert found.case.tracked


def test_libtorch_is_unchecked_where_its_autodiff_took_no_part(examiner):
    case = program("t = cumprod(x, 0)", x=tensor(3, requires_grad=True))
    assert examiner.examine(case, spec("libtorch")).outcome == "unchecked"


def test_burn_has_rows_for_enough_ops():
    names = {op.split(".")[1] for op in rows_for(NEWEST.minor)}
    assert len(names) >= 60 and "conv2d" in names


@burn
@pytest.mark.parametrize("options", ["device=libtorch,operands=move", "device=rust,operands=clone"])
def test_burn_runs_what_is_generated(examiner, options):
    chosen = spec(f"burn:{options}")
    profile = find_backend("burn").profile(chosen)
    verdicts = [examiner.examine(generate_case(0, index, profile), chosen) for index in range(300)]
    assert sum(each.outcome == "agree" for each in verdicts) > 200
    assert [each.detail for each in verdicts if each.shortfall == "worker"] == []


@burn
def test_the_dice_loss_agrees_on_the_newest_burn(examiner):
    assert examiner.examine(DICE, spec("burn")).outcome == "agree"


@pytest.mark.skipif(not is_ready("burn@0.13.2"), reason="needs `fuzz backends --install burn@0.13.2`")
def test_the_dice_loss_panics_in_burns_own_frame_on_0_13(examiner):
    found = investigate(examiner, DICE, spec("burn@0.13.2"))
    assert "doesn't match the broadcast shape" in found.case.finding.summary
    assert "burn_tch" in found.case.finding.signature
    assert len(found.case.steps) <= 3


def test_without_cargo_one_line_says_what_to_install(tmp_path):
    done = fuzz("backends", "--install", "burn", status=2, PATH=str(tmp_path), FUZZ_CACHE=str(tmp_path))
    assert "rustup" in done.stderr and len(done.stderr.splitlines()) == 1


@pytest.fixture
def own_examiner():
    """A worker on Wgpu polls its device while it is idle, so it must not outlast the test."""
    with contextlib.closing(Examiner()) as examiner:
        yield examiner


@wgpu
@pytest.mark.parametrize("fusion", ["on", "off"])
def test_the_dice_loss_and_generated_cases_run_on_wgpu(own_examiner, fusion):
    examiner, chosen = own_examiner, spec(f"burn:device=wgpu,fusion={fusion}")
    assert examiner.examine(DICE, chosen).outcome == "agree"
    profile = find_backend("burn").profile(chosen)
    verdicts = [examiner.examine(generate_case(0, index, profile), chosen) for index in range(5)]
    assert sum(each.values_checked for each in verdicts) >= 3


@wgpu
def test_a_reproducer_reads_the_gradients_that_fusion_would_never_compute(own_examiner):
    case = program("t = upsample_bilinear2d.vec(x, [5, 7], False, None)", x=tensor(1, 1, 1, 1, requires_grad=True))
    verdict, text = repro(own_examiner, case, spec("burn:device=wgpu"), as_issue=False)
    assert verdict.failure and ".grad(&gradients)" in text


@pytest.mark.parametrize(
    ("software", "evidence", "said"), [(True, "software", "not on a GPU"), (False, "device", "GPU")]
)
def test_wgpu_says_what_it_ran_on(software, evidence, said):
    status = status_from({"name": "Some adapter", "api": "vulkan", "driver": "", "software": software}, "0.22.1")
    assert status.evidence == evidence and said in status.caveat and "Some adapter" in status.caveat
    assert "mesa-vulkan-drivers" in status_from({"problem": "no adapter"}, "0.22.1").advice
