"""`fuzz verify`: the variants of a case, what a patch does to each, and the status."""

import json
import shutil
from dataclasses import replace

import pytest
from support import CASES, constant, fuzz_here, needs_backend, only_with_all, program, spec, tensor

from fuzz.api.verification import CauseTrials, Verification
from fuzz.backends.coreml.releases import source_of
from fuzz.campaign.aiming import aim_at
from fuzz.case.document import to_line, write_case
from fuzz.case.model import Finding
from fuzz.case.outcomes import Outcome
from fuzz.cli.verify_view import as_json, markdown
from fuzz.eager.operators import named_arguments
from fuzz.eager.run import run_case
from fuzz.runner.aim import Aim, Edit, Mark
from fuzz.runner.patch_trial import failure_on_base, try_patch
from fuzz.runner.trials import Effect, Trial
from fuzz.runner.variants.draw import Variants
from fuzz.store.git import Git

needs_coreml = needs_backend("coreml")
LINE = Mark("f", "a.py", 2)
AIM = Aim(edits=(Edit("a.py", "f", range(9), (range(2, 3),)),))
SOME_CASE = replace(program("t = relu(x)", x=tensor(2)), finding=Finding("coreml", outcome="value", culprit="relu"))
FUSIONS = "coremltools/converters/mil/mil/passes/defs/optimize_activation.py"
SLOPE = "alpha=alpha_input_var.val,"


def leaky(slope, *shape):
    return program(f"a = mul.Tensor(x, {slope}); b = maximum(x, a)", x=tensor(*shape))


@needs_coreml
def test_variants_change_each_thing_that_half_a_patch_may_depend_on():
    norm = {name: constant(4, data=[1.0, 2.0, 3.0, 0.5]) for name in "gbmv"}
    text = "t = conv_transpose2d.input(x, w, groups=2); u = batch_norm(t, g, b, m, v, False, 0.1, 1e-5, False)"
    case = program(text, x=tensor(1, 2, 1, 1), w=constant(2, 2, 1, 1), **norm)
    variants = Variants(case, spec("coreml:precision=fp32"), ["precision"])
    drawn = [variants.draw(0, index) for index in range(120)]
    assert len({(to_line(case), str(options)) for case, options in drawn}) == len(drawn)
    assert all(run_case(case).outputs for case, _ in drawn)
    seen = {key: {options.options[key] for _, options in drawn} for key in ("frontend", "target", "precision")}
    assert (len(seen["frontend"]), len(seen["target"]) > 2, seen["precision"]) == (2, True, {"fp32"})
    grouped = [case for case, _ in drawn if named_arguments(case.steps[0]).get("groups", 1) > 1]
    assert len(grouped) > 0.7 * len(drawn)
    assert {2, 3, 4} < {named_arguments(case.steps[0])["groups"] for case in grouped}
    assert len({case.steps[0].name for case in grouped}) > 1
    scaled = [case for case in grouped[:15] if case.steps[-1].name == "mul"]
    assert [4, 1, 1] in [leaf.shape for case in scaled for leaf in case.tensors.values()]
    assert len({tuple(next(iter(case.tensors.values())).shape) for case in grouped}) > 10
    assert len({leaf.dtype for case in grouped for leaf in case.tensors.values()}) > 1


def test_variants_keep_a_slice_at_its_edge_while_it_grows():
    variants = Variants(program("t = narrow(x, 0, -1, 1)", x=tensor(2)), spec("coreml"), [])
    steps = [drawn[0].steps[-1] for index in range(80) if (drawn := variants.draw(0, index))]
    calls = [named_arguments(step) for step in steps if step.name == "narrow"]
    assert len({call["length"] for call in calls if call["start"] == -call["length"]}) > 3


def trial(effect, marks=(LINE,)):
    on_base = Outcome.AGREE if effect in (Effect.PASSES, Effect.BROKEN) else Outcome.VALUE
    return Trial(SOME_CASE, effect, on_base, frozenset(marks))


def verification(stored, variants, aim=AIM, **rest):
    return Verification("coreml", 0, aim, [CauseTrials("a|`cause`", [], stored, variants)], **rest)


CURED, REMAINS, UNCHECKED = trial(Effect.CURED), trial(Effect.REMAINS), trial(Effect.UNCHECKED)


@pytest.mark.parametrize(
    ("found", "status", "headline"),
    [
        (verification([CURED], [CURED, trial(Effect.FURTHER)]), 0, "cures"),
        (verification([CURED], [CURED, REMAINS]), 1, "does not cure"),
        (verification([CURED], [trial(Effect.BROKEN)]), 1, "breaks something else"),
        (verification([CURED], [CURED], generated_failures=[SOME_CASE]), 1, "breaks something else"),
        (verification([trial(Effect.REMAINS, ())], [trial(Effect.REMAINS, ())]), 125, "never ran"),
        (verification([REMAINS], [REMAINS], replace(AIM, native=("a.cpp",))), 125, "never ran"),
        (verification([CURED], [CURED], replace(AIM, passes=("fuse",))), 125, "could not be checked"),
        (verification([UNCHECKED], [CURED, CURED]), 125, "could not be checked"),
        (verification([CURED], [UNCHECKED, UNCHECKED]), 125, "could not be checked"),
        (verification([CURED], []), 125, "could not be checked"),
        (verification([], []), 125, "could not be checked"),
    ],
)
def test_status_0_needs_a_cure_that_was_seen_on_the_patched_lines(found, status, headline):
    assert (found.status, bool(found), json.loads(json.dumps(as_json(found)))["status"]) == (status, not status, status)
    assert headline in markdown(found).splitlines()[0]
    assert status != 125 or found.unchecked


@pytest.fixture
def checkout(tmp_path):
    """coremltools with a committed fault: the fusion of a leaky ReLU gets its slope wrong."""
    folder = tmp_path / "checkout"
    shutil.copytree(source_of(None).home / "coremltools", folder / "coremltools")
    (folder / ".gitignore").write_text("__pycache__\n*.so")
    edit(folder, SLOPE, "alpha=1 - alpha_input_var.val,")
    git = Git(folder)
    git.run("init", "-q")
    git.run("add", ".")
    git.run("commit", "--no-gpg-sign", "-qm", "A fault", **git.identity())
    return folder


def edit(folder, old, new):
    text = (folder / FUSIONS).read_text()
    assert old in text
    (folder / FUSIONS).write_text(text.replace(old, new))


@needs_coreml
@only_with_all
def test_each_case_shows_what_the_patch_did_to_it(examiner, checkout):
    edit(
        checkout,
        "1 - alpha_input_var.val,",
        "alpha_input_var.val if alpha_input_var.val < 0.3 else 0.3 * alpha_input_var.val,",
    )
    ones = {"x": tensor(1, 1, 1, 1), "a": constant(2, 1, 1), "b": constant(2, 1, 1)}
    effects = {
        Effect.CURED: leaky(0.25, 4),
        Effect.REMAINS: leaky(0.75, 2, 3),
        Effect.BROKEN: leaky(0.5, 4),
        Effect.PASSES: program("t = relu(x)", x=tensor(4)),
        Effect.FURTHER: program("t = mul.Tensor(x, a); u = add.Tensor(t, b)", **ones),
    }
    patched = spec(f"coreml@{checkout}")
    with aim_at(patched, (), "HEAD") as aim:
        assert failure_on_base(examiner, effects[Effect.PASSES], aim.on_base(patched)) is None
        failure = failure_on_base(examiner, effects[Effect.CURED], aim.on_base(patched))
        trials = [try_patch(examiner, case, patched, aim, [failure]) for case in effects.values()]
    assert failure.culprit == "fuse_leaky_relu"
    assert [trial.effect for trial in trials] == list(effects)
    assert set(aim.goals) <= trials[0].marks


@needs_coreml
def test_what_cannot_be_verified_is_said_before_anything_runs(tmp_path):
    (tmp_path / "coremltools").mkdir()
    (tmp_path / "coremltools/version.py").write_text(f'__version__ = "{source_of(None).version}"')
    git = Git(tmp_path)
    git.run("init", "-q")
    git.run("add", ".")
    git.run("commit", "--no-gpg-sign", "-qm", "A commit", **git.identity())
    write_case(SOME_CASE, tmp_path / "case.json")
    write_case(replace(SOME_CASE, origin="user-data"), tmp_path / "private.json")

    def said(name, status, backend=f"coreml@{tmp_path}", base="HEAD"):
        done = fuzz_here("verify", name, "--backend", backend, "--base", base, cwd=tmp_path, status=status)
        return done.stdout + done.stderr

    assert "--base needs a checkout" in said("case.json", 2, backend="coreml")
    assert 'no commit, branch or tag "mian"' in said("case.json", 2, base="mian")
    assert "own weights" in said("private.json", 2)
    assert "a finding of libtorch" in said(CASES / "other/libtorch-max-of-equals.json", 2)
    assert "has no findings.csv" in said("a-cause", 2)
    assert "nothing has changed" in said("case.json", 125)
