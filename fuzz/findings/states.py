"""The states of findings and of ops."""

from collections.abc import Mapping
from enum import StrEnum

from fuzz.backends.versions import is_checkout

FIXED_IN = "fixed_in_version"  # a column of `findings.csv`
FIXED_UPSTREAM = "fixed upstream, not released"


class State(StrEnum):
    """What replays have shown."""

    FAILING = "failing"
    FIXED = "fixed"
    REGRESSED = "regressed"


def is_fixed_upstream(row: Mapping[str, str]) -> bool:
    """Whether a finding of a release passes on a checkout, and on no release yet."""
    return row["state"] == State.FIXED and is_checkout(row.get(FIXED_IN, "")) and not is_checkout(row["version"])


class TriageStatus(StrEnum):
    """What people have decided."""

    NEW = "new"
    CONFIRMED = "confirmed"
    REPORTED = "reported"
    DUPLICATE = "duplicate"
    WONTFIX = "wontfix"


IGNORED_STATUSES = (TriageStatus.DUPLICATE, TriageStatus.WONTFIX)  # never fail a job


class OpStatus(StrEnum):
    AGREES = "agrees"  # its values were compared, and were right
    RUNS = "runs"  # it ran with no finding, but only on a mock, or only with the outcome `precision`
    FAILS = "fails"
    UNSUPPORTED = "unsupported"
    NEVER_TRIED = "never tried"


class OnRuntime(StrEnum):
    """What the vendor's runtime did with a finding that an interpreter made."""

    CONFIRMED = "confirmed"
    CONTRADICTED = "contradicted"
    DIFFERS = "differs"  # it fails there too, but in another way
