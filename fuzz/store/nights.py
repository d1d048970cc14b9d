"""Which runs belong together: those of one night, or else those that overlap in time."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from fuzz.store.files import content_hash
from fuzz.store.results import Results
from fuzz.store.run_records import NightMark, RunRecord, new_run_id, now
from fuzz.store.tables import Row

_DID_NOT_END = "the night did not end"
_LONGEST_NIGHT = timedelta(hours=12)  # after its beginning, a run no longer counts for a night that has no end


@dataclass
class Batch:
    started: str
    since: str  # its changes are those after this time
    rows: list[Row] = field(default_factory=list)  # of the table `runs`
    is_night: bool = False
    backends: list[str] = field(default_factory=list)  # those that a night was to run
    problems: list[str] = field(default_factory=list)


def mark_beginning(results: Results, backends: Sequence[str]) -> None:
    started = now()
    results.save_run(new_run_id(started), night=NightMark(started, list(backends)))


def mark_end(results: Results, records: Sequence[RunRecord], problems: Sequence[str]) -> None:
    """`records` are the night's own. The id comes from theirs, so that merging the same shards again adds nothing."""
    times = [record.night.started for record in records if record.night]
    times += [row["started"] for record in records for row in record.runs]
    if times:
        runs = sorted(record.run for record in records)
        run = f"{new_run_id(min(times)).partition('-')[0]}-{content_hash(' '.join(runs).encode())}"
        results.save_run(run, night=NightMark(min(times), runs=runs, problems=list(problems)))


def batches_in(records: Mapping[str, RunRecord]) -> list[Batch]:
    """Newest first."""
    marks = {run: record.night for run, record in records.items() if record.night}
    claimed = {run for mark in marks.values() for run in mark.runs}
    rows = [row for run, record in records.items() if run not in claimed for row in record.runs]
    nights = []
    for mark in sorted((marks[run] for run in marks.keys() - claimed), key=lambda mark: mark.started, reverse=True):
        night = Batch(mark.started, _moved(mark.started, timedelta(seconds=-1)), is_night=True)
        if mark.runs:
            night.rows = [row for run in mark.runs if run in records for row in records[run].runs]
            night.backends = [backend for run in mark.runs if run in marks for backend in marks[run].backends]
            night.problems = mark.problems
        else:
            night.rows = [row for row in rows if mark.started <= row["started"] < _moved(mark.started, _LONGEST_NIGHT)]
            night.backends, night.problems = mark.backends, [_DID_NOT_END]
            rows = [row for row in rows if row not in night.rows]
        nights.append(night)
    every_start = sorted({row["started"] for record in records.values() for row in record.runs})
    return sorted([*nights, *_overlapping(rows, every_start)], key=lambda batch: batch.started, reverse=True)


def _overlapping(rows: Iterable[Row], starts: Sequence[str]) -> list[Batch]:
    """Their changes count from the start before, since a night of an earlier release replayed before its own run."""
    batches, start, end = list[Batch](), "", ""
    for row in sorted(rows, key=lambda row: row["started"]):
        if not batches or (row["started"] > start and row["started"] >= end):
            before = max((time for time in starts if time < row["started"]), default="")
            batches.append(Batch(row["started"], before))
        batches[-1].rows.append(row)
        start, end = row["started"], max(end, row["finished"])
    return batches


def _moved(time: str, by: timedelta) -> str:
    try:
        return (datetime.fromisoformat(time) + by).strftime("%Y-%m-%dT%H:%M:%SZ")
    except ValueError:  # a record that someone has edited
        return time
