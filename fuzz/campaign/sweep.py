"""A campaign's other source of work: the cells of the grid that one release has not had yet."""

import heapq
import itertools
import math
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fuzz.campaign.sharing import relative_rates
from fuzz.case.outcomes import NOT_JUDGED, PASSES, Outcome
from fuzz.findings.accuracy import Measurement
from fuzz.runner.listed_cells import GridOps, ListedCell
from fuzz.runner.replies import Probed
from fuzz.store.files import content_hash
from fuzz.store.sweep_coverage import Coverage, SweepHistory
from fuzz.store.sweep_records import DUE, JUDGED, CellState, OpCells, SweepRecord, encoded

#: After so many refusals and nothing else, the other cells of an op on one dtype, or of a whole op, go last.
_REFUSALS_OF_A_DTYPE, _REFUSALS_OF_AN_OP = 2, 4
_TURN = 8  # cells. Each run lists an op anew, which costs as much as running several of its cells.
_MOST_FAULTY = 0.3  # where a larger share of like cells failed or were refused, a cell is not worth a place in a pack


@dataclass(eq=False)
class _Slot:
    """A cell that was due, and its place in the record."""

    op: "_Op"
    cell: ListedCell
    position: int  # among the op's cells of its dtype
    state: str


@dataclass(eq=False)
class _Op:
    """A listed op, with all its overloads."""

    digest: str
    own: dict[str, list[str]]  # by dtype: the states that this run gave its cells
    is_news: bool  # the run's record needs it
    due: deque[_Slot] = field(default_factory=deque)
    counts: Counter[str] = field(default_factory=Counter)  # of the wanted cells' states, in any run
    by_dtype: defaultdict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def is_likely_to_refuse(self, dtype: str) -> bool:
        return _is_refused(self.counts, _REFUSALS_OF_AN_OP) or _is_refused(self.by_dtype[dtype], _REFUSALS_OF_A_DTYPE)


class Sweep:
    """The ops take turns, so a short sweep is broad: first one cell of each, and then a few at a time.

    Each op is listed when its first turn comes. A cell is known to the campaign by the index with which it was taken.
    """

    def __init__(self, history: SweepHistory, harness: str, is_narrowed: bool, retry: bool) -> None:
        """`is_narrowed` if the user named ops. With `retry`, every unchecked cell is due."""
        self._history, self._harness, self._is_narrowed, self._retry = history, harness, is_narrowed, retry
        self.coverage = Coverage(history.release)
        self._judged = Counter[str]()  # cells, by overload
        self._grid: GridOps | None = None
        self._is_listing_grid = False
        self._listing: set[str] = set()
        self._ops: dict[str, _Op] = {}
        self._turns: list[tuple[int, str, int]] = []  # a heap of the ops with work: turn, name, cells that it has had
        self._postponed: deque[_Slot] = deque()
        self._measured: list[Measurement] = []
        self._taken: list[_Slot] = []
        self._by_dtype = defaultdict[str, Counter[str]](Counter)
        self._worth, self._taken_of = defaultdict[str, float](float), Counter[str]()  # by aspect, in this run

    @property
    def has_work(self) -> bool:
        """Now, or once a runner has listed more."""
        return self._grid is None or bool(self._listing) or self.has_work_now

    @property
    def has_work_now(self) -> bool:
        return bool(self._turns or self._postponed) if self._grid else not self._is_listing_grid

    @property
    def judged_ops(self) -> set[str]:
        """The listed overloads that have a judged cell, from any run."""
        return set(+self._judged)

    @property
    def is_news(self) -> bool:
        """Whether the run has anything to add to the records."""
        is_new_grid = self._grid is not None and not self._history.is_grid_current
        return is_new_grid or any(op.is_news for op in self._ops.values())

    def take_listing(self) -> str | None:
        """What a runner should list now: an op's cells, or for "" the grid's ops. None if a cell is next."""
        if self._grid is None:
            self._is_listing_grid = True
            return ""
        if self._next_op() or not self._turns:
            return None
        _, name, _ = heapq.heappop(self._turns)
        self._listing.add(name)
        return name

    def put_back_listing(self, name: str) -> None:
        self._is_listing_grid = False
        if name:
            self._listing.remove(name)
            self._queue(name, 0)

    def grid_listed(self, grid: GridOps) -> None:
        """An op that this harness has finished is not listed again. With named ops it is, to tell its overloads."""
        self._grid = grid
        names = sorted({op.split(".")[1] for op in grid.wanted})
        self.coverage = self._history.coverage(names)
        for name in names:
            stored = self._history.coverage([name])
            if self._is_narrowed or not stored.is_finished or (self._retry and (stored.unchecked or stored.unlistable)):
                self._queue(name, stored.tried)

    def cells_listed(self, name: str, cells: Sequence[ListedCell] | None) -> None:
        """None if they could not be listed."""
        assert self._grid is not None
        self._listing.remove(name)
        stored, coverage = self._history.coverage([name]), self.coverage
        coverage.cells.subtract(stored.cells)
        coverage.unsized -= stored.unsized
        coverage.outdated -= stored.outdated
        coverage.unlistable.discard(name)
        if cells is None:
            coverage.unlistable.add(name)
            self._ops[name] = _Op("", {}, is_news=not self._history.is_current(name, ""))
            return
        digest = content_hash(" ".join(cell.key for cell in cells).encode())
        sizes = Counter(cell.dtype for cell in cells)
        own = {dtype: [str(CellState.UNTRIED)] * size for dtype, size in sizes.items()}
        op = self._ops[name] = _Op(digest, own, is_news=not self._history.is_current(name, digest))
        states, wanted = self._history.states(name, digest, sizes), set(self._grid.wanted)
        positions, due = Counter[str](), defaultdict[str, list[_Slot]](list)
        for cell in cells:
            slot = _Slot(op, cell, positions[cell.dtype], states[cell.dtype][positions[cell.dtype]])
            positions[cell.dtype] += 1
            if self._retry and slot.state == CellState.UNCHECKED:
                slot.state = CellState.RETRY
            if cell.op in wanted:
                self._count(slot, 1)
                if slot.state in DUE:
                    due[cell.op].append(slot)
        op.due.extend(sorted(_in_turns(due.values()), key=lambda slot: slot.state))  # untried cells first
        if op.due:
            self._queue(name, op.counts.total() - len(op.due))

    def take(self, count: int) -> int:
        """Takes up to `count` cells, and stops at an op that must be listed first. Returns how many it took."""
        first = len(self._taken)
        while len(self._taken) < first + count and (op := self._next_op()):
            _, name, had = heapq.heappop(self._turns)
            self._taken.append(self._take_best(op) if had else op.due.popleft())
            self._taken_of[self._taken[-1].cell.aspect] += 1
            if op.due:
                self._queue(name, had + 1)
        while len(self._taken) < first + count and self._postponed and not self._turns:
            self._taken.append(self._postponed.popleft())
        return len(self._taken) - first

    def cell(self, index: int) -> ListedCell:
        return self._taken[index].cell

    def is_worth_packing(self, index: int) -> bool:
        """Judges by the op's other cells of that dtype. Until one has run, by the op's and by the dtype's cells."""
        slot = self._taken[index]
        alike = slot.op.by_dtype[slot.cell.dtype]
        samples = [alike] if _tried(alike) else [slot.op.counts, self._by_dtype[slot.cell.dtype]]
        return all(
            counts[CellState.REFUSED] + counts[CellState.FAILED] <= _MOST_FAULTY * _tried(counts) for counts in samples
        )

    def note(self, index: int, probed: Probed) -> None:
        """Call this only when the cell's failure, if it has one, is on disk."""
        self._set(self._taken[index], _state_for(probed.outcome))
        self._measured += probed.measured

    def note_unchecked(self, index: int) -> None:
        self._set(self._taken[index], CellState.UNCHECKED)

    def earned(self, index: int, worth: float) -> None:
        """The cell has shown a new cause."""
        self._worth[self._taken[index].cell.aspect] += worth

    def record(self) -> SweepRecord | None:
        """What this run did. None if that is nothing."""
        if self._grid is None or not self.is_news:
            return None
        ops = {
            name: OpCells(op.digest, {dtype: encoded("".join(states)) for dtype, states in op.own.items()})
            for name, op in sorted(self._ops.items())
            if op.is_news
        }
        backend, version, evidence, build = self._history.release
        return SweepRecord(backend, version, evidence, self._harness, self._grid.names, ops, build, self._measured)

    def _queue(self, name: str, had: int) -> None:
        heapq.heappush(self._turns, (math.ceil(had / _TURN), name, had))

    def _next_op(self) -> _Op | None:
        """The op whose turn it is, if it is listed. On the way, cells that are likely to be refused are postponed."""
        while self._turns and (op := self._ops.get(self._turns[0][1])):
            while op.due and op.is_likely_to_refuse(op.due[0].cell.dtype):
                self._postponed.append(op.due.popleft())
            if op.due:
                return op
            heapq.heappop(self._turns)
        return None

    def _take_best(self, op: _Op) -> _Slot:
        """The op's first cell of the aspect, such as layouts, whose cells have shown the most new causes on any op."""
        rates = relative_rates({aspect: (self._worth[aspect], count) for aspect, count in self._taken_of.items()})
        refused = {dtype for dtype in op.own if op.is_likely_to_refuse(dtype)}
        alike = (slot for slot in op.due if slot.state == op.due[0].state and slot.cell.dtype not in refused)
        best = max(alike, key=lambda slot: rates.get(slot.cell.aspect, math.inf))
        op.due.remove(best)
        return best

    def _set(self, slot: _Slot, state: CellState) -> None:
        self._count(slot, -1)
        slot.state = slot.op.own[slot.cell.dtype][slot.position] = state
        slot.op.is_news = True
        self._count(slot, 1)

    def _count(self, slot: _Slot, change: int) -> None:
        dtype = slot.cell.dtype
        for counts in (self.coverage.cells, self._by_dtype[dtype], slot.op.counts, slot.op.by_dtype[dtype]):
            counts[slot.state] += change
        if slot.state in JUDGED:
            self._judged[slot.cell.op] += change


def _state_for(outcome: Outcome) -> CellState:
    if outcome in NOT_JUDGED:
        return CellState.UNCHECKED
    if outcome in PASSES:
        return CellState.PASSED
    return CellState.REFUSED if outcome == Outcome.UNSUPPORTED else CellState.FAILED


def _tried(counts: Counter[str]) -> int:
    return counts.total() - counts[CellState.UNTRIED]


def _is_refused(counts: Counter[str], least: int) -> bool:
    return least <= counts[CellState.REFUSED] == _tried(counts)


def _in_turns(queues: Iterable[list[_Slot]]) -> list[_Slot]:
    """The first of each, then the second of each, and so on."""
    return [slot for turn in itertools.zip_longest(*queues) for slot in turn if slot]
