"""Which causes are new, fixed or back again."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from fuzz.case.outcomes import Outcome
from fuzz.findings.states import IGNORED_STATUSES, State
from fuzz.store.lifecycle import is_back
from fuzz.store.tables import Row


@dataclass(frozen=True)
class Changes:
    """Rows of `findings.csv`, sorted by what became of their cause."""

    new: list[Row]
    regressed: list[Row]
    fixed: list[Row]
    known: list[Row]  # failing before, and still; a further signature of such a cause is here too

    @property
    def new_bugs(self) -> int:
        """How many of the new causes are no mere refusals."""
        return causes_in(filter(_is_bug, self.new))

    @property
    def new_refusals(self) -> int:
        return causes_in(self.new) - self.new_bugs

    @property
    def alarming(self) -> list[Row]:
        return [row for row in (*self.new, *self.regressed) if _is_bug(row) and row["status"] not in IGNORED_STATUSES]


def causes_in(rows: Iterable[Row]) -> int:
    return len({row["family"] for row in rows})


def between(
    before: Mapping[str, Row], after: Mapping[str, Row], histories: Mapping[str, Sequence[Row]] | None = None
) -> Changes:
    """Compares two states of `findings.csv`. Both are grouped as `after` is, so regrouping alone changes nothing.

    With `histories`, a new signature on a version from before its cause's fix does not count as a regression.
    """
    changes, causes = Changes([], [], [], []), defaultdict(list)
    for row in after.values():
        causes[row["family"]].append(row)
    for every in causes.values():
        rows = [row for row in every if _is_bug(row)] or every  # a known refusal does not make a bug known
        old = [row["signature"] for row in rows if row["signature"] in before]
        failed = any(before[signature]["state"] != State.FIXED for signature in old)
        live = [row for row in rows if row["state"] != State.FIXED]
        if not old:
            changes.new.extend(every)
        elif not live:
            changes.fixed.extend(rows if failed else ())
        elif not failed and any(_has_returned(row, old, histories) for row in live):
            changes.regressed.extend(live)
        else:
            changes.known.extend(row for row in every if row["state"] != State.FIXED)
    return changes


def since(time: str, after: Mapping[str, Row], histories: Mapping[str, Sequence[Row]]) -> Changes:
    """Compares today's rows of `findings.csv` with what they were at that time."""
    before = {}
    for signature, row in after.items():
        if row["first_seen"] <= time:
            earlier = [change["state"] for change in histories[signature] if change["recorded"][:19] <= time[:19]]
            before[signature] = row | {"state": earlier[-1] if earlier else State.FAILING}
    return between(before, after, histories)


def _is_bug(row: Row) -> bool:
    return row["outcome"] != Outcome.UNSUPPORTED


def _has_returned(row: Row, old: Sequence[str], histories: Mapping[str, Sequence[Row]] | None) -> bool:
    if row["signature"] in old:
        return row["state"] == State.REGRESSED
    fixes = [histories[signature] for signature in old if histories.get(signature)] if histories else []
    return all(is_back(history, row["version"]) for history in fixes)
