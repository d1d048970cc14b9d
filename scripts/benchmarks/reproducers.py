"""Runs each case's printed program, with none of our code, and checks that it fails as the case does."""

import contextlib
import functools
import os
import random
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from subprocess import PIPE

import typer

from benchmarks.common import ROOT
from fuzz.api.selection import specs_for
from fuzz.backends.burn import install
from fuzz.backends.burn.releases import RELEASES
from fuzz.backends.registry import find_backend, status_of
from fuzz.backends.spec import Spec
from fuzz.campaign.inside.examiner import Examiner
from fuzz.campaign.inside.write_up import repro
from fuzz.case.model import Case
from fuzz.case.reading import read_case
from fuzz.oracle.verdict import Verdict

#: What a program says for a silent fault. Off macOS, one for a Core ML value fault can only print the MIL program.
_SILENT = r"AssertionError|assert |predict\(\) needs macOS|where PyTorch gives|assertion `left == right`|no gradient"


def shows_its_fault(examiner: Examiner, case: Case) -> str:
    """Empty if it does, else what happened."""
    spec = specs_for(case, [])[0]
    if spec.name == "burn" and case.finding:
        spec = Spec(spec.name, case.finding.version, spec.options)
    verdict, text = repro(examiner, case, spec, as_issue=False)
    if not verdict.is_finding():
        return f"the case itself gives {verdict.outcome}"
    with tempfile.TemporaryDirectory() as folder:
        status, said = _run(text, Path(folder), spec)
    return "" if _is_the_same(verdict, status, said) else f"status {status}: {said[-400:]}"


def _run(text: str, folder: Path, spec: Spec) -> tuple[int, str]:
    command = _rust(text, folder, spec) if spec.name == "burn" else _python(text, folder)
    if command[1:] == ["test_case.py"]:
        forker = _forker(*re.findall(r"^import ([\w.]+)", text, re.MULTILINE))
        assert forker.stdin and forker.stdout
        print(folder / command[1], file=forker.stdin, flush=True)
        return int(forker.stdout.readline()), (folder / "said").read_text(errors="replace")
    environment = os.environ | dict(find_backend(spec.name).launch(spec).environment)
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, errors="replace")
    return done.returncode, done.stdout + done.stderr


@functools.cache
def _forker(*modules: str) -> subprocess.Popen[str]:
    """It ends when its input closes, with this process."""
    command = [sys.executable, "-I", str(Path(__file__).with_name("forker.py")), *modules]
    return subprocess.Popen(command, stdin=PIPE, stdout=PIPE, stderr=subprocess.DEVNULL, text=True)


def _is_the_same(verdict: Verdict, status: int, said: str) -> bool:
    if verdict.outcome == "crash":
        return status < 0 or "Signal: " in said
    if verdict.failure is None:
        return status > 0 and re.search(_SILENT, said) is not None
    words = iter(re.findall("[a-z]+", said.lower().replace("\\n", " ")))
    return status > 0 and all(word in words for word in verdict.gist.split())


def _python(text: str, folder: Path) -> list[str]:
    (folder / "test_case.py").write_text(text)
    return [sys.executable, *["-m", "pytest", "-q", "--tb=short"] * ("def test_" in text), "test_case.py"]


def _rust(text: str, folder: Path, spec: Spec) -> list[str]:
    """Built with the worker's lock file and target folder, so that Burn is not built again."""
    release = RELEASES[status_of(spec).version]
    source = install.CRATE / "releases" / release.manifest
    manifest = re.sub(r"\[lib\].*?\n\n", "", (source / "Cargo.toml").read_text(), flags=re.DOTALL)
    (folder / "src").mkdir()
    (folder / "src/main.rs").write_text(text)
    (folder / "Cargo.toml").write_text(manifest)
    shutil.copy(source / "Cargo.lock", folder)
    return ["env", *(f"{key}={it}" for key, it in install.cargo_variables(release).items()), "cargo", "run", "--quiet"]


def main(corpus: Path = ROOT / "corpus", pattern: str = "*", sample: int = 0, seed: int = 1) -> None:
    paths, counts = sorted(corpus.glob(f"{pattern}.json")), Counter[str]()
    with contextlib.closing(Examiner()) as examiner:
        for path in random.Random(seed).sample(paths, sample) if sample else paths:
            problem = shows_its_fault(examiner, read_case(path))
            counts["do not" if problem else "show their fault"] += 1
            if problem:
                print(f"{path.name}: {problem}\n", flush=True)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    raise typer.Exit(bool(counts["do not"]))
