"""Runs another tool's cases through our oracle, reducer and grouping."""

import contextlib
import itertools
import multiprocessing
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.common import CORES, campaign, cpu_seconds
from fuzz.backends.registry import prepare
from fuzz.case.document import write_case
from fuzz.case.model import Case, CaseError, Finding
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.client import Runner, RunnerDied
from fuzz.runner.drawing import varied
from fuzz.runner.probe import probe_case
from fuzz.runner.replies import Filed


@dataclass(frozen=True)
class Yield:
    """What a source of cases found."""

    cases: int
    bugs: list[Finding]

    @property
    def causes(self) -> set[str]:
        return {finding.family or "" for finding in self.bugs}

    def __str__(self) -> str:
        silent = len({finding.family for finding in self.bugs if finding.outcome in SILENT})
        return f"{len(self.bugs)} signatures in {len(self.causes)} causes ({silent} silent), from {self.cases} cases"


def side_by_side(sources: Iterable[Callable[[], Yield]]) -> list[Yield]:
    """Each gets a new process and a core, and is charged for its own CPU time alone."""
    with ProcessPoolExecutor(CORES, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as pool:
        return [future.result() for future in list(map(pool.submit, sources))]


def our_yield(backend: str, cpu: float, seed: int, **settings: Any) -> Yield:
    done = campaign(backend, cpu=cpu, seed=seed, seconds=cpu, jobs=1, **settings)
    return Yield(done.tally.cases, [new.finding for new in done.bugs])


def fuzz_with(make: Callable[[int], Case], backend: str, cpu: float, seed: int, keep: Path | None = None) -> Yield:
    """`make` gives the case with an index, or raises if the tool has none. `keep` is a folder for the reduced cases."""
    given, knowledge, findings, cases = prepare(backend, print), Knowledge(), dict[str | None, Finding](), 0
    end = cpu_seconds() + cpu
    with contextlib.closing(Examiner()) as examiner, Runner() as runner:  # a reduction can crash eager
        for index in itertools.takewhile(lambda _: cpu_seconds() < end, itertools.count()):
            try:
                case = make(index)
            except Exception:  # a tool gives up on some programs, and eager rejects others
                continue
            cases += 1
            with contextlib.suppress(CaseError, RunnerDied):
                hit = probe_case(examiner, case, varied(given, seed, index), knowledge, "").hit
                found = hit and runner.session().investigate(hit.case, hit.spec)
                if isinstance(found, Filed) and (finding := found.case.finding):
                    findings.setdefault(finding.signature, finding)
                    knowledge.add(found.case)
                    if keep:
                        write_case(found.case, keep / f"{finding.signature}.json")
    return Yield(cases, [finding for finding in findings.values() if finding.outcome != Outcome.UNSUPPORTED])
