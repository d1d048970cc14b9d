"""Compares replays with what the results folder knows: which are fixed, which are back, and which need someone."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from pathlib import Path

from fuzz.api.foreign_results import is_foreign
from fuzz.backends.messages import Shortfall
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.backends.versions import at_or_after
from fuzz.case.model import Case, Finding
from fuzz.case.outcomes import NOT_JUDGED, NUMERIC, Evidence, Outcome
from fuzz.findings.facts import PYTORCH
from fuzz.findings.result import Depth, Result
from fuzz.findings.states import IGNORED_STATUSES, OnRuntime, OpStatus, State
from fuzz.store.corpus import Entry
from fuzz.store.lifecycle import by_signature, is_back, next_state
from fuzz.store.refresh import is_stale, note_facts, refresh
from fuzz.store.results import Results
from fuzz.store.run_records import Replay, new_run_id, now
from fuzz.store.tables import Row


class StandingKind(StrEnum):
    KNOWN = "known"
    FIXED = "fixed"
    BACK = "back"
    OTHER = "other"  # a finding that is not the recorded one
    PASSES = "passes"
    UNCHECKED = "unchecked"


@dataclass(frozen=True)
class Standing:
    result: Result
    kind: StandingKind
    row: Row  # of findings.csv; empty if there is none
    new_state: State | None = None

    @property
    def needs_someone(self) -> bool:
        return self.kind in (StandingKind.BACK, StandingKind.OTHER) and self.row.get("status") not in IGNORED_STATUSES


class Tracker:
    def __init__(self, folder: Path) -> None:
        self.results = Results(folder)
        self._findings = self.results.findings()
        self._histories = by_signature(()) if is_foreign(folder) else self.results.histories()
        self.standings: list[Standing] = []
        self._run, self._saved = new_run_id(now()), 0
        self._rows: dict[str, list[Row]] = {"history": [], "runtime": [], "ops": []}

    def depth_for(self, case: Case, version: str = "") -> Depth:
        """How far to investigate a case to name its cause. With `version`, how far to refresh a stale record."""
        record = self.results.finding_record((case.finding and case.finding.signature) or "")
        if version:
            return Depth.DETAILS if is_stale(record, version) else Depth.NAME
        return Depth.NAME if record.cause else Depth.CAUSE

    def note(self, result: Result) -> Standing:
        self.standings.append(self._standing(result))
        return self.standings[-1]

    def record(self) -> None:
        self.save()
        self.results.update()

    def save(self, replays: Sequence[Replay] = ()) -> None:
        """Writes what the replays so far have shown, but not the tables. If that is nothing, it leaves no record."""
        history, verdicts, ops = self._rows["history"], self._rows["runtime"], self._rows["ops"]
        earlier_verdicts = by_signature(self.results.table("runtime"))
        time = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
        for standing in self.standings[self._saved :]:
            result, recorded = standing.result, standing.result.recorded
            if not (recorded and recorded.signature and result.case) or result.program.may_hold_user_data:
                continue
            self.results.describe(Entry(result.case, result.program))
            if result.is_recorded and _same_options(result.backend, recorded.backend or result.name):
                refresh(self.results, result)
            elif standing.new_state == State.FIXED:
                note_facts(self.results, recorded.signature, fixed_in=result.version)
            elif result.shortfall == Shortfall.EAGER:
                note_facts(self.results, recorded.signature, owner=PYTORCH)
            seen = {"signature": recorded.signature, "version": result.version}
            if standing.new_state:
                history.append(seen | {"state": standing.new_state, "evidence": result.evidence, "recorded": time})
            verdict = _on_runtime(result)
            is_over = standing.new_state == State.FIXED or verdict == OnRuntime.CONTRADICTED
            if is_over and not (result.outcome == Outcome.AGREE and result.values_checked):
                ran = {"backend": result.name, "status": OpStatus.RUNS}  # or the finding's end would read as `agrees`
                ops += [ran | {"op": step.name} for step in result.program.steps]
            if verdict:
                seen |= {"verdict": verdict, "outcome": result.outcome}
                if not any(seen.items() <= last.items() for last in earlier_verdicts[recorded.signature][-1:]):
                    verdicts.append(seen | {"recorded": time})
        self._saved = len(self.standings)
        if history or verdicts or ops or replays:
            self.results.save_run(self._run, replays=replays, history=history, runtime=verdicts, ops=ops)

    def _standing(self, result: Result) -> Standing:
        recorded = result.recorded
        if result.is_finding and not result.is_recorded:
            return Standing(result, StandingKind.OTHER, self._findings.get(result.signature or "", {}))
        if recorded is None:
            return Standing(result, StandingKind.PASSES if result.ok else StandingKind.UNCHECKED, {})
        row, history = self._findings.get(recorded.signature or "", {}), self._histories[recorded.signature or ""]
        if result.outcome in NOT_JUDGED:
            return Standing(result, StandingKind.UNCHECKED, row)
        if not result.is_finding and not shows_a_fix(result, recorded):
            return Standing(result, StandingKind.PASSES, row)
        found_on = {"version": recorded.version or "", "evidence": recorded.evidence or ""}
        state = next_state(history, found_on, result.is_finding, result.version, result.evidence)
        if result.is_finding:
            return Standing(
                result, StandingKind.BACK if is_back(history, result.version) else StandingKind.KNOWN, row, state
            )
        return Standing(
            result, StandingKind.FIXED if state or row.get("state") == State.FIXED else StandingKind.PASSES, row, state
        )


def shows_a_fix(result: Result, recorded: Finding) -> bool:
    """Whether a pass shows a fix. With `precision` the values still differ, so a fault in values may remain."""
    if not _same_options(result.backend, recorded.backend or result.name):
        return False
    was_about_values = recorded.outcome in (*NUMERIC, Outcome.PRECISION)
    return result.outcome == Outcome.AGREE or (result.values_checked and not was_about_values)


def _on_runtime(result: Result) -> OnRuntime | None:
    """The real runtime's verdict on a finding that an interpreter made. None for any other replay."""
    recorded = result.recorded
    if not recorded or (recorded.evidence, result.evidence) != (Evidence.INTERPRETER, Evidence.RUNTIME):
        return None
    if result.outcome in NOT_JUDGED or not _same_options(result.backend, recorded.backend or result.name):
        return None
    if result.is_finding:
        return OnRuntime.CONFIRMED if result.outcome == recorded.outcome else OnRuntime.DIFFERS
    return OnRuntime.CONTRADICTED if at_or_after(result.version, recorded.version or "") else None


def _same_options(ran: str, recorded: str) -> bool:
    """A case that passes under other options says nothing about the recorded ones."""
    ours, theirs = Spec.parse(ran), Spec.parse(recorded)
    options = resolve(ours).options()
    chosen = (key for key, option in options.items() if not option.local)
    return all(ours.options.get(key, "") == theirs.options.get(key, options[key].default) for key in chosen)
