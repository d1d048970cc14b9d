"""The lines that a sweep adds to a campaign's output."""

from collections.abc import Sequence

from fuzz.campaign.events import Finished, Plan, Tally
from fuzz.cli.common import counted, out, printable
from fuzz.reports.grid_share import release_name, share_text, share_tried
from fuzz.store.sweep_coverage import Coverage
from fuzz.store.sweep_records import CellState

_OTHER_RELEASES = 3  # of each backend, the latest that are shown beside the one that was swept


def opening(plan: Plan, where: str) -> str:
    sizes = {"s": plan.seconds, "cells each": plan.cases}
    limits = [f"{round(size, 3):.10g} {unit}" for unit, size in sizes.items() if size]
    budget = f"for up to {' or '.join(limits)}" if limits else "until the grid is done"
    ops = f"{', '.join(plan.ops)} on " if plan.ops else ""
    advice = "" if limits else " Ctrl-C stops it, and loses nothing."
    return f"Sweeping {ops}{', '.join(map(str, plan.backends))} {budget}, {where}.{advice}"


def progress(tallies: Sequence[Tally]) -> str:
    """Empty for a campaign that is not a sweep. A grid whose cells have all been tried is left out."""
    grids = [tally.coverage for tally in tallies if tally.coverage]
    parts = [_so_far(grid) for grid in grids if grid.unsized or grid.cells[CellState.UNTRIED]]
    if again := sum(grid.cells[CellState.RETRY] for grid in grids):
        parts.append(f"{counted(again, 'unchecked cell')} to try again")
    return "".join(f", {part}" for part in parts)


def _so_far(coverage: Coverage) -> str:
    ops = coverage.ops or 0
    reached = f" ({ops - coverage.unsized} of {ops} ops begun)" if coverage.unsized else ""
    return f"{share_tried(coverage)} of the grid on {coverage.release.backend}{reached}"


def show_shares(plan: Plan, finished: Finished) -> None:
    scope = f" for {', '.join(plan.ops)}" if plan.ops else ""
    for coverage in finished.coverages:
        out.print(printable(f"The grid{scope} on {_line(coverage)}."))
        others = [other for other in finished.other_releases if other.release.backend == coverage.release.backend]
        for other in others[-_OTHER_RELEASES:]:
            out.print(printable(f"The grid on {_line(other)}."), style="dim")


def _line(coverage: Coverage) -> str:
    return f"{release_name(coverage.release)} ({coverage.release.evidence}): {share_text(coverage)}"


def is_idle(finished: Finished) -> bool:
    """Whether earlier sweeps had left nothing to do."""
    has_worked = any(tally.cases or tally.suspicions for tally in finished.tallies)
    return _is_done(finished) and not has_worked


def next_step(finished: Finished) -> str:
    """Empty if no backend got as far as its grid."""
    if not finished.coverages:
        return ""
    if not _is_done(finished):
        return "The same command goes on from here."
    unchecked = sum(coverage.unchecked for coverage in finished.coverages)
    retry = f" --retry tries the {counted(unchecked, 'unchecked cell')} again." if unchecked else ""
    if is_idle(finished):
        return f"Nothing is left to try: earlier sweeps had every cell. `fuzz triage` lists the known causes.{retry}"
    return f"No cell is left to try.{retry}"


def _is_done(finished: Finished) -> bool:
    return bool(finished.coverages) and all(coverage.is_finished for coverage in finished.coverages)
