"""Chooses which of a backend's findings a night replays, and notes those that it has replayed."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fuzz.api.selection import only_local, specs_for
from fuzz.api.setups import Setups
from fuzz.api.tracking import Standing, StandingKind
from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.document import to_text
from fuzz.case.model import Case, CaseError, Finding
from fuzz.store.corpus import Entry
from fuzz.store.files import content_hash
from fuzz.store.run_records import Replay
from fuzz.store.tables import Row

NIGHTS = 7  # by default, every finding is replayed at least once in this many nights


@dataclass(frozen=True)
class Item:
    """A finding, with all that makes an earlier replay of it out of date."""

    entry: Entry
    case: str  # a hash of the program and its options
    setup: str  # a hash of the release and the harness; empty if the case cannot run here
    changes: int  # of its state. After a night on another release has changed that, it is replayed on this one again.


class Rotation:
    def __init__(
        self,
        spec: Spec,
        entries: Mapping[str, Entry],
        earlier: Sequence[Replay],
        histories: Mapping[str, Sequence[Row]],
        setups: Setups,
    ) -> None:
        """`entries` is the whole corpus, by signature, and `earlier` has the replays of every backend."""
        self._spec, self._status, self._setups = spec, resolve(spec).status(), setups
        self._earlier = [replay for replay in earlier if Spec.parse(replay.backend).name == spec.name]
        self._setup_by_options: dict[str | None, str] = {}
        self._items = [
            Item(entry, _hash_of(entry.case), self._setup_for(entry.case), len(histories.get(signature, ())))
            for signature, entry in entries.items()
            if entry.backend == spec.name
        ]
        self._replayed: dict[str, dict[str, int]] = defaultdict(dict)
        self._judged = self._unchecked = 0

    def tonight(self, nights: int) -> list[Item]:
        """Those never replayed as they are now, then one in `nights` of the others.

        In each part those that have waited longest come first, so nights that are all cut short still reach them all.
        """
        turns: dict[tuple[str, str, int], int] = {}
        on_any_setup: dict[str, int] = {}
        for replay in sorted(self._earlier, key=lambda replay: replay.turn):
            for setup, cases in replay.cases.items():
                turns |= {(case, setup, changes): replay.turn for case, changes in cases.items()}
                if replay.evidence == self._status.evidence:
                    on_any_setup |= dict.fromkeys(cases, replay.turn)
        due, others = [], []
        for item in sorted(self._items, key=lambda item: item.case):
            if turn := turns.get((item.case, item.setup, item.changes)):
                others.append((turn, item))
            else:
                due.append((on_any_setup.get(item.case, 0), item))
        due, others = (sorted(part, key=lambda pair: pair[0]) for part in (due, others))
        return [item for _, item in due + others[: math.ceil(len(self._items) / nights)]]

    def note(self, item: Item, standing: Standing) -> None:
        """A case that met an absent or a broken backend stays due."""
        if standing.kind == StandingKind.UNCHECKED:
            self._unchecked += 1
        else:
            self._judged += 1
        if item.setup and standing.result.shortfall != Shortfall.WORKER:
            self._replayed[item.setup][item.case] = item.changes + bool(standing.new_state)

    def so_far(self) -> Replay:
        return Replay(
            backend=self._spec.portable,
            version=self._status.version,
            evidence=str(self._status.evidence),
            turn=1 + max((replay.turn for replay in self._earlier), default=0),
            findings=len(self._items),
            judged=self._judged,
            unchecked=self._unchecked,
            cases=dict(self._replayed),
        )

    def _setup_for(self, case: Case) -> str:
        """A case's own options may select another build of the backend."""
        options = case.finding.backend if case.finding else None
        if options not in self._setup_by_options:
            try:
                (spec,) = specs_for(case, [only_local(self._spec)])
                self._setup_by_options[options] = self._setups.of(spec) if resolve(spec).status().ready else ""
            except (BackendError, CaseError):  # its replay reports this
                self._setup_by_options[options] = ""
        return self._setup_by_options[options]


def _hash_of(case: Case) -> str:
    """Leaves out what a replay rewrites, and what people note in a case."""
    finding = case.finding or Finding()
    return content_hash(to_text(replace(case, finding=Finding(finding.backend, signature=finding.signature))).encode())
