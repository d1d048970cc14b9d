"""A night exits 0 only if every backend and every shard did its work, and its work is never lost."""

import os
import subprocess

import pytest
import yaml
from nights import BRANCH, Project, find, git
from support import COMMAND, ROOT, fuzz, fuzz_here

from fuzz.store.shards import Shard

JOBS = yaml.safe_load((ROOT / ".github/workflows/nightly.yml").read_text())["jobs"]
(MERGE_STEP,) = [step for step in JOBS["merge"]["steps"] if step.get("id") == "night"]
#: Refuses a push that changes a workflow on an existing branch, as GitHub is reported to.
WORKFLOW_GUARD = 'read old new ref; [ "$ref" = refs/heads/main ] || git diff --quiet "$old" "$new" -- .github/workflows'


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def shard_with(folder, *signatures):
    find(shard := Shard.at(folder), *signatures).update()
    shard.end([])
    return folder


def install_hook(repository, script):
    (repository / "hooks").mkdir(exist_ok=True)
    (repository / "hooks/pre-receive").write_text(f"#!/bin/sh\n{script}\n")
    (repository / "hooks/pre-receive").chmod(0o755)


def test_a_backend_that_ran_no_case_fails_the_night(tmp_path):
    backends = ("-b", "control", "-b", "libtorch")  # the time is up before the first one's first case has run
    done = fuzz("nightly", *backends, "--time", "0.005s", "--jobs", 1, "--no-compare", cwd=tmp_path, status=125)
    assert "libtorch was broken, or judged no case" in done.stdout


def test_a_shard_that_never_began_or_is_missing_fails_the_night(project, tmp_path):
    healthy, only_checked_out = shard_with(tmp_path / "healthy", "a2"), project.clone().folder
    flags = ("--from", healthy, "--from", only_checked_out, "--from", tmp_path / "mac")
    said = fuzz_here("nightly", *flags, "--push", cwd=project.operator.folder, status=125).stdout
    assert f"{only_checked_out.name}: it never began" in said and "mac: it is missing" in said
    assert "healthy:" not in said and "a2" in project.rows()


def test_a_shallow_clone_finds_no_false_conflict(project, tmp_path):
    (project.operator.folder / "code.py").write_text("one")
    project.operator.commit()
    project.operator.night()
    (project.operator.folder / "code.py").write_text("two")
    project.operator.commit()
    git(tmp_path, "clone", "--quiet", "--template=", "--depth", "1", project.origin.as_uri(), "shallow")
    shard = shard_with(tmp_path / "shard", "a2")
    done = fuzz_here("nightly", "--from", shard, "--push", cwd=tmp_path / "shallow", status=0)
    assert "both changed" not in done.stdout and project.text("code.py") == "two"


def test_a_refused_change_of_the_workflows_stops_no_night(project):
    project.operator.night()
    install_hook(project.origin, WORKFLOW_GUARD)
    (project.operator.folder / ".github/workflows").mkdir(parents=True)
    (project.operator.folder / ".github/workflows/new.yml").write_text("on: push")
    project.operator.commit()
    for signature in ("c1", "d1"):
        report = project.operator.night(signature)
        assert not report.problems and "is not merged in" in report.summary
    assert {"c1", "d1"} <= project.rows().keys()


def test_every_shard_is_expected_and_uploads_after_a_timeout():
    shards = JOBS["fuzz"]
    assert MERGE_STEP["env"]["SHARDS"].split() == [row["shard"] for row in shards["strategy"]["matrix"]["include"]]
    *work, copy, upload = shards["steps"]
    limits = [step["timeout-minutes"] for step in work if "run" in step]
    assert sum(limits) + 10 <= shards["timeout-minutes"]
    assert copy["if"] == upload["if"] == "${{ always() }}"


@pytest.mark.parametrize("refused", [True, False])
def test_the_workflow_keeps_a_night_that_was_not_pushed(project, tmp_path, refused):
    runner, temporary = project.clone().folder, tmp_path / "runner"
    shard_with(temporary / "shards/one", "c1")
    (runner / "scripts").mkdir()
    (runner / "scripts/nightly").write_text(f'#!/bin/sh\nexec {subprocess.list2cmdline(COMMAND)} nightly "$@"\n')
    (runner / "scripts/nightly").chmod(0o755)
    install_hook(project.origin, f"exit {int(refused)}")
    files = {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    variables = os.environ | files | {"RUNNER_TEMP": temporary, "SHARDS": "one"}
    subprocess.run(["bash", "-e", "-c", MERGE_STEP["run"]], cwd=runner, env=variables, check=True, capture_output=True)

    assert files["GITHUB_OUTPUT"].read_text().split() == (["status=125"] if refused else ["status=1", "pushed=true"])
    assert ("was not pushed" in files["GITHUB_STEP_SUMMARY"].read_text()) == refused
    if refused:
        install_hook(project.origin, "exit 0")
        fuzz_here("nightly", "--from", temporary / "night", "--push", cwd=project.clone().folder, status=1)
    assert "corpus/c1.json" in git(project.origin, "ls-tree", "-r", BRANCH)
