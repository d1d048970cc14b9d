"""What a year of results costs a run and the other commands, and what ten times the steps cost a reduction."""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks import page
from benchmarks.year import FINDINGS, RUNS, SIGHTINGS_A_RUN, make_year
from fuzz.store.results import Results

_MODEL = """import torch
def build():
    layers = [each for _ in range({blocks}) for each in (torch.nn.Linear(256, 256), torch.nn.ReLU())]
    layers.insert({blocks}, torch.nn.Tanh())
    return torch.nn.Sequential(*layers).eval(), (torch.rand(4, 256),)
"""


class _Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float  # of the largest process


def _cost(command: str, folder: Path) -> _Cost:
    words, started = [sys.executable, "-P", "-m", "fuzz", *command.split()], time.monotonic()
    process = subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) in (0, 1), command
    return _Cost(time.monotonic() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def _runs(empty: Path, year: Path, seconds: float) -> None:
    """Both runs go at once, so they meet the same load. They use the control backend, whose cases are cheapest."""
    with ThreadPoolExecutor() as threads:
        command = f"run --backend control --time {seconds}s --seed 1 --jobs 1 --no-compare"
        costs = list(threads.map(_cost, [command] * 2, (empty, year)))
    alone, beside = (int(Results(folder / "results").table("runs")[-1]["cases"]) for folder in (empty, year))
    print(f"run: {beside} cases beside the year, {alone} beside nothing: {beside / alone:.0%}")
    print(f"run: {costs[1].wall:.0f} s from start to exit beside the year, {costs[0].wall:.0f} s beside nothing")


def _reduction(folder: Path) -> None:
    costs = []
    for blocks in (20, 200):
        (folder / "model.py").write_text(_MODEL.format(blocks=blocks))
        costs.append(_cost("reduce model.py:build -b control:fault=raise,op=tanh", folder))
    longer, larger = costs[1].cpu / costs[0].cpu, costs[1].megabytes / costs[0].megabytes
    print(f"reduce, 400 steps against 40: time x{longer:.1f}, memory x{larger:.1f}")


def main(seconds: float = 90, model: bool = True) -> None:
    with tempfile.TemporaryDirectory() as nothing, tempfile.TemporaryDirectory() as scratch:
        empty, year = Path(nothing), Path(scratch)
        make_year(year)
        print(f"a year: {FINDINGS} findings, {RUNS} runs, {RUNS * SIGHTINGS_A_RUN} sightings", flush=True)
        _runs(empty, year, seconds)
        for command in ("triage", "report", f"merge {empty}"):
            cost = _cost(command, year)
            print(f"{command.split()[0]}: {cost.cpu:.1f} CPU s, {cost.megabytes:.0f} MB", flush=True)
        page.main(year / "results/index.html")
        if model:
            _reduction(empty)
