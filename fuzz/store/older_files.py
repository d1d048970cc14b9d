"""Reads the result files of releases that kept no record for each run. No other code knows their form.

In those, the CSV files were the data. So a row for which there is no record becomes one, with the same bytes in every
clone. A run is known by its id, so a branch in that form which is merged later counts nothing twice. Their files in
`details/` need no conversion: each is a first observation.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from fuzz.case.outcomes import Evidence, Outcome
from fuzz.findings.states import OpStatus
from fuzz.store.cells import count_in, number_in, times_in
from fuzz.store.files import StoreError, content_hash, file_for, plain_files, read_json
from fuzz.store.run_records import RunRecord, record_of, table_of
from fuzz.store.schema import COUNTS, TABLES
from fuzz.store.tables import Row, numbered_rows

_STEERING = "steering"  # a file of counts for each backend
_RUNNING = "running"  # a file for each run that was killed, with rows that the tables did not have yet
_START_IN_ID = re.compile(r"\d{8}T\d{6}Z")

Located = tuple[str, Row]  # a row, with its file and number for an error to name


def converted_records(results: Path, known: Mapping[str, RunRecord]) -> list[RunRecord]:
    """A record for all in the tables that the `known` records do not hold."""
    runs = _unrecorded_runs(results, known)
    tables: dict[str, Sequence[Row]] = {
        name: _unrecorded_changes(results, name, known) for name in ("history", "runtime")
    }
    records = []
    if runs or not (known or (results / "runs.csv").exists()):
        sightings = _by_run("sightings", [row for row in _rows(results, "sightings") if _is_open(row[1], known)])
        for run in sorted(runs.keys() | (sightings.keys() - known.keys())):
            records.append(record_of(run, runs=runs.get(run, ()), sightings=sightings.get(run, ())))
        tables["ops"] = _ops(results, [*table_of(known.values(), "runs"), *table_of(records, "runs")])
    for name, rows in tables.items():
        if rows:
            record = record_of(name, None, **{name: rows})
            records.append(msgspec.structs.replace(record, run=f"{name}-{content_hash(msgspec.json.encode(record))}"))
    return [msgspec.structs.replace(record, from_tables=True) for record in records]


def older_steering(results: Path, backend: str) -> dict[str, tuple[int, int]]:
    """It only saves time, so a damaged file is as good as none."""
    try:
        return msgspec.convert(read_json(file_for(results / _STEERING, backend)), dict[str, tuple[int, int]])
    except (StoreError, msgspec.ValidationError):
        return {}


def older_files_to_copy(results: Path) -> list[Path]:
    """Those that are read where they lie, and so go with the records in a merge."""
    return list(filter(_is_steering, plain_files(results / _STEERING, ".json")))


def _is_open(row: Row, known: Mapping[str, RunRecord]) -> bool:
    """Whether the row may say more than a record does. A run's own record is never behind its rows."""
    return row["run"] not in known or known[row["run"]].from_tables


def _unrecorded_runs(results: Path, known: Mapping[str, RunRecord]) -> dict[str, list[Row]]:
    runs = _by_run("runs", [row for row in _rows(results, "runs") if _is_open(row[1], known)])
    return {
        run: rows
        for run, rows in runs.items()
        if run not in known or sum(int(row["cases"]) for row in rows) > known[run].cases
    }


def _by_run(table: str, located: Sequence[Located]) -> dict[str, list[Row]]:
    """Of two copies of a row, the one with the larger count is the later."""
    grows = "cases" if table == "runs" else "hits"
    rows = sorted((_plain(place, row) for place, row in located), key=lambda row: int(row[grows]))
    unique = {tuple(row[key] for key in TABLES[table].keys): row for row in rows}
    by_run = defaultdict(list)
    for key in sorted(unique):
        by_run[unique[key]["run"]].append(unique[key])
    return by_run


def _unrecorded_changes(results: Path, table: str, known: Mapping[str, RunRecord]) -> list[Row]:
    """A spreadsheet may have cut a time to the minute, or swapped its day and month."""
    word = "state" if table == "history" else "verdict"
    recorded = {(row["signature"], row[word], row["recorded"][:16]) for row in table_of(known.values(), table)}
    rows = [
        _plain(place, row)
        for place, row in _rows(results, table)
        if not any((row["signature"], row[word], time[:16]) in recorded for time in times_in(row["recorded"]))
    ]
    return sorted(rows, key=lambda row: (row["recorded"], row["signature"]))


def _ops(results: Path, runs: Sequence[Row]) -> list[Row]:
    """Those releases also wrote `agrees` for a pass on a mock, so on a backend that used one it only means `runs`."""
    on_mock = {run["backend"] for run in runs if run["evidence"] == Evidence.MOCK}
    rows = []
    for op, backend, status in {(row["op"], row["backend"], row["status"].lower()) for _, row in _rows(results, "ops")}:
        is_unproven = status == OpStatus.AGREES and backend in on_mock
        rows.append({"op": op, "backend": backend, "status": OpStatus.RUNS if is_unproven else status})
    return rows


def _rows(results: Path, table: str) -> Iterator[Located]:
    path, (columns, keys) = results / f"{table}.csv", TABLES[table]
    empty = dict.fromkeys(columns, "")
    for number, row in numbered_rows(path, columns, keys[0]):
        yield f"{path}, row {number}", empty | {column: cell.strip() for column, cell in row.items()}
    for path in filter(_is_progress, plain_files(results / _RUNNING, ".json")):
        for row in read_json(path).get(table, ()):
            yield str(path), empty | {column: str(cell) for column, cell in row.items()}


def _plain(place: str, row: Row) -> Row:
    """With its counts and times as we write them."""
    try:
        if not all(row[column] for column in ("run", "signature", "backend") if column in row):
            raise StoreError("this is not one of our rows, since its run, signature or backend is missing")
        counts = {column: str(count_in(row[column], column)) for column in (*COUNTS, *Outcome) if column in row}
        row = row | counts | {"seconds": number_in(row.get("seconds", ""), "seconds")}
        if row.get("seed", "")[:1].isdigit():
            row["seed"] = str(count_in(row["seed"], "seed"))
        for column in ("started", "finished", "recorded"):
            if row.get(column):
                row[column] = _time(row, column)
    except StoreError as error:
        raise StoreError(f"{place}: {error}; fix it or restore the file from git") from None
    return row


def _time(row: Row, column: str) -> str:
    """A run's id holds its start, which settles whether the day or the month comes first."""
    readings = times_in(row[column])
    if in_id := _START_IN_ID.match(row.get("run", "")):
        (started,) = times_in(in_id[0])
        if column == "started":
            return started
        readings = [time for time in readings if time[:10] >= started[:10]][:1] or readings
    if len(readings) != 1:
        cause = "could be either of two days" if readings else "is not a time"
        raise StoreError(f'{column} is "{row[column]}", which {cause} (write it as 2026-01-31T09:00:00Z)')
    return readings[0]


def _is_steering(path: Path) -> bool:
    return path.suffix == ".json" and bool(older_steering(path.parent.parent, path.stem))


def _is_progress(path: Path) -> bool:
    try:
        tables = msgspec.convert(read_json(path), dict[str, list[dict[str, Any]]])
    except (StoreError, msgspec.ValidationError):
        return False
    return {"runs", "sightings"} <= tables.keys() <= TABLES.keys()


#: For each of their folders, the test of whether a file in it is ours.
OLDER_RECORD_TESTS = {_STEERING: _is_steering, _RUNNING: _is_progress}
