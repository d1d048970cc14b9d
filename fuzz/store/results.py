"""The results folder: records that are only ever added, and the CSV files that are built from them."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import msgspec

from fuzz.case.origin import model_of
from fuzz.findings.record import NO_RECORD, FindingRecord
from fuzz.store.accuracy import accuracy_rows, is_free_for_accuracy
from fuzz.store.corpus import Corpus, Entry, case_file
from fuzz.store.decisions import Decision, read_decisions, write_decisions
from fuzz.store.derive import blank, derive_findings, derive_ops
from fuzz.store.files import StoreError, locked, read_bytes
from fuzz.store.journal import Journal
from fuzz.store.lifecycle import by_signature, state_of
from fuzz.store.observations import Details, Observations
from fuzz.store.older_files import OLDER_RECORD_TESTS, converted_records, older_steering
from fuzz.store.run_records import (
    NightMark,
    Replay,
    Rows,
    RunFiles,
    RunRecord,
    Share,
    SteeringCounts,
    most_complete,
    record_of,
    steering_of,
    table_of,
)
from fuzz.store.schema import ACCURACY, DECISIONS, DETAILS, PENDING, RUNS, UNSTABLE
from fuzz.store.sheet import Sheet
from fuzz.store.sweep_records import SweepRecord
from fuzz.store.tables import Row

_FOLDERS = (RUNS, DETAILS, DECISIONS, PENDING, UNSTABLE, *OLDER_RECORD_TESTS)


class Results:
    def __init__(self, folder: Path) -> None:
        if link := next((folder / name for name in _FOLDERS if (folder / name).is_symlink()), None):
            raise StoreError(f"{link} is a link; fuzz reads and writes only inside the folder that --results names")
        self.folder = folder
        self.observations, self.run_files = Observations(folder), RunFiles(folder)
        self._written: dict[str, Path] = {}  # by run: the record that `save_run` wrote last
        self._records: dict[str, FindingRecord] = {}  # by signature
        self._last_sheet: tuple[tuple[bytes, int], Sheet] | None = None  # with the file's content and time

    def runs(self) -> dict[str, RunRecord]:
        """By id, oldest first. Those that are under way or were killed are here too."""
        stored = most_complete(self.run_files.read().values())
        return most_complete([*stored.values(), *converted_records(self.folder, stored)])

    def table(self, name: str) -> list[Row]:
        """The rows of `runs`, `sightings`, `history` or `runtime`."""
        return table_of(self.runs().values(), name)

    def histories(self) -> dict[str, list[Row]]:
        return by_signature(self.table("history"))

    def steering(self, backend: str) -> dict[str, list[int]]:
        learned = (record.steering.get(backend, {}) for record in self.run_files.read().values())
        return steering_of([older_steering(self.folder, backend), *learned])

    def finding_records(self) -> dict[str, FindingRecord]:
        """By signature."""
        return {signature: self._record(signature, stored) for signature, stored in self.observations.all().items()}

    def finding_record(self, signature: str) -> FindingRecord:
        """`NO_RECORD` if there is none that can be read."""
        stored = self.observations.of(signature)
        return self._record(signature, stored) if stored else NO_RECORD

    def _record(self, signature: str, stored: Details) -> FindingRecord:
        """A record is read again only when its observations have changed. The file's name gives its signature."""
        record = self._records.get(signature)
        if record is None or record.stored is not stored:
            record = msgspec.structs.replace(FindingRecord.from_json(stored), signature=signature)
            self._records[signature] = record
        return record

    def sheet(self, beside: "Results | None" = None) -> Sheet:
        """`findings.csv` as it is. Its findings may be described here or in `beside`."""
        path = self.folder / "findings.csv"
        if beside or not path.is_file():
            folders = [self, beside] if beside else [self]
            return Sheet(path, lambda key: any(own.observations.has(key) for own in folders))
        version = read_bytes(path), path.stat().st_mtime_ns
        if self._last_sheet is None or self._last_sheet[0] != version:
            self._last_sheet = version, Sheet(path, self.observations.has)
        return self._last_sheet[1]

    def journal(self, sheet: Sheet | None = None) -> Journal:
        """Every decision, those that are so far only edits included."""
        records = read_decisions(self.folder)
        edits = (sheet or self.sheet()).edits(records)
        return Journal([*records.values(), *(edit for edit in edits if edit.id not in records)])

    def findings(self) -> dict[str, Row]:
        """The rows as last written, with today's states and decisions. It is quick, since it reads no details."""
        sheet = self.sheet()
        rows = {signature: blank(row) for signature, row in sheet.rows.items()}
        for signature, history in self.histories().items() if rows else ():
            if signature in rows:
                rows[signature]["state"] = str(state_of(history))
        links = {signature: row.get("link", "") for signature, row in sheet.rows.items()}
        return self.journal(sheet).shown_in(rows, links)

    def current(self) -> dict[str, Row]:
        """The rows that `update` would write in `findings.csv`."""
        sheet = self.sheet()
        return derive_findings(sheet.rows, self.finding_records(), list(self.runs().values()), self.journal(sheet))

    def ops(self, findings: Mapping[str, Row]) -> list[Row]:
        """The rows of `ops.csv`."""
        return derive_ops(self.runs().values(), findings, self.finding_records())

    def describe(self, entry: Entry, record: FindingRecord = NO_RECORD) -> None:
        """Stores a new finding's record. What it lacks is taken from the case."""
        if entry.case.may_hold_user_data:
            return
        whole = FindingRecord.from_json(FindingRecord.from_case(entry.case).stored | record.stored)
        assert whole.signature
        models = [model_of(entry.case)]
        if not self.observations.of(whole.signature):
            self.observations.add_first(whole.updated(case=entry.path.name).with_models(models).stored)
        self.note_models(whole.signature, models)

    def finish(self, record: FindingRecord) -> None:
        """Stores the parts of a record that a campaign had left for later."""
        late = ("remedy", "report", "others", *(["cause"] if record.is_torchs_fault else []))
        parts = {key: value for key, value in record.stored.items() if key in late}
        self.observations.add_changes(record.signature, parts)

    def note_models(self, signature: str, models: Iterable[str]) -> None:
        """Notes that a window of each of these real models has shown a finding. Empty names are ignored."""
        if (named := set(filter(None, models))) and (record := self.finding_record(signature)) is not NO_RECORD:
            self.observations.add_changes(signature, {"models": record.with_models(named).models})

    def follow(self, corpus: Corpus, whole: bool = True) -> None:
        """Notes which cases were renamed. Of the `whole` corpus, also those that are new or deleted."""
        if whole:
            for signature in sorted(corpus.entries.keys() - self.observations.all().keys()):
                self.describe(corpus.entries[signature])
        for signature, record in self.finding_records().items() if corpus.folder.is_dir() else ():
            entry, noted = corpus.entries.get(signature), record.case
            name = "/".join(entry.path.parts[len(corpus.folder.parts) :]) if entry else ""
            if name != noted and (entry or (whole and not case_file(corpus.folder, noted))):
                self.observations.add_changes(signature, {"case": name})

    def save_run(
        self,
        run: str,
        steering: SteeringCounts | None = None,
        shares: Sequence[Share] = (),
        replays: Sequence[Replay] = (),
        sweeps: Sequence[SweepRecord] = (),
        night: NightMark | None = None,
        ops_by_target: Mapping[str, dict[str, list[str]]] | None = None,
        **tables: Rows,
    ) -> None:
        """Writes a run's record, in the place of the one that this run wrote before. Its cost does not grow."""
        record = msgspec.structs.replace(
            record_of(run, steering, **tables), shares=list(shares), replays=list(replays), sweeps=list(sweeps)
        )
        record = msgspec.structs.replace(record, night=night, ops_by_target=dict(ops_by_target or {}))
        earlier, path = self._written.get(run), self.run_files.write(record)
        self._written[run] = path
        if earlier and earlier != path:
            earlier.unlink(missing_ok=True)

    def add_decisions(self, decisions: Iterable[Decision], is_copy: bool = False) -> None:
        stored = read_decisions(self.folder)
        write_decisions(self.folder, (decision for decision in decisions if decision.id not in stored), is_copy)

    def update(self, decisions: Iterable[Decision] = (), rows: Iterable[Row] = ()) -> dict[str, Row]:
        """Turns edits into decisions, adds these, and builds the CSV files again. Gives the findings.

        `rows` are further rows of `findings.csv`, for findings that have no details.
        """
        from fuzz.store import views  # pandas takes half a second to import

        with locked(self.folder):
            sheet, runs = self.sheet(), self.runs()  # first, so that a broken file stops us before anything changes
            self.add_decisions(decisions)
            journal = self.journal(sheet)
            self.add_decisions(journal.records.values())
            stored = most_complete(self.run_files.read().values())
            for record in runs.values():
                if record.from_tables and record != stored.get(record.run):
                    self.run_files.write(record)
            described, known_rows = self.finding_records(), {row["signature"]: row for row in rows} | sheet.rows
            findings = derive_findings(known_rows, described, list(runs.values()), journal)
            tables = {"findings": list(findings.values()), "ops": derive_ops(runs.values(), findings, described)}
            tables |= {name: table_of(runs.values(), name) for name in ("runs", "sightings", "history", "runtime")}
            owns_accuracy = is_free_for_accuracy(self.folder)
            if owns_accuracy and (accuracy := accuracy_rows(runs.values())):
                tables[ACCURACY] = accuracy
            views.write_attributes(self.folder, owns_accuracy)
            for name, table in tables.items():
                if table or name not in ("history", "runtime") or (self.folder / f"{name}.csv").exists():
                    views.write_view(self.folder, name, table)
            return findings
