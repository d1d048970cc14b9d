"""How a finding's state changes between failing, fixed and regressed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from packaging.version import InvalidVersion, Version

from fuzz.findings.states import OnRuntime, State
from fuzz.store.tables import Row


def at_or_after(version: str, other: str) -> bool:
    try:
        return Version(version) >= Version(other)
    except InvalidVersion:
        return version == other or not other


def by_signature(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Oldest first, and empty for a signature that has none."""
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["recorded"]):
        found[row["signature"]].append(row)
    return found


def state_of(history: Sequence[Row]) -> str:
    """`history` is one finding's changes, oldest first."""
    return history[-1]["state"] if history else State.FAILING


def is_back(history: Sequence[Row], version: str) -> bool:
    """Whether a failure on this version comes after a fix. On an earlier version it is only the old bug."""
    fixes = [row for row in history if row["state"] == State.FIXED]
    return bool(fixes) and at_or_after(version, fixes[-1]["version"])


def is_fixed_on(history: Sequence[Row], version: str, evidence: str) -> bool:
    """Whether it is marked fixed for this version and evidence, so that a failure there is a regression."""
    return state_of(history) == State.FIXED and is_back(history, version) and history[-1]["evidence"] == evidence


def next_state(history: Sequence[Row], found_on: Row, fails: bool, version: str, evidence: str) -> State | None:
    """The state that a replay leads to, if it changes it. `found_on` has the finding's own version and evidence."""
    state = state_of(history)
    if fails:
        return State.REGRESSED if state == State.FIXED and is_back(history, version) else None
    failed_on = history[-1] if history else found_on
    comparable = failed_on.get("evidence", "") in ("", evidence) and at_or_after(version, failed_on.get("version", ""))
    return State.FIXED if state != State.FIXED and comparable else None


def on_runtime(verdicts: Sequence[Row], history: Sequence[Row]) -> str:
    """The runtime's latest verdict, if any. A pass on a version that has the fix does not contradict the finding."""
    for row in reversed(verdicts):
        has_fix = state_of(history) == State.FIXED and at_or_after(row["version"], history[-1]["version"])
        if row["verdict"] != OnRuntime.CONTRADICTED or not has_fix:
            return row["verdict"]
    return ""
