"""The folders and tables in `results/`. A new column goes last, so that released ones keep their places."""

from typing import NamedTuple

from fuzz.case.outcomes import Outcome
from fuzz.findings.states import FIXED_IN

OWNED = ("status", "link", "note")  # people's columns
#: These belong to the whole cause. A link does not: grouping is a guess, and a report may be about another bug.
OF_CAUSE = ("status", "note")
CONFLICT, STAMP = "decision_conflict", "decision_stamp"
DESCRIBED = ("backend", "version", "outcome", "culprit", "ops", "steps", "evidence")  # copied from the details

_RUN = "run started backend version evidence seed seconds cases agree shape dtype value gradient error crash hang"
_RUN += " unsupported precision skipped unchecked new options finished overflow further_inputs"
_MEASURED = ("backend", "version", "evidence", "op", "dtype")
_SEEN = ("state", "hits", "first_seen", "last_seen", "case")
ACCURACY = "accuracy"
#: Its columns of numbers, which may be negative or infinite.
NUMBERS = ("max_ulp", "worst_input", "worst_result", "worst_reference", "right_from", "right_to")


class Table(NamedTuple):
    columns: tuple[str, ...]
    keys: tuple[str, ...]  # the columns that tell its rows apart


TABLES = {
    "runs": Table(tuple(dict.fromkeys([*_RUN.split(), *map(str, Outcome)])), ("run", "backend", "options", "evidence")),
    "sightings": Table(
        ("run", "signature", "version", "evidence", "outcome", "hits"), ("run", "signature", "evidence")
    ),
    "history": Table(("signature", "state", "version", "evidence", "recorded"), ("signature", "recorded", "state")),
    "runtime": Table(("signature", "version", "verdict", "outcome", "recorded"), ("signature", "recorded")),
    "findings": Table(
        ("signature", "family", *DESCRIBED, *_SEEN, *OWNED, CONFLICT, "on_runtime", STAMP, FIXED_IN), ("signature",)
    ),
    "ops": Table(("op", "backend", "status", "findings"), ("op", "backend")),
    ACCURACY: Table((*_MEASURED, *NUMBERS, "inputs", "wrong", "special_wrong", "kernels", "processor"), _MEASURED),
}
COUNTS = ("cases", "new", "hits")  # the columns of whole numbers, besides one for each outcome
RUNS, DETAILS, DECISIONS = "runs", "details", "decisions"  # folders of records, from which every table is built
PENDING = "pending"  # a folder of failures whose reduction has not finished; the next run takes them up
UNSTABLE = "unstable"  # a folder of failures that a fresh worker did not repeat
DERIVED = frozenset(TABLES["findings"].columns) - set(OWNED)  # any other column of findings.csv is people's
