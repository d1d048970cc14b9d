"""`fuzz run`."""

import contextlib
import signal
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fuzz.api.running import aimed, default_backends, plan_for
from fuzz.backends.registry import unready_advice
from fuzz.backends.spec import Spec
from fuzz.campaign.events import Finished, Plan
from fuzz.campaign.loop import run_campaign
from fuzz.cli.campaign_view import watch
from fuzz.cli.common import (
    CORPUS,
    RESULTS,
    BackendFlag,
    CorpusFlag,
    OpsFlag,
    ResultsFlag,
    duration,
    err,
    named_backends,
    op_list,
)

TimeFlag = Annotated[
    str | None, typer.Option("--time", metavar="10m", help="How long to run. [default: 1m, without --cases]")
]
CasesFlag = Annotated[
    int | None, typer.Option("--cases", min=1, metavar="N", help="Stop after N cases for each backend.")
]
SeedFlag = Annotated[int | None, typer.Option("--seed", metavar="N", help="The random seed. [default: a new one]")]
JobsFlag = Annotated[
    int | None, typer.Option("--jobs", "-j", min=1, metavar="N", help="Parallel jobs. [default: one for each core]")
]
SteerFlag = Annotated[bool, typer.Option("--steer/--no-steer", help="Favour what finds causes; avoid known faults.")]
CompareFlag = Annotated[bool, typer.Option("--compare/--no-compare", help="Run each new bug on the other backends.")]
ClusterFlag = Annotated[str | None, typer.Option("--cluster", metavar="ADDRESS", help="Run on this Dask scheduler.")]
FailFlag = Annotated[bool, typer.Option("--fail-on-new", help="Exit 1 for a cause that is new, or back after a fix.")]
PassFlag = Annotated[
    list[str] | None, typer.Option("--pass", metavar="NAME", help="Aim at this graph pass. May be repeated.")
]
DiffFlag = Annotated[
    str | None, typer.Option("--diff", metavar="REF", help="Aim at what the backend's checkout changed since REF.")
]


def run(
    backend: BackendFlag = None,
    time: TimeFlag = None,
    cases: CasesFlag = None,
    seed: SeedFlag = None,
    jobs: JobsFlag = None,
    corpus: CorpusFlag = CORPUS,
    results: ResultsFlag = RESULTS,
    ops: OpsFlag = None,
    graph_pass: PassFlag = None,
    diff: DiffFlag = None,
    steer: SteerFlag = True,
    compare: CompareFlag = True,
    cluster: ClusterFlag = None,
    fail_on_new: FailFlag = False,
) -> None:
    """Fuzz every backend that is ready, and store each new finding."""
    passes = [name.strip() for flag in graph_pass or () for name in flag.split(",")]
    plan = make_plan(backend, time, cases, seed, jobs, corpus, results, ops, steer, compare, cluster, passes, diff)
    with aimed(plan, passes, diff) as plan:
        finished = carry_out(plan, fail_on_new=fail_on_new)
    raise typer.Exit(finished.status(fail_on_new))


def make_plan(
    backend: list[str] | None,
    time: str | None,
    cases: int | None,
    seed: int | None,
    jobs: int | None,
    corpus: Path,
    results: Path,
    ops: list[str] | None,
    steer: bool,
    compare: bool,
    cluster: str | None,
    passes: Sequence[str] = (),
    diff: str | None = None,
) -> Plan:
    seconds = None if time is None else duration(time)
    # A cluster's machines may have backends that this one lacks.
    specs = [Spec.parse(text) for text in backend or ()] if cluster else named_backends(backend)
    if not specs:
        for line in () if passes or diff is not None else unready_advice():
            err.print(line, style="dim")
        specs = default_backends(passes, diff)
    plan = plan_for(specs, seconds, cases, seed, jobs, corpus, results, op_list(ops), steer, compare, cluster)
    return replace(plan, by_default=not backend)


def carry_out(plan: Plan, passing: bool = False, fail_on_new: bool = False, decides: bool = True) -> Finished:
    with _stop_on_signals() as stop:
        return watch(plan, run_campaign(plan, stop), passing, fail_on_new, decides)


@contextlib.contextmanager
def _stop_on_signals() -> Iterator[threading.Event]:
    stop = threading.Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
