"""Joins folders of cases and results. It is a union of files, so joining twice counts nothing twice."""

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from pathlib import Path

from fuzz.store.corpus import Corpus
from fuzz.store.decisions import Decision, by_id, read_decisions
from fuzz.store.files import StoreError, read_bytes, write_whole
from fuzz.store.leftovers import is_kept_case, kept_files
from fuzz.store.observations import is_observation
from fuzz.store.older_files import older_files_to_copy
from fuzz.store.ownership import foreign_tables, require_ours
from fuzz.store.results import Results
from fuzz.store.run_records import most_complete
from fuzz.store.schema import CONFLICT, DERIVED, PENDING, STAMP, UNSTABLE
from fuzz.store.shards import Shard, shards_in
from fuzz.store.sheet import revised
from fuzz.store.tables import Row


class Union:
    """Adds other folders' files to `results`. `finish` then builds the tables once."""

    def __init__(self, results: Results) -> None:
        self.results = results
        self._rows: list[Row] = []  # of findings that have a row and no details

    def add_shard(self, shard: Shard, corpus: Corpus, settled: Collection[str] = (), whole: bool = False) -> Corpus:
        """Takes its cases, but for those of `settled` signatures, and its records. Gives the cases that it read.

        Unless it is wanted `whole`, what it took from the branch is left out: people may have changed that since.
        """
        inherited = set() if whole else shard.inherited()
        their_corpus = Corpus(shard.corpus, skip=inherited)
        for signature, entry in their_corpus.entries.items():
            if signature not in settled:
                corpus.add_if_smaller(entry.case, entry.path.name)
        theirs, withheld = Results(shard.results), their_corpus.private - corpus.entries.keys()
        self.add_records(theirs, inherited, withheld)
        self.add_sheet(theirs, withheld=withheld, inherited=inherited)
        finished = shard.finished()
        for path in kept_files(self.results.folder, PENDING):
            if path.name in finished:
                path.unlink()
        return their_corpus

    def add_records(self, theirs: Results, inherited: Collection[Path] = (), withheld: Collection[str] = ()) -> None:
        """`withheld` are signatures whose cases must stay where they are, and so must their details."""
        ours = self.results
        for path, signature in theirs.observations.files().items():
            if path not in inherited and signature not in withheld and is_observation(path):
                ours.observations.copy(path, signature)
        our_runs = ours.runs()
        old = {record.run for path, record in theirs.run_files.read().items() if path in inherited}
        for run, record in most_complete([*theirs.runs().values(), *our_runs.values()]).items():
            if record != our_runs.get(run) and (run not in old or run in our_runs):
                ours.run_files.write(record)
        kept = [path for kind in (PENDING, UNSTABLE) for path in kept_files(theirs.folder, kind) if is_kept_case(path)]
        for path in [*kept, *older_files_to_copy(theirs.folder)]:
            copy = ours.folder / path.relative_to(theirs.folder)
            if path not in inherited and not os.path.lexists(copy):
                write_whole(copy, read_bytes(path))

    def add_sheet(
        self,
        theirs: Results,
        base: Results | None = None,
        earlier_edits: Sequence[Decision] = (),
        withheld: Collection[str] = (),
        inherited: Collection[Path] = (),
    ) -> list[Decision]:
        """Takes their decisions, and the edits of their `findings.csv`, which it also gives.

        A file that is edited again before it is rebuilt keeps its old stamps. So that the second edit replaces the
        first, `base` has an earlier version of the file, and `earlier_edits` are further edits that it once had.
        """
        decisions, sheet = read_decisions(theirs.folder, skip=inherited), theirs.sheet(self.results)
        known = read_decisions(self.results.folder) | read_decisions(theirs.folder)
        base_sheet = base.sheet(self.results) if base else None
        base_edits, edits = base_sheet.edits(known) if base_sheet else [], sheet.edits(known)
        overwritten = [old for old in earlier_edits if any(old.overlaps(edit) for edit in edits)]
        taken = by_id(revised(edits, [*base_edits, *overwritten], sheet)) | decisions
        self.results.add_decisions(taken.values(), is_copy=True)
        columns, old_rows = DERIVED - {CONFLICT, STAMP}, base_sheet.rows if base_sheet else {}
        self._rows += [
            {column: cell for column, cell in row.items() if column in columns}
            for signature, row in sheet.rows.items()
            if not (signature in old_rows or signature in withheld or theirs.observations.has(signature))
        ]
        return edits

    def finish(self, corpus: Corpus | None = None) -> dict[str, Row]:
        """Gives the findings."""
        if corpus:
            self.results.follow(corpus)
        return self.results.update(rows=self._rows)


@dataclass(frozen=True)
class Merged:
    new: list[str]  # the signatures that were not here before
    total: int
    left_out: list[str]  # why some files were not taken


def merge_shards(folders: Sequence[Path], corpus_folder: Path, results_folder: Path) -> Merged:
    """Nothing is written if a shard is bad."""
    shards, results, corpus = shards_in(folders), require_ours(results_folder, corpus_folder), Corpus(corpus_folder)
    for shard in shards:
        if unreadable := Corpus(shard.corpus).unreadable:
            raise next(iter(unreadable.values()))
        require_readable(shard)
    union, before = Union(results), results.sheet().rows
    left_out = [reason for shard in shards for reason in union.add_shard(shard, corpus, whole=True).left_out]
    after = union.finish(corpus)
    return Merged(sorted(after.keys() - before.keys()), len(after), left_out)


def require_readable(shard: Shard) -> None:
    theirs = Results(shard.results)
    shard.note()
    if foreign := foreign_tables(theirs):
        raise StoreError(f"fuzz did not write {', '.join(foreign)} in {shard.results}, so that folder is not merged")
    theirs.current()
