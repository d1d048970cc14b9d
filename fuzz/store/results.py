"""The results folder. `findings.csv` and `ops.csv` are derived from the rest; an edit becomes a record first."""

import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fuzz.case.display import program_text
from fuzz.case.origin import model_of
from fuzz.case.outcomes import Outcome
from fuzz.findings.real_models import models_in, with_models
from fuzz.findings.states import Status
from fuzz.store.corpus import Corpus, Entry, case_file
from fuzz.store.derive import blank, corrected_ops, derive_findings, derive_ops
from fuzz.store.files import StoreError, file_for, locked, plain_files, read_json, write_whole
from fuzz.store.journal import Journal
from fuzz.store.lifecycle import by_signature
from fuzz.store.records import Record, read_records, write_records
from fuzz.store.schema import FOLDERS, LOGS, TABLES
from fuzz.store.sheet import edits_in, read_sheet, saved_at
from fuzz.store.tables import Row, append_rows, read_table, write_table

STATUSES = tuple(Status)
RUNNING = "running"  # a file for each run, with the rows that the tables do not have yet

Rows = Iterable[Mapping[str, object]]


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def is_details(path: Path) -> bool:
    try:
        return path.suffix == ".json" and _describes_a_finding(read_json(path))
    except StoreError:
        return False


def is_progress(path: Path) -> bool:
    try:
        return path.suffix == ".json" and _holds_tables(read_json(path))
    except StoreError:
        return False


def _describes_a_finding(record: Mapping[str, Any]) -> bool:
    return "signature" in record and "program" in record


def _holds_tables(record: Mapping[str, Any]) -> bool:
    return {"runs", "sightings"} <= record.keys() <= TABLES.keys()


class Results:
    def __init__(self, folder: Path) -> None:
        if link := next((folder / name for name in FOLDERS if (folder / name).is_symlink()), None):
            raise StoreError(f"{link} is a link; fuzz reads and writes only inside the folder that --results names")
        self.folder = folder
        self._details: dict[str, dict[str, Any]] = {}

    def table(self, name: str) -> list[Row]:
        """With the rows of runs that are under way or were killed, but for the two derived tables."""
        if name == "ops":
            return corrected_ops(self._stored("ops"), self._stored("runs"))
        stored, waiting = self._stored(name), self.waiting(name) if name in LOGS else []
        return list(_by_key(name, [*stored, *waiting]).values()) if waiting else stored

    def waiting(self, name: str) -> list[Row]:
        return [row for tables in self._running().values() for row in _filled(name, tables.get(name, ()))]

    def _running(self) -> dict[Path, dict[str, Any]]:
        found = {}
        for path in plain_files(self.folder / RUNNING, ".json"):
            try:
                found[path] = read_json(path)
            except StoreError:
                if path.exists():  # else another process has just moved it into the tables
                    raise
        return {path: tables for path, tables in found.items() if _holds_tables(tables)}

    def sheet(self, described_by: "Results | None" = None) -> dict[str, Row]:
        """`findings.csv` as it is."""
        return read_sheet(self.folder / "findings.csv", (described_by or self).details_of)

    def edits(self, sheet: Mapping[str, Row], beside: "Results | None" = None) -> list[Record]:
        """What the sheet says beyond its records, which may be here or in `beside`."""
        known = read_records(self.folder) | (read_records(beside.folder) if beside else {})
        return edits_in(sheet, known, saved_at(self.folder / "findings.csv"))

    def journal(self, sheet: Mapping[str, Row] | None = None) -> Journal:
        """Every decision, those that are so far only edits included."""
        records, edits = read_records(self.folder), self.edits(self.sheet() if sheet is None else sheet)
        return Journal([*records.values(), *(each for each in edits if each.id not in records)])

    def findings(self) -> dict[str, Row]:
        """The rows as last written, with today's decisions. It is quick, since it reads no details and no sightings."""
        sheet = self.sheet()
        links = {signature: row.get("link", "") for signature, row in sheet.items()}
        return self.journal(sheet).shown_in({signature: blank(row) for signature, row in sheet.items()}, links)

    def current(self) -> dict[str, Row]:
        """The rows that `update` would write."""
        sheet = self.sheet()
        return derive_findings(sheet, self.details(), {name: self.table(name) for name in LOGS}, self.journal(sheet))

    def histories(self) -> dict[str, list[Row]]:
        return by_signature(self.table("history"))

    def details(self) -> dict[str, dict[str, Any]]:
        for path in plain_files(self.folder / "details", ".json"):
            if path.stem not in self._details and _describes_a_finding(record := read_json(path)):
                self._details[path.stem] = record
        return self._details

    def details_of(self, signature: str) -> dict[str, Any]:
        """Empty if there are none that can be read."""
        try:
            return read_json(file_for(self.folder / "details", signature))
        except StoreError:
            return {}

    def describe(self, entry: Entry, details: Mapping[str, Any] | None = None, replace: bool = False) -> None:
        """Stores a finding's details. Without any, what its case records will do."""
        finding = entry.case.finding
        assert finding is not None and finding.signature is not None
        if entry.case.may_hold_user_data:
            return
        if replace or not file_for(self.folder / "details", finding.signature).exists():
            own = {key: value for key, value in vars(finding).items() if value is not None}
            steps = {"ops": " ".join(step.name for step in entry.case.steps), "steps": len(entry.case.steps)}
            record = own | steps | {"program": program_text(entry.case)} | dict(details or {})
            self.store_details(finding.signature, record | {"case": entry.path.name})
        self.note_models(finding.signature, [model_of(entry.case)])

    def note_models(self, signature: str, models: Iterable[str]) -> None:
        """That a window of each of these real models has shown a finding. Empty names are ignored."""
        if named := set(filter(None, models)):
            record = self.details_of(signature)
            if record and not named.issubset(models_in(record)):
                self.store_details(signature, with_models(record, named))

    def store_details(self, signature: str, record: dict[str, Any]) -> None:
        """The models that were noted stay, whatever else is replaced."""
        with locked(self.folder / "details"):
            record = with_models(record, models_in(self.details_of(signature)))
            write_whole(file_for(self.folder / "details", signature), json.dumps(record, indent=1) + "\n")
        self._details[signature] = record

    def follow(self, corpus: Corpus, whole: bool = True) -> bool:
        """Notes which cases were renamed, and says whether any was. Of the `whole` corpus, also the new and deleted."""
        changed = False
        for signature in corpus.entries.keys() - self.details().keys() if whole else ():
            self.describe(corpus.entries[signature])
        for signature, record in self.details().items() if corpus.folder.is_dir() else ():
            entry, had = corpus.entries.get(signature), str(record.get("case", ""))
            name = "/".join(entry.path.parts[len(corpus.folder.parts) :]) if entry else ""
            if name != had and (entry or (whole and not case_file(corpus.folder, had))):
                self.store_details(signature, record | {"case": name})
                changed = True
        return changed

    def note_progress(self, run: str, **tables: Rows) -> None:
        """Keeps a run's rows safe at a cost that does not grow with the folder. `update` moves them into the tables."""
        text = json.dumps({name: list(rows) for name, rows in tables.items()})
        with locked(self.folder / RUNNING):
            write_whole(file_for(self.folder / RUNNING, run), text)

    def update(self, records: Iterable[Record] = (), **tables: Rows) -> dict[str, Row]:
        """Adds records, and rows in the place of any with their keys; then derives the rest. Gives the findings."""
        with locked(self.folder):
            sheet = self.sheet()  # first, so that a file which people broke stops us before anything changes
            for row in _filled("", tables.get("findings", ())):
                sheet[row["signature"]] = sheet.get(row["signature"], {}) | row
            stored, ours = read_records(self.folder), self.journal(sheet).records
            journal = Journal([*ours.values(), *(each for each in records if each.id not in stored)])
            write_records(self.folder, (each for each in journal.records.values() if each.id not in stored))
            running = self._running()
            added = {name: self.waiting(name) + _filled(name, tables.get(name, ())) for name in (*LOGS, "ops")}
            known_ops = self.table("ops")  # before this run is added to the runs
            logs = {name: self._extend(name, added[name]) for name in LOGS}
            rows = derive_findings(sheet, dict(self.details()), logs, journal)  # a campaign's loop may add to them
            ops = derive_ops(corrected_ops(known_ops + added["ops"], logs["runs"]), rows, self.details())
            write_table(self.folder / "findings.csv", TABLES["findings"].columns, rows.values())
            added_cells = _by_key("ops", self._stored("ops"))  # in columns that people have added
            ops = [added_cells.get((row["op"], row["backend"]), {}) | row for row in ops]
            write_table(self.folder / "ops.csv", TABLES["ops"].columns, ops)
            for path, progress in running.items():
                with locked(path.parent):
                    if read_json(path) == progress:
                        path.unlink()
            return rows

    def _stored(self, name: str) -> list[Row]:
        columns, keys = TABLES[name]
        rows = read_table(self.folder / f"{name}.csv", columns, keys[0])
        return _filled(name, rows) if rows and set(columns) - rows[0].keys() else rows

    def _extend(self, name: str, added: Sequence[Row]) -> list[Row]:
        """A night's rows sort after the year's, so they are appended."""
        path, columns, stored = self.folder / f"{name}.csv", TABLES[name].columns, self._stored(name)
        if not added and (path.exists() or name in ("history", "runtime")):
            return stored
        old, new = _by_key(name, stored), _by_key(name, added)
        in_order = name in ("history", "runtime")  # of time
        rows = list(new.values()) if in_order else [new[key] for key in sorted(new)]
        follows = old.keys().isdisjoint(new) and (in_order or not old or min(new) > max(old))
        if follows and append_rows(path, columns, rows):
            return stored + rows
        both = old | new
        rows = list(both.values()) if in_order else [both[key] for key in sorted(both)]
        write_table(path, columns, rows)
        return rows


def _by_key(name: str, rows: Iterable[Row]) -> dict[Any, Row]:
    key = operator.itemgetter(*TABLES[name].keys)
    return {key(row): row for row in rows}


def _filled(name: str, rows: Rows) -> list[Row]:
    """As text, and with every column of the table. A run from before an outcome existed had none of it."""
    columns = TABLES[name].columns if name else ()
    empty = {column: "0" * (name == "runs" and column in tuple(Outcome)) for column in columns}
    return [empty | {column: str(cell) for column, cell in row.items()} for row in rows]
