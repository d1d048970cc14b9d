"""What is new, fixed or back again."""

from collections.abc import Sequence
from dataclasses import dataclass

from fuzz.case.outcomes import Outcome
from fuzz.findings.states import IGNORED_STATUSES, State
from fuzz.store.results import Results
from fuzz.store.tables import Row


@dataclass(frozen=True)
class Changes:
    new: list[Row]
    regressed: list[Row]
    fixed: list[Row]
    known: list[Row]  # failing before, and still

    @property
    def alarming(self) -> list[Row]:
        rows = [*self.new, *self.regressed]
        return [row for row in rows if row["outcome"] != Outcome.UNSUPPORTED and row["status"] not in IGNORED_STATUSES]


def between(before: dict[str, Row], after: dict[str, Row]) -> Changes:
    changes = Changes([], [], [], [])
    for signature, row in after.items():
        if signature not in before:
            changes.new.append(row)
        elif row["state"] != before[signature]["state"] and row["state"] != State.FAILING:
            (changes.fixed if row["state"] == State.FIXED else changes.regressed).append(row)
        elif row["state"] != State.FIXED:
            changes.known.append(row)
    return changes


def latest(results: Results) -> Changes:
    """Since the run before the last. Runs that overlap in time, such as a night's shards, count as one."""
    since, histories, after = _previous_start(results.table("runs")), results.histories(), results.findings()
    before = {}
    for signature, row in after.items():
        if row["first_seen"] <= since:
            earlier = [each["state"] for each in histories[signature] if each["recorded"][:19] <= since[:19]]
            before[signature] = row | {"state": earlier[-1] if earlier else State.FAILING}
    return between(before, after)


def _previous_start(runs: Sequence[Row]) -> str:
    start = ""
    for run in sorted(runs, key=lambda run: run["started"], reverse=True):
        if start and run["started"] < start and (run["finished"] or run["started"]) <= start:
            return run["started"]
        start = run["started"]
    return ""
