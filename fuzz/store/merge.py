"""Joins the output of machines. Joining twice counts nothing twice."""

import operator
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fuzz.findings.real_models import models_in
from fuzz.store.corpus import Corpus
from fuzz.store.files import StoreError, plain_files, read_bytes, write_whole
from fuzz.store.leftovers import PENDING, UNSTABLE, kept_cases, kept_files, load_steering, save_steering
from fuzz.store.ownership import foreign_tables, require_ours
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
        for path in plain_files(theirs.folder / "steering", ".json"):
            if learned := load_steering(theirs.folder, path.stem):
                counts = load_steering(self.results.folder, path.stem)
                for key, value in learned.items():
                    counts[key] = max(counts.get(key, value), value, key=sum)
                save_steering(self.results.folder, path.stem, dict(sorted(counts.items())))

    def take_shard(self, shard: Shard, corpus: Corpus, had: Inheritance, settled: Collection[str] = ()) -> Corpus:
        """Gives the corpus that it read. Cases of `settled` signatures are left; of others, the smaller is read."""
        theirs, their_corpus = Results(shard.results), Corpus(shard.corpus, skip=had.files)
        details = theirs.details()
        for signature, their_entry in their_corpus.entries.items():
            if signature not in settled:
                before = corpus.entries.get(signature)
                entry = corpus.add_if_smaller(their_entry.case, their_entry.path.name)
                link = {key: value for key, value in self.results.details_of(signature).items() if key == "link"}
                self.results.describe(entry, details.get(signature, {}) | link, replace=before not in (None, entry))
        withheld = their_corpus.private - corpus.entries.keys()
        for signature, record in details.items():
            path = shard.results / "details" / f"{signature}.json"
            is_here = (self.results.folder / "details" / path.name).exists()
            if signature in withheld:
                continue
            if path in had.refreshed or not (path in had.files or is_here):
                self.results.store_details(signature, record)
            elif path not in had.files:
                self.results.note_models(signature, models_in(record))
        for kind in (PENDING, UNSTABLE):
            for path, _ in kept_cases(shard.results, kind):
                copy = self.results.folder / kind / path.name
                if path not in had.files and not os.path.lexists(copy):
                    write_whole(copy, read_bytes(path))
        self.take_tables(theirs, had.tables)
        self.withhold(withheld)
        return their_corpus

    def withhold(self, signatures: Collection[str]) -> None:
        """Drops the rows of findings whose cases must stay where they are."""
        self.rows["findings"] = [row for row in self.rows["findings"] if row["signature"] not in signatures]

    def write(self, corpus: Corpus | None, shards: Iterable[Shard] = ()) -> dict[str, Row]:
        """Gives the findings. What one of the `shards` has finished is pending no longer."""
        finished = {name for shard in shards for name in shard.finished()}
        for path in kept_files(self.results.folder, PENDING):
            if path.name in finished:
                path.unlink(missing_ok=True)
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


@dataclass(frozen=True)
class Merged:
    new: list[str]  # the signatures that were not here before
    total: int
    left_out: list[str]  # why some files were not taken


def merge_shards(folders: Sequence[Path], corpus_folder: Path, results_folder: Path) -> Merged:
    """Nothing is written if a shard is bad."""
    shards, results, corpus = shards_in(folders), Results(results_folder), Corpus(corpus_folder)
    require_ours(results_folder, corpus_folder)
    for shard in shards:
        if unreadable := Corpus(shard.corpus).unreadable:
            raise next(iter(unreadable.values()))
        require_readable(shard)
    additions, before = Additions(results), results.sheet()
    left_out = [line for shard in shards for line in additions.take_shard(shard, corpus, Inheritance()).left_out]
    after = additions.write(corpus, shards)
    return Merged(sorted(after.keys() - before.keys()), len(after), left_out)


def require_readable(shard: Shard) -> None:
    theirs = Results(shard.results)
    shard.note()
    theirs.current()
    if foreign := foreign_tables(theirs):
        raise StoreError(f"fuzz did not write {', '.join(foreign)} in {shard.results}, so that folder is not merged")
