"""Joins the output of machines that shared nothing."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from fuzz.findings.states import Status
from fuzz.store.corpus import Corpus
from fuzz.store.files import StoreError
from fuzz.store.leftovers import PENDING, UNSTABLE, keep_case, kept_cases, load_steering, save_steering
from fuzz.store.results import OWNED, TABLES, Results
from fuzz.store.tables import Row

_DERIVED = set(TABLES["findings"][0]) - set(OWNED)


def merge_shards(
    shards: Sequence[Path], corpus_folder: Path, results_folder: Path, base: Mapping[str, Row] | None = None
) -> tuple[list[str], int]:
    """The signatures that are new here, and how many there are in all. Nothing is written if a shard is bad.

    `base` has the findings as both sides last shared them, if known. A decision that only they changed is taken.
    """
    sources = [_read(shard) for shard in shards]
    corpus, results = Corpus(corpus_folder), Results(results_folder)
    before = set(results.findings())
    for their_corpus, theirs, tables in sources:
        their_details = theirs.details()
        for signature, their_entry in their_corpus.entries.items():
            had = corpus.entries.get(signature)
            entry = corpus.keep_smaller(their_entry.case, their_entry.path.name)
            results.describe(entry, their_details.get(signature), replace=had is not None and entry is not had)
        ours = results.findings()
        tables["findings"] = [
            _joined(ours.get(row["signature"]), row, (base or {}).get(row["signature"], {}))
            for row in tables["findings"]
        ]
        results.update(**{name: rows for name, rows in tables.items() if rows})
        for kind in (PENDING, UNSTABLE):
            for _, case in kept_cases(theirs.folder, kind):
                keep_case(results_folder, kind, case)
        for path in (theirs.folder / "steering").glob("*.json"):
            counts = load_steering(results_folder, path.stem)
            for key, value in load_steering(theirs.folder, path.stem).items():
                counts[key] = max(counts.get(key, value), value, key=sum)
            save_steering(results_folder, path.stem, dict(sorted(counts.items())))
    after = set(results.findings())
    return sorted(after - before), len(after)


def _read(shard: Path) -> tuple[Corpus, Results, dict[str, list[Row]]]:
    if not (shard / "corpus").is_dir() and not (shard / "results").is_dir():
        raise StoreError(f"{shard} holds neither corpus/ nor results/")
    corpus, results = Corpus(shard / "corpus"), Results(shard / "results")
    if corpus.unreadable:
        raise corpus.unreadable[0]
    results.details()
    return corpus, results, {name: results.table(name) for name in TABLES}


def _joined(ours: Row | None, theirs: Row, base: Row) -> Row:
    """Where both sides decided, ours stands; notes are kept from both."""
    if ours is None:
        return theirs
    ours = ours | {key: theirs[key] for key in theirs.keys() - _DERIVED if key in base and ours.get(key) == base[key]}
    theirs = theirs | {key: ours[key] for key in ours.keys() - _DERIVED if key in base and theirs.get(key) == base[key]}
    undecided = {key: ours.get(key) or value for key, value in theirs.items() if key not in _DERIVED}
    status = theirs["status"] if ours["status"] in ("", Status.NEW) else ours["status"]
    notes = [ours["note"], *[theirs["note"]] * (theirs["note"] not in ours["note"])]
    return {"signature": ours["signature"]} | undecided | {"status": status, "note": "; ".join(filter(None, notes))}
