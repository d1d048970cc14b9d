from collections import Counter
from types import SimpleNamespace

from fuzz.cli.sweep_view import progress
from fuzz.store.sweep_coverage import Coverage
from fuzz.store.sweep_records import CellState, SweptRelease


def sweeping(backend, cells):
    return SimpleNamespace(coverage=Coverage(SweptRelease(backend, "1", "native", ""), 1, cells=Counter(cells)))


def test_the_progress_line_has_only_the_work_that_is_left():
    tallies = [
        sweeping("burn", {CellState.PASSED: 5, CellState.RETRY: 2}),
        sweeping("coreai", {CellState.PASSED: 1, CellState.UNTRIED: 3}),
    ]
    assert progress(tallies) == ", 25% of the grid on coreai, 2 unchecked cells to try again"
