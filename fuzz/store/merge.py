"""Joins the output of machines. Joining twice counts nothing twice."""

import operator
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fuzz.case.model import CaseError
from fuzz.case.reading import read_case
from fuzz.findings.real_models import models_in
from fuzz.store.corpus import Corpus, case_files
from fuzz.store.files import read_json, write_whole
from fuzz.store.leftovers import PENDING, UNSTABLE, load_steering, save_steering
from fuzz.store.records import Record, by_id, read_records
from fuzz.store.results import Results
from fuzz.store.schema import CONFLICT, DERIVED, LOGS, STAMP, TABLES
from fuzz.store.shards import Shard, shards_in
from fuzz.store.sheet import revised, saved_at
from fuzz.store.tables import Row, whole_number

_GROWS = {"runs": "cases", "sightings": "hits"}  # of two copies of a row, the one with more of this is the later


@dataclass(frozen=True)
class Inheritance:
    """What a shard began with. None of that is its own work, so none of it is taken."""

    files: Collection[Path] = ()
    tables: Results | None = None
    refreshed: Collection[Path] = ()  # details that it rewrote, and that nobody else has changed since


@dataclass
class Additions:
    """Gathered from several sources, so that the tables are written once."""

    results: Results
    records: list[Record] = field(default_factory=list)
    rows: dict[str, list[Row]] = field(default_factory=lambda: {name: [] for name in TABLES})

    def take_tables(self, theirs: Results, base: Results | None = None, edited: Sequence[Record] = ()) -> None:
        """Their steering, and their rows and decisions but for those of `base`, an earlier state of theirs.

        `edited` are further edits that their sheet had before.
        """
        sheet, had = _sheet_of(theirs, self.results), base.sheet(self.results) if base else {}
        inherited, edits = base.edits(had, self.results) if base else [], theirs.edits(sheet, self.results)
        overwritten = [old for old in edited if any(old.overlaps(edit) for edit in edits)]
        edits = revised(edits, [*inherited, *overwritten], sheet, saved_at(theirs.folder / "findings.csv"))
        records = by_id(edits) | read_records(theirs.folder)
        self.records += [records[each] for each in records.keys() - by_id(inherited).keys()]
        ours = DERIVED - {CONFLICT, STAMP}
        self.rows["findings"] += [
            {it: row[it] for it in row if it in ours} for key, row in sheet.items() if key not in had
        ]
        self.rows["ops"] += theirs.table("ops") + theirs.waiting("ops")
        for name in LOGS:
            if rows := theirs.table(name):
                cells = operator.itemgetter(*TABLES[name].columns)
                old = set(map(cells, base.table(name))) if base else set()
                self.rows[name] += [row for row in rows if cells(row) not in old]
        for path in (theirs.folder / "steering").glob("*.json"):
            counts = load_steering(self.results.folder, path.stem)
            for key, value in load_steering(theirs.folder, path.stem).items():
                counts[key] = max(counts.get(key, value), value, key=sum)
            save_steering(self.results.folder, path.stem, dict(sorted(counts.items())))

    def take_shard(self, shard: Shard, corpus: Corpus, had: Inheritance, settled: Collection[str] = ()) -> list[str]:
        """Gives what is wrong with its cases. Those of `settled` signatures are left; of others, the smaller stays."""
        theirs, unreadable = Results(shard.results), []
        for path in case_files(shard.corpus) if shard.corpus.is_dir() else ():
            try:
                case = None if path in had.files else read_case(path)
            except CaseError as error:
                unreadable.append(str(error))
                continue
            if case and case.finding and (signature := case.finding.signature) and signature not in settled:
                before, entry = corpus.entries.get(signature), corpus.keep_smaller(case, path.name)
                self.results.describe(entry, theirs.details_of(signature), replace=before not in (None, entry))
        for path in (shard.results / "details").glob("[!.]*.json"):
            if path in had.refreshed or not (
                path in had.files or (self.results.folder / "details" / path.name).exists()
            ):
                self.results.store_details(path.stem, read_json(path))
            elif path not in had.files:
                self.results.note_models(path.stem, models_in(theirs.details_of(path.stem)))
        for path in (path for kind in (PENDING, UNSTABLE) for path in (shard.results / kind).glob("*.json")):
            if path not in had.files:
                write_whole(self.results.folder / path.parent.name / path.name, path.read_bytes())
        self.take_tables(theirs, had.tables)
        return unreadable

    def write(self, corpus: Corpus | None, shards: Iterable[Shard] = ()) -> dict[str, Row]:
        """Gives the findings. What one of the `shards` has finished is pending no longer."""
        for name in (name for shard in shards for name in shard.finished()):
            (self.results.folder / PENDING / Path(name).name).unlink(missing_ok=True)
        if corpus:
            self.results.follow(corpus)
        here = self.results.sheet() if self.rows["findings"] else {}
        findings = [row for row in self.rows["findings"] if row["signature"] not in here]
        logs = {name: self._later(name) for name in LOGS}
        return self.results.update(self.records, findings=findings, ops=self.rows["ops"], **logs)

    def _later(self, name: str) -> list[Row]:
        key, grows, taken = operator.itemgetter(*TABLES[name].keys), _GROWS.get(name, ""), []
        best = {key(row): row for row in self.results.table(name)} if self.rows[name] else {}
        for row in self.rows[name]:
            if (ours := best.get(key(row))) is None or (grows and whole_number(row[grows]) > whole_number(ours[grows])):
                best[key(row)] = row
                taken.append(row)
        return taken


def _sheet_of(theirs: Results, ours: Results) -> dict[str, Row]:
    return theirs.sheet(theirs if (theirs.folder / "details").is_dir() else ours)


def merge_shards(folders: Sequence[Path], corpus_folder: Path, results_folder: Path) -> tuple[list[str], int]:
    """The signatures that are new here, and how many there are in all. Nothing is written if a shard is bad."""
    shards, results = shards_in(folders), Results(results_folder)
    for shard in shards:
        if unreadable := Corpus(shard.corpus).unreadable:
            raise unreadable[0]
        shard.note()
        Results(shard.results).current()
    corpus, additions, before = Corpus(corpus_folder), Additions(results), results.sheet()
    for shard in shards:
        additions.take_shard(shard, corpus, Inheritance())
    after = additions.write(corpus, shards)
    return sorted(after.keys() - before.keys()), len(after)
