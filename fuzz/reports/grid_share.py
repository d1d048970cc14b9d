"""A release's share of the grid, in words."""

import math

from fuzz.store.sweep_coverage import Coverage
from fuzz.store.sweep_records import CellState, SweptRelease


def release_name(release: SweptRelease) -> str:
    return f"{release.backend} {release.version}" + (f" checkout {release.build[:6]}" if release.build else "")


def share_tried(coverage: Coverage) -> str:
    """Rounded down, so that 100% means every cell."""
    tenths = math.floor(1000 * coverage.tried / coverage.total) if coverage.total else 0
    return f"{min(tenths, 999 if coverage.unsized else 1000) / 10:g}%"


def size_of_grid(coverage: Coverage) -> str:
    return f"about {coverage.total}" if coverage.unsized else str(coverage.total)


def share_text(coverage: Coverage) -> str:
    if not coverage.tried:
        return "no cell has been tried"
    words = {CellState.PASSED: "passed", CellState.FAILED: "failed", CellState.REFUSED: "refused"}
    counts = [f"{coverage.cells[state]} {word}" for state, word in words.items()]
    parts = ", ".join([*counts, f"{coverage.unchecked} unchecked"])
    return f"{share_tried(coverage)} of {size_of_grid(coverage)} cells tried: {parts}"
