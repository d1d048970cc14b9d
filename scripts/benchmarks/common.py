"""Helpers for the benchmarks: campaigns from an empty corpus, and the CPU time and memory of a process tree."""

import contextlib
import math
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from fuzz.backends.registry import prepare
from fuzz.campaign.events import Finished, NewFinding, Plan, Progress, Tally
from fuzz.campaign.loop import run_campaign
from fuzz.case.outcomes import Outcome

ROOT = Path(__file__).resolve().parents[2]
KNOWN = ROOT / "tests/cases/known"
CORES = os.cpu_count() or 1


@dataclass(frozen=True)
class Campaign:
    finished: Finished
    found: list[NewFinding]

    @property
    def tally(self) -> Tally:
        return self.finished.tallies[0]

    @property
    def bugs(self) -> list[NewFinding]:
        return [new for new in self.found if new.finding.outcome != Outcome.UNSUPPORTED]

    @property
    def causes(self) -> set[str | None]:
        return {new.finding.family for new in self.bugs}


def campaign(
    backend: str,
    keep: Path | None = None,
    watch: Callable[[Progress], None] | None = None,
    cpu: float = math.inf,
    until: Callable[[NewFinding], bool] | None = None,
    **settings: Any,
) -> Campaign:
    """Runs a campaign from an empty corpus, in a temporary folder or in the new folder `keep`.

    `settings` are fields of `Plan`, and `cpu` is a budget in CPU seconds.
    """
    stop, end = threading.Event(), cpu_seconds() + cpu
    if keep is not None:
        keep.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch:
        folder, found = keep or Path(scratch), []
        settings.setdefault("jobs", CORES)
        plan = Plan((prepare(backend, print),), folder / "corpus", folder / "results", **settings)
        for event in run_campaign(plan, stop):
            if isinstance(event, NewFinding):
                found.append(event)
                if until and until(event):
                    stop.set()
            elif isinstance(event, Progress) and watch:
                watch(event)
            if end < math.inf and cpu_seconds() > end:
                stop.set()
    assert isinstance(event, Finished)
    return Campaign(event, found)


def _tree() -> Iterator[psutil.Process]:
    yield psutil.Process()
    yield from psutil.Process().children(recursive=True)


def cpu_seconds() -> float:
    """The CPU time of this process and all of its descendants, including those that have ended."""
    total = 0.0
    for process in _tree():
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def resident_megabytes() -> float:
    total = 0
    for process in _tree():
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total / 2**20
