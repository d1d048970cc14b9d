"""How a finding's state changes between failing, fixed and regressed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fuzz.backends.versions import at_or_after, is_checkout, public
from fuzz.findings.states import OnRuntime, State
from fuzz.store.tables import Row


def by_signature(rows: Iterable[Row]) -> dict[str, list[Row]]:
    """Oldest first, and empty for a signature that has none."""
    found = defaultdict(list)
    for row in sorted(rows, key=lambda row: row["recorded"]):
        found[row["signature"]].append(row)
    return found


def state_of(history: Sequence[Row]) -> str:
    """`history` is one finding's changes, oldest first."""
    return history[-1]["state"] if history else State.FAILING


def fixed_in(history: Sequence[Row]) -> str:
    """The version on which it was seen to be fixed. Empty while it fails."""
    return history[-1]["version"] if state_of(history) == State.FIXED else ""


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
    last = history[-1] if history else found_on
    last_version = last.get("version", "")
    if last.get("evidence", "") not in ("", evidence):
        return None
    if state == State.FIXED:  # it is fixed once more when a release has the fix that a checkout had
        is_released = is_checkout(last_version) and not is_checkout(version)
        return State.FIXED if is_released and at_or_after(version, public(last_version)) else None
    return State.FIXED if at_or_after(version, last_version) else None


def on_runtime(verdicts: Sequence[Row], history: Sequence[Row]) -> str:
    """The runtime's latest verdict, if any. A pass on a version that has the fix does not contradict the finding."""
    for row in reversed(verdicts):
        has_fix = state_of(history) == State.FIXED and at_or_after(row["version"], history[-1]["version"])
        if row["verdict"] != OnRuntime.CONTRADICTED or not has_fix:
            return row["verdict"]
    return ""
