"""Tells our files from other people's. `corpus` and `results` are common names, and may hold anything."""

from collections.abc import Collection
from pathlib import Path

from fuzz.findings.states import OpStatus
from fuzz.store.accuracy import is_free_for_accuracy
from fuzz.store.corpus import Corpus
from fuzz.store.decisions import is_decisions
from fuzz.store.files import StoreError
from fuzz.store.leftovers import is_kept_case
from fuzz.store.observations import is_observation
from fuzz.store.older_files import OLDER_RECORD_TESTS
from fuzz.store.report_files import REPORTS, is_report
from fuzz.store.results import Results
from fuzz.store.run_records import is_run_record
from fuzz.store.schema import ACCURACY, DECISIONS, DETAILS, PENDING, RUNS, TABLES, UNSTABLE
from fuzz.store.shards import NOTE, is_note
from fuzz.store.tables import columns_of, numbered_rows

#: For each folder in the results, the test of whether a file in it is one of our records.
RECORD_TESTS = {
    RUNS: is_run_record,
    DETAILS: is_observation,
    DECISIONS: is_decisions,
    PENDING: is_kept_case,
    UNSTABLE: is_kept_case,
} | OLDER_RECORD_TESTS
_OTHER_RESULTS = "name another folder with --results"


def require_ours(results: Path, corpus: Path | None = None, reports: Collection[str] = ()) -> Results:
    """Refuses folders in which we would replace someone else's file. Call it before any work.

    `reports` are the names of those that the command writes. Returns the results, so that they are read only once.
    """
    try:
        store = Results(results)
        foreign = foreign_tables(store)
        store.sheet()
    except StoreError as error:
        raise StoreError(f"{error}\nIf the files in {results} are not fuzz's, {_OTHER_RESULTS}") from None
    in_use = (results / "findings.csv").exists()
    for name in reports if in_use else REPORTS:
        path = results / name
        if path.is_symlink() or (path.exists() and not is_report(path)):
            foreign.append(name)
    if (results / NOTE).exists() and not is_note(results / NOTE):
        foreign.append(NOTE)
    if foreign:
        raise StoreError(
            f"fuzz did not write {', '.join(foreign)} in {results}, and would replace it; {_OTHER_RESULTS}"
        )
    if corpus and not in_use and Corpus(corpus).is_someone_elses(results):
        raise StoreError(f"{corpus} holds other files, and no case; name another folder with --corpus")
    return store


def require_own_accuracy(results: Path) -> None:
    """For a sweep, which publishes that table. Other commands leave someone else's `accuracy.csv` alone, and go on."""
    if not is_free_for_accuracy(results):
        raise StoreError(f"fuzz did not write {ACCURACY}.csv in {results}, and would replace it; {_OTHER_RESULTS}")


def foreign_tables(results: Results) -> list[str]:
    """The files that have the name of a table that every command writes, and hold something else."""
    return [f"{name}.csv" for name in TABLES if name != ACCURACY and not _is_our_table(results, name)]


def _is_our_table(results: Results, name: str) -> bool:
    """People may drop a column in a spreadsheet, so most of ours are enough. An empty file has nothing to lose."""
    ours, keys = TABLES[name]
    columns = columns_of(results.folder / f"{name}.csv", ours, keys[0])
    if not columns or (name == "findings" and (results.folder / DETAILS).is_dir()):
        return True
    rows = numbered_rows(results.folder / "ops.csv", ours, keys[0]) if name == "ops" else ()
    if any(row.get("status", "").strip().lower() not in tuple(OpStatus) for _, row in rows):
        return False
    return 2 * len(set(ours).intersection(columns)) > len(ours)
