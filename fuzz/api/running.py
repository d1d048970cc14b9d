"""Plans a campaign, and runs one from Python."""

import contextlib
import math
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fuzz.api.selection import Backends, as_specs
from fuzz.backends.registry import complete, ready_backends
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.aiming import aim_at, library_of
from fuzz.campaign.events import Finished, NewFinding, Plan
from fuzz.campaign.loop import run_campaign
from fuzz.case.model import Finding
from fuzz.findings.exit_status import Answer, Check, ExitStatus, exit_status

DEFAULT_SECONDS = 60


@dataclass(frozen=True)
class Campaign:
    """True if it checked what it was asked to, and found no cause that `run --fail-on-new` would fail for."""

    seed: int
    cases: int
    findings: Mapping[Path, Finding]  # the new ones, by their case's file
    reached: Mapping[str, int]  # for each pass and edited function that it aimed at, the checked cases that got there
    inherited: int  # failures that the base of the diff has too
    pending: int  # failures that there was no time to reduce
    checked: bool  # every backend judged a case, and judged cases reached every op, pass and changed function
    alarming: bool
    unchecked: tuple[str, ...] = ()  # a sentence for each thing that it was asked about, and has no evidence for

    def __bool__(self) -> bool:
        checks = [Check(Answer.PASSED if self.checked and not self.unchecked else Answer.MISSED)]
        if self.alarming:
            checks.append(Check(Answer.FAILED))
        return exit_status(checks) == ExitStatus.OK


def run(
    backend: Backends = None,
    *,
    seconds: float | None = None,
    cases: int | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    corpus: str | os.PathLike[str] = "corpus",
    results: str | os.PathLike[str] = "results",
    ops: str | Iterable[str] = (),
    passes: str | Iterable[str] = (),
    diff: str | None = None,
    steer: bool = True,
    compare: bool = True,
) -> Campaign:
    """`fuzz run`. Raises `BackendError` for a backend that is not ready, or a target that cannot be aimed at."""
    require_positive(seconds=seconds, cases=cases, jobs=jobs)
    named = as_specs(backend)
    specs = named or default_backends(as_tuple(passes), diff)
    plan = plan_for(specs, seconds, cases, seed, jobs, Path(corpus), Path(results), as_tuple(ops), steer, compare)
    with aimed(replace(plan, by_default=not named), as_tuple(passes), diff) as plan:
        return campaign_of(plan)[0]


def require_positive(**limits: float | None) -> None:
    for name, value in limits.items():
        if value is not None and not 0 < value < math.inf:
            raise ValueError(f"{name} must be a positive number, not {value}")


def campaign_of(plan: Plan) -> tuple[Campaign, Finished]:
    """Carries out a plan, and prints nothing."""
    *events, finished = (event for event in run_campaign(plan) if isinstance(event, (NewFinding, Finished)))
    assert isinstance(finished, Finished)
    if finished.broken and not finished.judged:
        raise BackendError("\n".join(finished.broken.values()))
    tallies = finished.tallies
    names = dict.fromkeys(goal.name for aim in plan.aims.values() for goal in aim.goals)
    campaign = Campaign(
        plan.seed,
        sum(tally.cases for tally in tallies),
        {event.path: event.finding for event in events if isinstance(event, NewFinding)},
        {name: sum(tally.reach.named(name) for tally in tallies if tally.reach) for name in names},
        sum(tally.reach.inherited for tally in tallies if tally.reach),
        finished.pending,
        finished.checked,
        finished.alarming,
        tuple(finished.unchecked(fail_on_new=True)),
    )
    return campaign, finished


def default_backends(passes: Sequence[str] = (), diff: str | None = None) -> list[Spec]:
    """Every backend that is ready. With `passes`, only those that expose their graph passes."""
    if diff is not None:
        raise BackendError("--diff needs a checkout: name it with --backend, as in coreml@PATH")
    specs = [spec for spec in ready_backends() if not passes or library_of(spec)]
    if not specs:
        wanted = "backend with graph passes" if passes else "backend"
        raise BackendError(f"no {wanted} is ready; `fuzz backends` says what each needs")
    return specs


def plan_for(
    specs: Sequence[Spec],
    seconds: float | None,
    cases: int | None,
    seed: int | None,
    jobs: int | None,
    corpus: Path,
    results: Path,
    ops: tuple[str, ...],
    steer: bool,
    compare: bool,
    cluster: str | None = None,
) -> Plan:
    for spec in specs:
        complete(spec)
    seconds = DEFAULT_SECONDS if seconds is None and not cases else seconds
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    seed = random.SystemRandom().randrange(2**31) if seed is None else seed
    others = tuple(ready_backends()) if compare else ()
    return Plan(tuple(specs), corpus, results, seed, seconds, cases, jobs or cores, ops, steer, others, cluster)


@contextlib.contextmanager
def aimed(plan: Plan, passes: Sequence[str], diff: str | None) -> Iterator[Plan]:
    """Adds the aims to a plan. They are valid until the block ends, since a diff needs a temporary checkout."""
    if diff is not None and plan.cluster:
        raise BackendError("--diff cannot run on a cluster, whose machines have neither the checkout nor its base")
    with contextlib.ExitStack() as stack:
        specs = plan.backends if passes or diff is not None else ()
        yield replace(plan, aims={str(spec): stack.enter_context(aim_at(spec, passes, diff)) for spec in specs})


def as_tuple(names: str | Iterable[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)
