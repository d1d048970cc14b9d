"""Time and memory at the usual size and at ten times it: of the corpus and its history, and of a model."""

import os
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.common import ROOT
from fuzz.case.model import Finding
from fuzz.case.reading import read_case
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results

_MODEL = """import torch
def build():
    layers = [each for _ in range({blocks}) for each in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    layers.insert({blocks}, torch.nn.Tanh())
    return torch.nn.Sequential(*layers).eval(), (torch.rand(4, 256),)
"""
_COMMANDS = (
    "triage",
    "report",
    "merge shard",
    "run -b control --cases 1 -j 1",
    "reduce model.py:build -b control:fault=raise,op=tanh",
)


def _fill(folder: Path, times: int) -> None:
    """Usual: 500 findings, 30 runs that each saw 100 of them, and a model of 40 steps."""
    case, corpus, results = read_case(ROOT / "corpus/case.json"), Corpus(folder / "corpus"), Results(folder / "results")
    names = [f"coreml-{number}" for number in range(500 * times)]
    for name in names:
        results.describe(corpus.add(replace(case, finding=replace(case.finding or Finding(), signature=name))))
    runs = [
        {"run": str(number), "started": f"2026-01-01T{number:06}", "backend": "coreml"} for number in range(30 * times)
    ]
    results.update(
        runs=runs, sightings=[run | {"signature": name, "hits": "1"} for run in runs for name in names[:100]]
    )
    (folder / "shard").symlink_to(folder)
    (folder / "model.py").write_text(_MODEL.format(blocks=20 * times))


def _cost(command: str, folder: Path) -> tuple[float, float]:
    """CPU seconds, and the megabytes of the largest process."""
    process = subprocess.Popen([sys.executable, "-m", "fuzz", *command.split()], cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main() -> None:
    with tempfile.TemporaryDirectory() as usual, tempfile.TemporaryDirectory() as large:
        _fill(Path(usual), 1)
        _fill(Path(large), 10)
        for command in _COMMANDS:
            (time, memory), (more_time, more_memory) = _cost(command, Path(usual)), _cost(command, Path(large))
            print(f"{command.split()[0]:8}time x{more_time / time:.1f}, memory x{more_memory / memory:.1f}", flush=True)
