"""`run --pass` and `--diff`."""

import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
from support import constant, fuzz, needs_backend, program, spec, tensor

import fuzz as api
from fuzz.backends.coreml.checkout import VARIABLE
from fuzz.backends.coreml.releases import source_of
from fuzz.backends.library import Library
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.aiming import aim_at
from fuzz.campaign.edits import changes_in
from fuzz.campaign.events import Finished, Plan
from fuzz.campaign.ledger import Ledger
from fuzz.case.outcomes import Outcome
from fuzz.cli.campaign_view import watch
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.aim import Aim, Edit, Mark
from fuzz.runner.aimed import probe_aimed
from fuzz.runner.replies import Aside, Probed
from fuzz.store.git import Git

needs_coreml = needs_backend("coreml")
LIBRARY = Library(Path(), "coremltools", True, "register_pass", "register_torch_op")
SOURCE = textwrap.dedent('''\
    LIMIT = 3
    PIPELINE = ["common::fold"]
    @register_torch_op(torch_alias=["clip", "clamp.tensor"])
    def clamp(x):
        """Words."""
        if x > LIMIT:
            return 0
        y = f(x,
              1)
        return y
    @register_pass(namespace="common")
    class fuse(Base):
        size = 1
        def apply(self):
            return 2
''')


@pytest.mark.parametrize(
    ("old", "new", "lines"),
    [
        ("Words.", "Other words.", {}),
        ("return y", "return (y)  # why", {}),
        ("  1)", "  2)", {"clamp": [8]}),
        ("    if x > LIMIT:\n        return 0\n", "", {"clamp": [6]}),
        ("    y = f", "        y = f", {"clamp": [8]}),
        ("LIMIT = 3", "LIMIT = 4", {"clamp": [6]}),
        ("clamp(x)", "clamp(x, z=1)", {"clamp": [6]}),
        ("size = 1", "size = 2", {"fuse.apply": [15]}),
    ],
)
def test_a_change_is_traced_to_the_statements_that_show_it(old, new, lines):
    found = changes_in("a.py", SOURCE.encode(), SOURCE.replace(old, new).encode(), LIBRARY)
    assert {edit.function: [span.start for span in edit.statements] for edit in found.edits} == lines
    assert found.ops == ({"clamp", "clip"} if "clamp" in lines else set())
    assert found.passes == ({"fuse"} if "fuse.apply" in lines else set())


def commit(folder):
    git = Git(folder)
    git.run("init", "-q")
    git.run("add", ".")
    git.run("-c", "user.name=t", "-c", "user.email=t@localhost", "commit", "--no-gpg-sign", "-qm", "A commit")
    return git


@pytest.fixture
def toy(tmp_path):
    """Enough of a checkout to aim at, though not to run."""
    (tmp_path / "coremltools").mkdir()
    (tmp_path / "coremltools/version.py").write_text(f'__version__ = "{source_of(None).version}"')
    (tmp_path / "coremltools/a.py").write_text(SOURCE)
    return tmp_path


def aim_of(folder, ref, passes=()):
    with aim_at(Spec("coreml", str(folder)), passes, ref) as aim:
        return aim


@needs_coreml
def test_a_diff_has_commits_edits_and_new_files_but_not_what_the_other_branch_gained(toy):
    git = commit(toy)
    git.run("checkout", "-qb", "theirs")
    (toy / "coremltools/theirs.py").write_text("def theirs(): return 1")
    commit(toy).run("checkout", "-q", "-")
    (toy / "coremltools/a.py").write_text(edited := SOURCE.replace("::fold", "::fuse"))
    (toy / "README.md").write_text("Words")
    commit(toy)
    (toy / "coremltools/a.py").write_text(edited.replace("return y", "return -y"))
    (toy / "coremltools/new file.py").write_text("def helper(): return 1")
    aim = aim_of(toy, "theirs")
    assert ([edit.function for edit in aim.edits], aim.passes) == (["clamp", "helper"], ("fuse",))
    assert [reason.partition(":")[0] for reason in aim.left_out] == ["README.md", "coremltools/a.py"]


@needs_coreml
def test_what_cannot_be_aimed_at_is_refused_with_the_reason(toy):
    def refused(words, ref, passes=()):
        with pytest.raises(BackendError, match=words):
            aim_of(toy, ref, passes)

    refused("not in a git repository", "HEAD")
    commit(toy)
    refused('no commit, branch or tag "--help"', "--help")
    refused("nothing has changed", "HEAD")
    refused(r'no graph pass "fuze"; did you mean fuse\?', None, ["fuze"])
    assert aim_of(toy, None, ["common::fuse"]).passes == ("fuse",)
    (toy / "coremltools/a.py").write_text(SOURCE + "# why")
    refused("nothing to aim at .*a.py: only comments", "HEAD")
    (toy / "coremltools/a.py").write_text(SOURCE + "def (")
    refused("a.py is not valid Python", "HEAD")
    with pytest.raises(BackendError, match="needs a checkout"):
        api.run("coreml", diff="main")
    assert "cannot be aimed" in fuzz("run", "-b", "control", "--pass", "fuse", cwd=toy, status=2).stderr


@pytest.mark.parametrize(
    ("probed", "checked"),
    [
        (Probed(Outcome.AGREE), False),
        (Probed(Outcome.UNCHECKED, marks={Mark("fuse")}), False),
        (Probed(Outcome.ERROR, marks={Mark("fuse")}, aside=Aside.INHERITED), False),
        (Probed(Outcome.AGREE, marks={Mark("fuse")}), True),
    ],
)
def test_only_a_checked_case_counts_as_reaching_the_target(tmp_path, capsys, probed, checked):
    control = spec("control")
    plan = Plan((control,), tmp_path / "c", tmp_path / "r", 0, cases=2, aims={str(control): Aim(("fuse",))})
    ledger = Ledger(plan)
    for result in (Probed(Outcome.AGREE), probed):
        ledger.probed(ledger.targets[0], ledger.tally(ledger.targets[0], resolve(control).status()), result)
    assert watch(plan, [Finished("", 1, ledger.tallies, {}, 0, False, ledger.close())]).checked == checked
    said = capsys.readouterr()
    assert ("No new causes" in said.out, "says nothing about it" in said.err) == (checked, not checked)


@pytest.mark.parametrize(
    ("aim", "reached"),
    [
        (Aim(("fuse", "other")), Mark("fuse")),
        (
            Aim(edits=tuple(Edit("a.py", name, range(9), (range(2, 3),)) for name in ("f", "other"))),
            Mark("f", "a.py", 2),
        ),
    ],
)
def test_every_pass_and_changed_function_must_be_reached(tmp_path, capsys, aim, reached):
    control = spec("control")
    plan = Plan((control,), tmp_path / "c", tmp_path / "r", 0, cases=1, aims={str(control): aim})
    ledger = Ledger(plan)
    (target,) = ledger.targets
    ledger.probed(target, ledger.tally(target, resolve(control).status()), Probed(Outcome.AGREE, marks={reached}))
    assert not watch(plan, [Finished("", 1, ledger.tallies, {}, 0, False, ledger.close())]).checked
    assert "reached other, so" in capsys.readouterr().err


@needs_coreml
def test_a_checkout_takes_only_native_modules_from_the_wheel(toy):
    (toy / "coremltools/__init__.py").touch()
    (toy / "coremltools/version.py").unlink()
    code = (
        "import importlib.util, fuzz.backends.coreml.checkout as checkout; checkout.import_checkout()\n"
        "for name in ('a', 'version', 'proto', 'libmodelpackage'):\n"
        "    print(importlib.util.find_spec('coremltools.' + name) is not None)"
    )
    done = subprocess.run(
        [sys.executable, "-P", "-c", code], env=os.environ | {VARIABLE: str(toy)}, capture_output=True, text=True
    )
    assert done.stdout.split() == ["True", "False", "False", "True"], done.stderr


@needs_coreml
def test_a_planted_fault_is_told_from_one_that_the_base_has_too(examiner, tmp_path):
    shutil.copytree(source_of(None).home / "coremltools", tmp_path / "coremltools")
    (tmp_path / ".gitignore").write_text("__pycache__\n*.so")
    commit(tmp_path)
    file = tmp_path / "coremltools/converters/mil/mil/passes/defs/optimize_activation.py"
    file.write_text(file.read_text().replace("alpha=alpha_input_var.val,", "alpha=1 - alpha_input_var.val,"))
    checkout = spec(f"coreml@{tmp_path}")
    leaky = program("a = mul.Tensor(x, 0.25); b = maximum(x, a)", x=tensor(4))
    ones = {"x": tensor(1, 1, 1, 1), "a": constant(2, 1, 1), "b": constant(2, 1, 1)}
    old = program("t = mul.Tensor(x, a); u = add.Tensor(t, b)", **ones)
    with aim_at(checkout, (), "HEAD") as aim:
        new, inherited, plain = (
            probe_aimed(examiner, case, checkout, Knowledge(), aim)
            for case in (leaky, old, program("t = relu(x)", x=tensor(4)))
        )
    assert new.hit.is_regression and new.hit.identity.symptom.graph_pass == "fuse_leaky_relu"
    assert len(aim.goals) == 2 and set(aim.goals) <= new.marks
    assert (inherited.aside, inherited.hit) == (Aside.INHERITED, None)
    assert (plain.outcome, plain.marks) == (Outcome.AGREE, set())
