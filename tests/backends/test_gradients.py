"""LibTorch and Burn."""

import contextlib
import functools

import pytest
import torch
from support import CASES, fuzz, needs_backend, program, recorded, spec, tensor

from fuzz.backends.burn.adapter import status_from
from fuzz.backends.burn.lowering import rows_for
from fuzz.backends.burn.releases import NEWEST
from fuzz.backends.registry import resolve
from fuzz.case.reading import read_case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.investigate import investigate
from fuzz.reports.bug_report import repro
from fuzz.sources.generator.stream import generate_case

burn = needs_backend("burn")
wgpu = needs_backend("burn:device=wgpu")
DICE = read_case(CASES / "other/burn-dice-loss.json")


def test_libtorchs_own_backward_is_checked_and_the_reducer_keeps_the_gradient(examiner):
    found = investigate(examiner, read_case(CASES / "other/libtorch-max-of-equals.json"), spec("libtorch"))
    assert found.case.finding.outcome == "gradient"
    assert found.case.tracked


def test_libtorch_is_unchecked_where_its_autodiff_took_no_part(examiner):
    case = program("t = cumprod(x, 0)", x=tensor(3, requires_grad=True))
    assert examiner.examine(case, spec("libtorch")).outcome == "unchecked"


def test_every_burn_row_is_for_an_overload_that_torch_has():
    rows = rows_for(NEWEST.minor)
    assert "aten.conv2d.default" in rows
    for op in rows:
        assert isinstance(functools.reduce(getattr, op.split("."), torch.ops), torch._ops.OpOverload), op


@recorded
@pytest.mark.parametrize(
    ("text", "shape", "outcome", "stage"),
    [
        ("t = relu(x)", [2], "agree", None),
        ("t = narrow(x, 0, 1, 0)", [2], "unsupported", "check"),
        ("t = lgamma(x)", [2], "unchecked", None),
    ],
)
def test_burns_refusals_and_our_missing_lowerings_are_not_bugs(examiner, text, shape, outcome, stage):
    verdict = examiner.examine(program(text, x=tensor(*shape)), spec("burn"))
    assert (verdict.outcome, verdict.failure and verdict.failure.stage) == (outcome, stage)


@burn
@pytest.mark.parametrize("options", ["device=libtorch,operands=move", "device=rust,operands=clone"])
def test_burn_runs_what_is_generated(examiner, options):
    chosen = spec(f"burn:{options}")
    profile = resolve(chosen).profile()
    verdicts = [examiner.examine(generate_case(0, index, profile), chosen) for index in range(300)]
    assert sum(verdict.outcome == "agree" for verdict in verdicts) > 200
    assert [verdict.detail for verdict in verdicts if verdict.shortfall == "worker"] == []


@burn
def test_the_dice_loss_agrees_on_the_newest_burn(examiner):
    assert examiner.examine(DICE, spec("burn")).outcome == "agree"


@needs_backend("burn@0.13.2")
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
    profile = resolve(chosen).profile()
    verdicts = [examiner.examine(generate_case(0, index, profile), chosen) for index in range(5)]
    assert sum(verdict.values_checked for verdict in verdicts) >= 3


@wgpu
def test_a_reproducer_reads_the_gradients_that_fusion_would_never_compute(own_examiner):
    case = program("t = upsample_bilinear2d.vec(x, [5, 7], False, None)", x=tensor(1, 1, 1, 1, requires_grad=True))
    verdict, text = repro(own_examiner, case, spec("burn:device=wgpu"), as_issue=False)
    assert verdict.failure and ".grad(&gradients)" in text


@pytest.mark.parametrize(
    ("software", "evidence", "caveat"), [(True, "software", "not on a GPU"), (False, "device", "GPU")]
)
def test_wgpu_says_what_it_ran_on(software, evidence, caveat):
    status = status_from({"name": "Some adapter", "api": "vulkan", "driver": "", "software": software}, "0.22.1")
    assert status.evidence == evidence and caveat in status.caveat and "Some adapter" in status.caveat
    assert "mesa-vulkan-drivers" in status_from({"problem": "no adapter"}, "0.22.1").advice
