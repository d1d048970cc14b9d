"""What the page shows of the runs: the times from which changes can be counted, and the charts."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from fuzz.store.schema import TABLES
from fuzz.store.tables import Row

_RECENT = pd.Timedelta(days=7)
_SHORT = 0.25  # of the longest recent batch. A shorter one is a quick try, and must not hide what the night found

Series = dict[str, list[list[Any]]]  # for each backend: times, each with a number


def frame_of(runs: Sequence[Row]) -> pd.DataFrame:
    frame = pd.DataFrame(runs, columns=list(TABLES["runs"].columns), dtype=object).fillna("")
    numbers = {column: pd.to_numeric(frame[column], errors="coerce").fillna(0) for column in ("seconds", "cases")}
    return frame.assign(**numbers).sort_values("started", kind="stable")


def batches(runs: pd.DataFrame) -> list[dict[str, Any]]:
    """Newest first. Runs that overlap in time, such as a night's shards, are one batch.

    A batch's changes are those after `since`, the previous start, because a night replays before its own run starts.
    """
    found: list[dict[str, Any]] = []
    start = end = ""
    for run in runs.to_dict("records"):
        if not found or (run["started"] > start and run["started"] >= end):
            found.append({"started": run["started"], "since": start, "cases": 0})
        found[-1]["cases"] += int(run["cases"])
        start, end = run["started"], max(end, run["finished"])
    return found[::-1]


def last_long(newest_first: Sequence[Mapping[str, Any]]) -> str:
    """The start of the last batch that was not a short one."""
    starts = pd.Series([batch["started"] for batch in newest_first], dtype=object)
    times = pd.to_datetime(starts, errors="coerce", utc=True)
    recent = [batch for batch, is_old in zip(newest_first, times < times.max() - _RECENT, strict=True) if not is_old]
    most = max((batch["cases"] for batch in recent), default=0)
    return next((str(batch["started"]) for batch in recent if batch["cases"] >= _SHORT * most), "")


def growth(bugs: Sequence[Mapping[str, Any]], runs: pd.DataFrame) -> Series:
    """After each of a backend's runs, how many causes of bugs it has."""
    series = {}
    for backend, own in runs.groupby("backend"):
        seen = pd.Series(sorted(bug["first_seen"] for bug in bugs if backend in bug["backend"]), dtype=object)
        series[backend] = [[time, int(seen.searchsorted(time, side="right"))] for time in sorted(set(own["started"]))]
    return series


def throughput(runs: pd.DataFrame) -> Series:
    totals = runs[runs["seconds"] > 0].groupby(["backend", "started"])[["cases", "seconds"]].sum()
    series: Series = {}
    for (backend, time), rate in (totals["cases"] / totals["seconds"]).items():
        series.setdefault(backend, []).append([time, round(float(rate), 1)])
    return series
