"""Holds replays against what the results folder knows: which are fixed, which are back, and which need someone."""

from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from fuzz.backends.registry import find_backend
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import NOT_JUDGED
from fuzz.findings.result import Result
from fuzz.findings.states import IGNORED_STATUSES
from fuzz.store.corpus import Entry
from fuzz.store.lifecycle import is_back, next_state
from fuzz.store.results import Results
from fuzz.store.tables import Row


class Kind(StrEnum):
    KNOWN = "known"
    FIXED = "fixed"
    BACK = "back"
    OTHER = "other"  # a finding that is not the recorded one
    PASSES = "passes"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Standing:
    result: Result
    kind: Kind
    row: Row  # of findings.csv; empty if there is none
    new_state: str | None = None

    @property
    def needs_someone(self) -> bool:
        return self.kind in (Kind.BACK, Kind.OTHER) and self.row.get("status") not in IGNORED_STATUSES


class Tracker:
    def __init__(self, folder: Path) -> None:
        self.results = Results(folder)
        self._findings, self._histories = self.results.findings(), self.results.histories()
        self.standings: list[Standing] = []

    def note(self, result: Result) -> Standing:
        self.standings.append(self._standing(result))
        return self.standings[-1]

    def record(self) -> None:
        history = []
        for each in self.standings:
            result, recorded = each.result, each.result.recorded
            if not (recorded and recorded.signature and result.case):
                continue
            self.results.describe(Entry(result.case, result.program))
            if each.new_state:
                time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
                seen = {"version": result.version, "evidence": result.evidence, "recorded": time}
                history.append({"signature": recorded.signature, "state": each.new_state} | seen)
        self.results.update(**{"history": history} if history else {})

    def _standing(self, result: Result) -> Standing:
        recorded = result.recorded
        if result.is_finding and not result.is_recorded:
            return Standing(result, Kind.OTHER, self._findings.get(result.signature or "", {}))
        if recorded is None:
            return Standing(result, Kind.PASSES if result.ok else Kind.UNCHECKED, {})
        row, history = self._findings.get(recorded.signature or "", {}), self._histories[recorded.signature or ""]
        if result.outcome in NOT_JUDGED:
            return Standing(result, Kind.UNCHECKED, row)
        if not result.is_finding and not _same_options(result.backend, recorded.backend or result.name):
            return Standing(result, Kind.PASSES, row)
        found_on = {"version": recorded.version or "", "evidence": recorded.evidence or ""}
        state = next_state(history, found_on, result.is_finding, result.version, result.evidence)
        if result.is_finding:
            return Standing(result, Kind.BACK if is_back(history, result.version) else Kind.KNOWN, row, state)
        return Standing(result, Kind.FIXED if state or row.get("state") == "fixed" else Kind.PASSES, row, state)


def _same_options(ran: str, recorded: str) -> bool:
    """A case that passes under other options says nothing about the recorded ones."""
    ours, theirs = Spec.parse(ran), Spec.parse(recorded)
    options = find_backend(ours.name).options(ours)
    chosen = (key for key, option in options.items() if not option.local)
    return all(ours.options.get(key, "") == theirs.options.get(key, options[key].default) for key in chosen)
