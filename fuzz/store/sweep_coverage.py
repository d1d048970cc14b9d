"""How much of the grid each release has had, from the records of all its sweeps."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from fuzz.store.run_records import RunRecord
from fuzz.store.sweep_records import DUE, JUDGED, CellState, OpCells, SweepRecord, SweptRelease, decoded


@dataclass
class Coverage:
    """The cells of some ops on one release."""

    release: SweptRelease
    ops: int | None = None  # None until the grid's ops are known
    unsized: int = 0  # ops whose cells have never been listed, so that their number can only be estimated
    outdated: int = 0  # ops whose cells this harness has yet to list; the unsized ones are among them
    unlistable: set[str] = field(default_factory=set)  # ops whose listing failed
    cells: Counter[str] = field(default_factory=Counter)  # by state

    @property
    def judged(self) -> int:
        return sum(self.cells[state] for state in JUDGED)

    @property
    def unchecked(self) -> int:
        return self.cells[CellState.UNCHECKED] + self.cells[CellState.RETRY]

    @property
    def tried(self) -> int:
        return self.judged + self.unchecked

    @property
    def total(self) -> int:
        """An estimate while some ops are unsized."""
        ops = self.ops or 0
        return round(self.cells.total() * ops / (ops - self.unsized)) if ops > self.unsized else 0

    @property
    def is_finished(self) -> bool:
        """Whether a sweep has nothing left to try."""
        return self.ops is not None and not self.outdated and not any(self.cells[state] for state in DUE)


class SweepHistory:
    """What the sweeps of one release have done, as the given harness sees it. `records` are oldest first."""

    def __init__(self, release: SweptRelease, records: Sequence[SweepRecord], harness: str) -> None:
        self.release, self._harness = release, harness
        self.grid: list[str] | None = None
        self.is_grid_current = False
        self._listings = defaultdict[str, list[tuple[bool, OpCells]]](list)  # by op; each with whether it is current
        for record in sorted(records, key=lambda record: record.harness == harness):
            self.grid, self.is_grid_current = record.grid, record.harness == harness
            for op, cells in record.ops.items():
                self._listings[op].append((self.is_grid_current, cells))

    def is_current(self, op: str, digest: str | None = None) -> bool:
        """Whether this harness has listed the op's cells, and, if a digest is given, last got that one."""
        is_current, cells = self._listings[op][-1] if self._listings.get(op) else (False, None)
        return is_current and cells is not None and digest in (None, cells.digest)

    def latest(self, op: str) -> OpCells | None:
        """The op's cells as they were last listed, with their decoded states."""
        if not self._listings.get(op):
            return None
        _, cells = self._listings[op][-1]
        sizes = {dtype: len(decoded(text)) for dtype, text in cells.states.items()}
        return OpCells(cells.digest, self.states(op, cells.digest, sizes)) if all(sizes.values()) else None

    def states(self, op: str, digest: str, sizes: Mapping[str, int]) -> dict[str, str]:
        """By dtype, for the listing with this digest and these numbers of cells. Other listings do not count."""
        stored = [(is_current, cells) for is_current, cells in self._listings.get(op, ()) if cells.digest == digest]
        merged = {}
        for dtype, size in sizes.items():
            layers = {CellState.UNTRIED * size}
            for is_current, text in {(is_current, cells.states.get(dtype, "")) for is_current, cells in stored}:
                if len(states := decoded(text)) == size:
                    layers.add(states if is_current else states.replace(CellState.UNCHECKED, CellState.RETRY))
            merged[dtype] = "".join(map(max, *layers)) if len(layers) > 1 else layers.pop()
        return merged

    def coverage(self, ops: Sequence[str] | None = None) -> Coverage:
        """Of these ops, or else of the whole grid."""
        ops = self.grid if ops is None else ops
        coverage = Coverage(self.release, None if ops is None else len(ops))
        for op in ops or ():
            cells = self.latest(op)
            coverage.unsized += cells is None
            coverage.outdated += cells is None or not self.is_current(op)
            if cells is not None:
                coverage.cells.update("".join(cells.states.values()))
                if not cells.digest:
                    coverage.unlistable.add(op)
        return coverage

    def passed_on_every_dtype(self) -> set[str]:
        """The ops all of whose cells were tried, with no failure or refusal, and with a pass on each dtype."""
        harmless = {CellState.PASSED, CellState.UNCHECKED, CellState.RETRY}
        proven = set()
        for op in self.grid or ():
            by_dtype = cells.states.values() if (cells := self.latest(op)) else ()
            if by_dtype and all(CellState.PASSED in states and harmless.issuperset(states) for states in by_dtype):
                proven.add(op)
        return proven


class Sweeps:
    """The sweeps in some runs, which are oldest first."""

    def __init__(self, runs: Iterable[RunRecord]) -> None:
        self._records = defaultdict[SweptRelease, list[SweepRecord]](list)
        for run in runs:
            for record in run.sweeps:
                self._records[record.release].append(record)

    @property
    def releases(self) -> list[SweptRelease]:
        """In the order of their first sweeps."""
        return list(self._records)

    def of(self, release: SweptRelease, harness: str | None = None) -> SweepHistory:
        """By default, as the harness of the release's last sweep saw it."""
        records = self._records.get(release, [])
        if harness is None:
            harness = records[-1].harness if records else ""
        return SweepHistory(release, records, harness)
