"""Nights in a scratch repository, against a copy of coremltools in which a pass is fixed, then broken again."""

import importlib.util
import itertools
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from nights import find, git
from support import EXAMPLE, ROOT, fuzz, real_processes

from fuzz.api.bisecting import Bisection, Release
from fuzz.backends.spec import Spec
from fuzz.case.display import program_text
from fuzz.case.reading import read_case
from fuzz.findings.result import Result
from fuzz.runner.drawing import drawn
from fuzz.store.shards import Shard

PASS = "coremltools/converters/mil/mil/passes/defs/optimize_elementwise_binary.py"


@pytest.fixture
def checkout(tmp_path):
    """Unbuilt: it has no native library."""
    package = Path(importlib.util.find_spec("coremltools").origin).parent
    shutil.copytree(package, tmp_path / "checkout/coremltools", ignore=shutil.ignore_patterns("*.so", "test", "tests"))
    return tmp_path / "checkout"


@real_processes  # a warm parent would keep the checkout's code from before it is edited
def test_nights_follow_a_finding_through_a_fix_and_a_regression(tmp_path, checkout):
    repository, original = tmp_path / "repository", (checkout / PASS).read_text()
    (repository / "corpus").mkdir(parents=True)
    shutil.copy(EXAMPLE, repository / "corpus")
    git(repository, "init", "--initial-branch", "main")
    git(repository, "add", ".")
    git(repository, "commit", "-m", "Start")

    options = "frontend=trace,precision=fp32,target=iOS17"
    firsts = (drawn(Spec.parse(f"coreml:{options}"), seed, 0, ("tanh",))[0] for seed in itertools.count())
    harmless = next(
        seed for seed, case in enumerate(firsts) if re.fullmatch(r"t0 = tanh.x0: f32\S*", program_text(case))
    )

    def night(status):
        git(repository, "clean", "-fdx")  # all that a night knows comes from the branch
        backend = f"coreml@{checkout}:{options}"
        flags = ("--cases", 1, "--seed", harmless, "--ops", "tanh", "--jobs", 1, "--no-compare")
        return fuzz("nightly", "-b", backend, *flags, cwd=repository, status=status).stdout

    (checkout / PASS).write_text(original + "\nfuse_elementwise_to_batchnorm.apply = lambda self, program: None\n")
    summary = night(0)
    assert "0 new, 0 regressed, 1 fixed, 0 known" in summary and "fixed upstream, not released" in summary
    (checkout / PASS).write_text(original)
    assert "0 new, 1 regressed, 0 fixed, 0 known" in night(1)
    assert len(ElementTree.parse(repository / "results/junit.xml").findall(".//failure")) == 1
    assert (repository / "results/index.html").exists()
    assert not git(repository, "status", "--porcelain", "corpus")
    assert [len(git(repository, "log", "--oneline", branch).splitlines()) for branch in ("main", "fuzz-nightly")] == [
        1,
        3,
    ]
    assert ",regressed," in git(repository, "show", "fuzz-nightly:results/findings.csv")


def test_a_broken_harness_outranks_a_new_cause(tmp_path):
    find(shard := Shard.at(tmp_path / "shards/mac"), "a1")
    shard.end(["coreml fails its trivial case"])
    said = fuzz("nightly", "--from", "shards", "--no-commit", cwd=tmp_path, status=125).stdout
    assert "1 new" in said and "mac: coreml fails its trivial case" in said


def test_the_workflow_uses_no_action_on_node_20():
    first_on_24 = {"checkout": 5, "setup-python": 6, "cache": 5, "upload-artifact": 6, "download-artifact": 7}
    used = re.findall(r"uses: actions/([\w-]+)@v(\d+)", (ROOT / ".github/workflows/nightly.yml").read_text())
    assert {name for name, _ in used} == first_on_24.keys()
    assert [name for name, major in used if int(major) < first_on_24[name]] == []


def test_bisect_calls_neither_a_broken_release_nor_another_failure_bad():
    case = read_case(EXAMPLE)

    def on(version, outcome, signature=None):
        return Release(version, Result(case, None, "coreml", version, "interpreter", outcome, signature=signature))

    same = case.finding.signature
    releases = [
        on("1", "error", "other"),
        Release("2", None),
        on("3", "shape", same),
        on("4", "unchecked"),
        on("5", "agree"),
    ]
    found = Bisection(releases)
    assert list(map(found.verdict, releases)) == ["other", "unknown", "bad", "unknown", "good"]
    assert (found.first_bad, found.first_fixed) == ("3", "5")
