"""Runs each case's printed program, with none of our code, and checks that it fails as the case does."""

import atexit
import contextlib
import functools
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from subprocess import DEVNULL, PIPE
from typing import Any

import typer

from benchmarks.common import ROOT
from fuzz.api.selection import specs_for
from fuzz.backends.burn import install
from fuzz.backends.burn.releases import release_for
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome
from fuzz.case.reading import read_case
from fuzz.diagnose.examiner import Examiner
from fuzz.findings.symptom import gist_of
from fuzz.oracle.verdict import Verdict
from fuzz.reports.bug_report import repro
from fuzz.store.corpus import Corpus

#: What a printed program outputs when it detects a silent fault.
_SILENT = (
    r"AssertionError|assert |values to unpack|where PyTorch gives|assertion `left == right`"
    r"|no gradient|not \d+ tensors"
)


def shows_its_fault(examiner: Examiner, case: Case) -> str:
    """Empty if the case's printed program fails as the case does. Otherwise, says what happened."""
    spec = specs_for(case, [])[0]
    if spec.name in ("burn", "ttnn") and case.finding:  # some of their findings are on older releases
        spec = specs_for(case, [Spec(spec.name, case.finding.version)])[0]
    verdict, text = repro(examiner, case, spec, as_issue=False)
    if not verdict.is_finding():
        return f"the case itself gives {verdict.outcome}"
    status, output = run_program(text, spec)
    return "" if _is_the_same(verdict, status, output) else f"status {status}: {output[-400:]}"


def run_program(text: str, spec: Spec) -> tuple[int, str]:
    """Runs a printed program. Returns its exit status and its output."""
    with tempfile.TemporaryDirectory() as folder:
        return _run(text, Path(folder), spec)


def _run(text: str, folder: Path, spec: Spec) -> tuple[int, str]:
    variables = resolve(spec).launch().environment
    if spec.name == "burn":
        settings: dict[str, Any] = {"capture_output": True, "text": True, "errors": "replace"}
        done = subprocess.run(_rust(text, folder, spec), cwd=folder, env=os.environ | dict(variables), **settings)
        return done.returncode, done.stdout + done.stderr
    program = folder / ("case.py" if "__main__" in text else "test_case.py")
    program.write_text(text)
    libraries = {name.partition(".")[0] for name in re.findall(r"^import ([\w.]+)", text, re.MULTILINE)}
    libraries |= set(re.findall(r"^from ((?:executorch|coreai)[\w.]*) import", text, re.MULTILINE))
    late = []
    if "torch.export" in text:
        late += ["torch._dynamo", "torch.export._trace", "torch._inductor.config"]
    if "torch_ttnn" in libraries:  # torch_ttnn itself can be imported only after the program's shims
        late += ["torch._dynamo", "ttnn"]
    forker = _forker(variables, *sorted(libraries - {"copy", "sys", "unittest", "numpy", "torch_ttnn"}), *late)
    assert forker.stdin and forker.stdout
    print(program, file=forker.stdin, flush=True)
    return int(forker.stdout.readline()), (folder / "output.txt").read_text(errors="replace")


@functools.cache
def _forker(variables: tuple[tuple[str, str], ...], *modules: str) -> subprocess.Popen[str]:
    """Starts `forker.py`, which exits when this process does, since its input then closes."""
    scratch = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, scratch, ignore_errors=True)
    command = [sys.executable, "-P", str(Path(__file__).with_name("forker.py")), *modules]
    environment = os.environ | {"PYTHONPATH": ""} | dict(variables) | {"TT_METAL_CACHE": scratch}
    return subprocess.Popen(command, cwd=scratch, env=environment, stdin=PIPE, stdout=PIPE, stderr=DEVNULL, text=True)


def _is_the_same(verdict: Verdict, status: int, output: str) -> bool:
    if verdict.outcome == Outcome.HANG or status == -signal.SIGXCPU:
        return verdict.outcome == Outcome.HANG and status == -signal.SIGXCPU
    if verdict.outcome == Outcome.CRASH:  # a library that calls exit() ends pytest before its summary
        exits_alike = verdict.failure is not None and verdict.failure.type == f"Exit{status}"
        return status < 0 or "Signal: " in output or (exits_alike and not re.search(r"Traceback|in \d+\.\d+s", output))
    if verdict.failure is None:
        return status > 0 and re.search(_SILENT, output) is not None
    words = iter(re.findall("[a-z]+", output.lower().replace("\\n", " ")))
    return status > 0 and all(word in words for word in gist_of(verdict.failure).split())


def _rust(text: str, folder: Path, spec: Spec) -> list[str]:
    """The command that runs a Rust program. It reuses the worker's build, so Burn is not compiled again."""
    release = release_for(spec)
    source = install.CRATE / "releases" / release.manifest
    manifest = re.sub(r"\[lib\].*?\n\n", "", (source / "Cargo.toml").read_text(), flags=re.DOTALL)
    (folder / "src").mkdir()
    (folder / "src/main.rs").write_text(text)
    (folder / "Cargo.toml").write_text(manifest)
    shutil.copy(source / "Cargo.lock", folder)
    variables = (f"{key}={value}" for key, value in install.cargo_variables(release).items())
    return ["env", *variables, "cargo", "run", "--quiet", *install.features(release)]


def main(corpus: Path = ROOT / "corpus", pattern: str = "*", sample: int = 0, seed: int = 1) -> None:
    paths = sorted(entry.path for entry in Corpus(corpus).entries.values() if entry.path.match(f"{pattern}.json"))
    if not paths:
        sys.exit(f"No case in {corpus} matches {pattern}.json.")
    counts = Counter[str]()
    with contextlib.closing(Examiner()) as examiner:
        for path in random.Random(seed).sample(paths, sample) if sample else paths:
            problem = shows_its_fault(examiner, read_case(path))
            counts["do not" if problem else "show their fault"] += 1
            if problem:
                print(f"{path.name}: {problem}\n", flush=True)
    print(", ".join(f"{count} {what}" for what, count in counts.items()))
    raise typer.Exit(bool(counts["do not"]))
