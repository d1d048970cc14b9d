"""Plans a sweep of the grid, and runs one from Python."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from fuzz.api.running import Campaign, as_tuple, campaign_of, default_backends, plan_for, require_positive
from fuzz.api.selection import Backends, as_specs
from fuzz.api.setups import Setups
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.events import Plan, SweepPlan
from fuzz.store.ownership import require_own_accuracy
from fuzz.store.results import Results
from fuzz.store.sweep_coverage import Sweeps

NIGHT_SHARE = 1 / 3  # of a backend's time. A night's grid changes seldom, and its random cases never run out.


@dataclass(frozen=True)
class GridShare:
    """How much of the grid one release has had, in all its sweeps. With `ops`, of those ops' cells."""

    backend: str
    version: str
    evidence: str
    cells: int  # an estimate until the sweep has reached every op
    judged: int  # refusals are among them
    unchecked: int
    finished: bool  # no cell is left to try


@dataclass(frozen=True, kw_only=True)
class Sweep(Campaign):
    """True if `sweep --fail-on-new` would exit 0. `cases` counts the cells that this call ran."""

    shares: tuple[GridShare, ...]


def sweep(
    backend: Backends = None,
    *,
    ops: str | Iterable[str] = (),
    seconds: float | None = None,
    cases: int | None = None,
    jobs: int | None = None,
    corpus: str | os.PathLike[str] = "corpus",
    results: str | os.PathLike[str] = "results",
    retry: bool = False,
    compare: bool = True,
) -> Sweep:
    """`fuzz sweep`. Without `seconds` or `cases` it runs until the grid is done, which can take hours."""
    require_positive(seconds=seconds, cases=cases, jobs=jobs)
    named = as_specs(backend)
    specs = named or default_backends()
    plan = plan_for(specs, seconds, cases, 0, jobs, Path(corpus), Path(results), as_tuple(ops), False, compare)
    campaign, finished = campaign_of(as_sweep(replace(plan, by_default=not named), seconds, retry))
    shares = (
        GridShare(*coverage.release[:3], coverage.total, coverage.judged, coverage.unchecked, coverage.is_finished)
        for coverage in finished.coverages
    )
    return Sweep(**vars(campaign), shares=tuple(shares))


def as_sweep(plan: Plan, seconds: float | None, retry: bool = False) -> Plan:
    """The same backends and folders, with the grid in the place of random cases."""
    require_own_accuracy(plan.results)
    for spec in plan.backends:
        if not _can_sweep(spec, plan):
            raise BackendError(f"{spec}: a checkout cannot be swept on a cluster, whose machines may have other files")
    return replace(plan, seconds=seconds, steer=False, sweep=_sweep_plan(plan, retry))


def night_sweep(plan: Plan) -> Plan | None:
    """The sweep with which a night begins. None if every grid is done, or the night has no time to share."""
    if plan.seconds is None:
        return None
    grid, stored = _sweep_plan(plan), Sweeps(Results(plan.results).runs().values())
    # Only a cluster's own workers can say which release they have, so there the sweep itself finds that it is done.
    due = [spec for spec in plan.backends if plan.cluster or not _is_finished(spec, grid, stored)]
    specs = tuple(spec for spec in due if _can_sweep(spec, plan))
    seconds = NIGHT_SHARE * plan.seconds * len(specs) / len(plan.backends)
    # `by_default` excuses a backend whose grid has none of the night's ops.
    return replace(plan, backends=specs, seconds=seconds, steer=False, sweep=grid, by_default=True) if specs else None


def _sweep_plan(plan: Plan, retry: bool = False) -> SweepPlan:
    setups = Setups()
    harnesses = {str(spec): setups.harness_of(spec) for spec in plan.backends}
    builds = {str(spec): "" if plan.cluster else setups.build_of(spec) for spec in plan.backends}
    return SweepPlan(harnesses, builds, retry)


def _can_sweep(spec: Spec, plan: Plan) -> bool:
    return not (plan.cluster and spec.release and Path(spec.release).expanduser().is_dir())


def _is_finished(spec: Spec, grid: SweepPlan, stored: Sweeps) -> bool:
    history = stored.of(grid.release_of(spec, resolve(spec).status()), grid.harnesses[str(spec)])
    return history.is_grid_current and history.coverage().is_finished
