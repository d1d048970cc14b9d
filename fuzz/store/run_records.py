"""What each campaign or replay counted, as one record in `results/runs/`.

A file's name holds a hash of its content, so two machines never write different files under one name.
"""

import secrets
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec

from fuzz.case.outcomes import Outcome
from fuzz.findings.states import OpStatus
from fuzz.store.files import StoreError, content_hash, file_for, plain_files, read_bytes, write_whole
from fuzz.store.schema import COUNTS, RUNS, TABLES
from fuzz.store.sweep_records import SweepRecord
from fuzz.store.tables import Row

Rows = Iterable[Mapping[str, Any]]
#: By backend, then by kind of step: how often such a step was blamed, and how often it passed.
SteeringCounts = dict[str, dict[str, tuple[int, int]]]


class Sighting(msgspec.Struct, frozen=True, array_like=True):
    signature: str
    version: str
    evidence: str
    outcome: str
    hits: int


class Share(msgspec.Struct, frozen=True):
    """One backend's part of a campaign's time. `floor` and `wanted` are fractions of the whole."""

    backend: str  # with the options that the user fixed
    version: str
    seconds: float  # that it has had
    hourly_yield: float  # the worth of its recent new causes
    floor: float
    wanted: float  # by that yield


class Replay(msgspec.Struct, frozen=True):
    """What one night has replayed of one backend's findings."""

    backend: str
    version: str
    evidence: str
    turn: int  # higher than that of every replay that the night knew of. Unlike a time, it needs no shared clock.
    findings: int  # in the corpus
    judged: int = 0
    unchecked: int = 0
    #: By the hash of the release and the harness, then by that of the case: its finding's changes of state so far.
    cases: dict[str, dict[str, int]] = {}


class NightMark(msgspec.Struct, frozen=True, omit_defaults=True):
    """A night leaves one of these when it begins, and another when it ends. So does the merge of its shards."""

    started: str
    backends: list[str] = []  # at its beginning: those that it is to run, with the options that were fixed
    runs: list[str] = []  # at its end: the ids of all its records
    problems: list[str] = []  # at its end: those of its summary


class RunRecord(msgspec.Struct, frozen=True, omit_defaults=True):
    """The first four lists are this run's rows of the tables with those names."""

    run: str
    runs: list[Row] = []
    sightings: list[Sighting] = []
    history: list[Row] = []
    runtime: list[Row] = []
    ops: dict[str, dict[str, list[str]]] = {}  # by backend, then by `agrees` or `runs`
    generated_ops: list[str] = []
    steering: SteeringCounts = {}  # only the counts that changed what is avoided
    from_tables: bool = False  # read back from the CSV files, which hold less than the run's own record
    shares: list[Share] = []
    replays: list[Replay] = []
    sweeps: list[SweepRecord] = []
    night: NightMark | None = None
    #: Like `ops`, by backend with its delegate or device, as in `executorch:delegate=xnnpack`.
    ops_by_target: dict[str, dict[str, list[str]]] = {}

    @property
    def cases(self) -> int:
        return sum(int(row["cases"]) for row in self.runs)

    def rows(self, table: str) -> list[Row]:
        if table == "sightings":
            return [{"run": self.run, **msgspec.structs.asdict(row), "hits": str(row.hits)} for row in self.sightings]
        return list(getattr(self, table))


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def new_run_id(started: str) -> str:
    """Ids sort by time."""
    return f"{started.replace('-', '').replace(':', '')}-{secrets.token_hex(4)}"


def record_of(run: str, steering: SteeringCounts | None = None, **tables: Rows) -> RunRecord:
    """From rows of `runs`, `sightings`, `history`, `runtime` and `ops`. A missing cell is empty, or 0 for a count."""
    rows = {name: [_complete(name, row) for row in tables.get(name, ())] for name in TABLES}
    passed: dict[str, dict[str, list[str]]] = {}
    for row in sorted(rows["ops"], key=lambda row: (row["backend"], row["op"], row["status"])):
        by_status = passed.setdefault(row["backend"], {})
        if row["status"] in (OpStatus.AGREES, OpStatus.RUNS):
            by_status.setdefault(row["status"], []).append(row["op"])
    sightings = [
        Sighting(row["signature"], row["version"], row["evidence"], row["outcome"], int(row["hits"]))
        for row in rows["sightings"]
    ]
    generated = sorted({row["op"] for row in rows["ops"]})
    return RunRecord(run, rows["runs"], sightings, rows["history"], rows["runtime"], passed, generated, steering or {})


def _complete(table: str, row: Mapping[str, Any]) -> Row:
    counts = (*COUNTS, *Outcome) if table in ("runs", "sightings") else ()
    return {column: str(row.get(column, 0 if column in counts else "")) for column in TABLES[table].columns}


def most_complete(records: Iterable[RunRecord]) -> dict[str, RunRecord]:
    """One for each run, sorted by id. A run that was copied while it was under way has several."""

    def progress(record: RunRecord) -> tuple[Any, ...]:
        finished = max((row["finished"] for row in record.runs), default="")
        hits = sum(row.hits for row in record.sightings)
        replayed = sum(replay.judged + replay.unchecked for replay in record.replays)
        return record.run, record.cases, not record.from_tables, finished, hits, replayed

    return {record.run: record for record in sorted(records, key=progress)}


def table_of(records: Iterable[RunRecord], table: str) -> list[Row]:
    """A change of state that two records hold counts once."""
    rows = [row for record in records for row in record.rows(table)]
    if table in ("history", "runtime"):
        unique = {tuple(row[key] for key in TABLES[table].keys): row for row in rows}
        return sorted(unique.values(), key=lambda row: (row["recorded"], row["signature"]))
    return rows


def steering_of(layers: Iterable[Mapping[str, Sequence[int]]]) -> dict[str, list[int]]:
    """Each run adds to the counts that it started from, so the larger pair is the later."""
    counts: dict[str, list[int]] = defaultdict(lambda: [0, 0])
    for layer in layers:
        for key, pair in layer.items():
            counts[key] = max(counts[key], list(pair), key=sum)
    return dict(counts)


class RunFiles:
    """The folder of records. A file never changes, so each is read once."""

    def __init__(self, results: Path) -> None:
        self._folder = results / RUNS
        self._read: dict[Path, RunRecord | None] = {}

    def read(self) -> dict[Path, RunRecord]:
        found = {}
        for path in plain_files(self._folder, ".json"):
            try:
                record = self._read[path] if path in self._read else self._read.setdefault(path, _record_in(path))
            except StoreError:
                if path.exists():
                    raise
                return self.read()  # its run has just written a later one
            if record:
                found[path] = record
        return found

    def write(self, record: RunRecord) -> Path:
        data = msgspec.json.encode(record) + b"\n"
        path = file_for(self._folder, f"{record.run}.{content_hash(data)}")
        write_whole(path, data)
        return path


def is_run_record(path: Path) -> bool:
    return path.suffix == ".json" and _record_in(path) is not None


def _record_in(path: Path) -> RunRecord | None:
    """None for someone else's file: `runs` is a common name for a folder."""
    run, _, digest = path.stem.rpartition(".")
    if not (run and len(digest) == len(content_hash(b""))):
        return None
    try:
        record = msgspec.json.decode(read_bytes(path), type=RunRecord)
    except msgspec.MsgspecError as error:
        raise StoreError(f"cannot read the run in {path}: {error}; restore it from git") from None
    tables = {name: [_complete(name, row) for row in record.rows(name)] for name in ("runs", "history", "runtime")}
    if not all(row["cases"].isdecimal() for row in tables["runs"]):
        raise StoreError(f"cannot read the run in {path}: its cases are not a count; restore it from git")
    return msgspec.structs.replace(record, **tables)
