"""A finding's life: failing, fixed, back again."""

from collections.abc import Sequence

from packaging.version import InvalidVersion, Version

from fuzz.findings.states import State
from fuzz.store.tables import Row


def at_or_after(version: str, other: str) -> bool:
    try:
        return Version(version) >= Version(other)
    except InvalidVersion:
        return version == other or not other


def state_of(history: Sequence[Row]) -> str:
    """`history` is one finding's changes, oldest first."""
    return history[-1]["state"] if history else State.FAILING


def is_back(history: Sequence[Row], version: str) -> bool:
    """Whether a failure on this version comes after a fix. On an earlier version it is only the old bug."""
    fixes = [row for row in history if row["state"] == State.FIXED]
    return bool(fixes) and at_or_after(version, fixes[-1]["version"])


def next_state(history: Sequence[Row], found_on: Row, fails: bool, version: str, evidence: str) -> State | None:
    """The state that a replay leads to, if it changes it. `found_on` has the finding's own version and evidence."""
    state = state_of(history)
    if fails:
        return State.REGRESSED if state == State.FIXED and is_back(history, version) else None
    last_failed_on = history[-1]["version"] if history else found_on.get("version", "")
    comparable = found_on.get("evidence", "") in ("", evidence) and at_or_after(version, last_failed_on)
    return State.FIXED if state != State.FIXED and comparable else None
