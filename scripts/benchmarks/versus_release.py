"""Campaigns of today's code and of the last release, side by side on a core each: cases, causes and known faults."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import psutil

import fuzz
from benchmarks import release
from benchmarks.common import KNOWN, campaign
from benchmarks.discovery import is_known_fault, known_findings
from benchmarks.shares import accounted
from fuzz.case.model import Case
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.store.results import Results

Figures = dict[str, float]


def _busy_seconds(core: int) -> float:
    """All the CPU time of one core, so that no process of a campaign can be missed."""
    times = psutil.cpu_times(percpu=True)[core]
    return float(times.user + times.nice + times.system)


def _run_release(folder: Path, core: int, backend: str, seconds: float, seed: int) -> Figures:
    os.sched_setaffinity(0, {core})  # of this thread, and of all that it starts
    environment, start = release.unpack(folder / "code"), _busy_seconds(core)
    arguments = ["--backend", backend, "--time", f"{seconds:.0f}s", "--seed", str(seed), "--jobs", "1", "--no-compare"]
    command = [sys.executable, "-P", "-m", "fuzz", "run", *arguments]
    subprocess.run(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, check=True)
    return {"steps a case": release.mean_length(folder / "code"), "CPU s": _busy_seconds(core) - start}


def _run_today(folder: Path, core: int, backend: str, seconds: float, seed: int) -> Figures:
    os.sched_setaffinity(0, {core})
    with accounted() as cost:
        start = _busy_seconds(core)
        tally = campaign(backend, folder, seed=seed, seconds=seconds, jobs=1).tally
        busy = _busy_seconds(core) - start
        return {
            "steps a case": tally.steps / tally.cases,
            "CPU s": busy,
            "in the backend": cost().inside / busy,
            "packed": tally.packed,
            "further inputs": tally.further_inputs,
        }


def _found(folder: Path, known: Mapping[str, Case]) -> Figures:
    """Today's code groups the findings of both releases, so that a cause means the same in each."""
    results = Results(folder / "results")
    bugs = [row for row in results.update().values() if row["outcome"] != Outcome.UNSUPPORTED]
    figures: Figures = {
        "cases": sum(int(row["cases"]) for row in results.table("runs")),
        "causes": len({row["family"] for row in bugs}),
        "silent causes": len({row["family"] for row in bugs if row["outcome"] in SILENT}),
    }
    if known:
        stored = [fuzz.read_case(path) for path in (folder / "corpus").glob("*.json")]
        missed = [name for name, case in known.items() if not any(is_known_fault(case, other) for other in stored)]
        print(f"{folder.name} misses {', '.join(missed) or 'no known fault'}")
        figures["known faults"] = len(known) - len(missed)
    return figures


def main(backend: str = "coreml", minutes: float = 10, seeds: int = 3, keep: Path | None = None) -> None:
    """Needs two idle cores, which the releases swap for each seed. `keep` is a new folder for the campaigns' files."""
    cores = sorted(os.sched_getaffinity(0))[:2]
    known = known_findings(KNOWN, "") if backend == "coreml" else {}
    rows: dict[tuple[str, int], Figures] = {}
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(1, seeds + 1):
            runs = {"release": _run_release, "today": _run_today}
            folders = {name: (keep or Path(scratch)).absolute() / f"{name}-{seed}" for name in runs}
            cores.reverse()
            with ThreadPoolExecutor() as threads:
                started = {
                    name: threads.submit(run, folders[name], core, backend, minutes * 60, seed)
                    for (name, run), core in zip(runs.items(), cores, strict=True)
                }
            for name, future in started.items():
                rows[name, seed] = _found(folders[name], known) | future.result()
                print(f"{name}-{seed}:", ", ".join(f"{key} {value:g}" for key, value in rows[name, seed].items()))
            sys.stdout.flush()
    table = pd.DataFrame(rows).T.sort_index()
    ratios = (table.loc["today"].mean() / table.loc["release"].mean()).dropna()
    print(table.round(2).to_string(na_rep=""), "\ntoday against the release:", ratios.round(2).to_string(), sep="\n")
