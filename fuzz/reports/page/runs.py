"""What the page shows of the runs: each night's health, and how many causes a backend's cases have found."""

import bisect
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fuzz.case.outcomes import Outcome
from fuzz.findings.record import FindingRecord
from fuzz.reports.grid_share import release_name, share_tried, size_of_grid
from fuzz.store.nights import Batch, batches_in
from fuzz.store.run_records import RunRecord
from fuzz.store.sweep_coverage import Sweeps
from fuzz.store.tables import Row

_FEW_CASES = 200  # below this, a night that finds nothing new says little
_FEW_OF_USUAL = 0.25  # of the median of the backend's earlier nights
_MOSTLY_UNCHECKED = 0.5
_RECENT = 7  # batches; a backend that ran in one of these is missed
_MOST_POINTS = 60  # of a chart


class Runs:
    def __init__(
        self, records: Mapping[str, RunRecord], causes: Iterable[Sequence[Row]], found: Mapping[str, FindingRecord]
    ) -> None:
        """`causes` has the rows of each cause's findings."""
        self._records, self.batches = records, batches_in(records)
        self.rows = sorted((row for batch in self.batches for row in batch.rows), key=lambda row: row["started"])
        self._of_sweeps = {id(row) for record in records.values() if record.sweeps for row in record.runs}
        self._evidence: dict[str, set[str]] = defaultdict(set)
        by_start: dict[str, dict[str, list[Row]]] = defaultdict(dict)
        for row in self.rows:
            self._evidence[row["backend"]].add(row["evidence"])
            by_start[row["backend"]].setdefault(row["started"], []).append(row)
        #: By the identity of a run's row: how many causes of bugs, and of refusals, it was the first to show.
        self._bugs, self._refusals = Counter[int](), Counter[int]()
        for rows in causes:
            bugs = [row for row in rows if row["outcome"] != Outcome.UNSUPPORTED]
            first = min(bugs or rows, key=lambda row: row["first_seen"])
            options = found[first["signature"]].backend.partition(":")[2] if first["signature"] in found else ""
            starts = list(by_start[first["backend"]])  # a replay may find a cause too, and then the next run counts
            if starts:
                start = starts[min(bisect.bisect_left(starts, first["first_seen"]), len(starts) - 1)]
                runs = by_start[first["backend"]][start]
                run = max(runs, key=lambda run: (run["evidence"] == first["evidence"], _fits(run["options"], options)))
                (self._bugs if bugs else self._refusals)[id(run)] += 1

    def entries(self) -> list[dict[str, Any]]:
        return [
            {
                "started": batch.started,
                "since": batch.since,
                "night": batch.is_night,
                "cases": _total(batch.rows, "cases"),
                "problems": batch.problems,
                "health": self._health(batch, self.batches[index + 1 : index + 1 + _RECENT]),
            }
            for index, batch in enumerate(self.batches)
        ]

    def last(self) -> str:
        """The start of the last night. Results without one have the last runs that began together."""
        return next((batch.started for batch in [*(b for b in self.batches if b.is_night), *self.batches]), "")

    def _label(self, row: Row) -> str:
        """Runs with other options or other evidence have rates of their own."""
        name = ":".join(filter(None, [row["backend"], row["options"]]))
        is_told = len(self._evidence[row["backend"]]) == 1 or row["evidence"] in row["options"]
        return name if is_told else f"{name} ({row['evidence']})"

    def _health(self, batch: Batch, earlier: Sequence[Batch]) -> list[dict[str, Any]]:
        """A line for each backend. A sweep's cells count apart, since it retries those that were unchecked."""
        by_label, lines = defaultdict(list), []
        for row in batch.rows:
            by_label[self._label(row)].append(row)
        for label, rows in sorted(by_label.items()):
            drawn = self._drawn(rows)
            cases, seconds = _total(drawn, "cases"), _total(drawn, "seconds")
            shortfall = _shortfall(drawn, self._usual_cases(label, earlier)) if drawn or batch.is_night else ""
            lines.append(
                {
                    "label": label,
                    "cases": cases,
                    "unchecked": round(_total(drawn, "unchecked") / max(cases, 1), 3),
                    "rate": round(cases / seconds, 1) if seconds else 0,
                    "swept": _total(rows, "cases") - cases,
                    "bugs": sum(self._bugs[id(row)] for row in rows),
                    "refusals": sum(self._refusals[id(row)] for row in rows),
                    "amiss": "was broken" if _is_broken(rows[0]["backend"], batch) else shortfall,
                }
            )
        expected = {_name(backend) for backend in batch.backends} | {
            row["backend"] for old in earlier for row in old.rows
        }
        for name in sorted(expected - {row["backend"] for row in batch.rows}):
            lines.append({"label": name, "amiss": "was broken" if _is_broken(name, batch) else "did not run"})
        return lines

    def _drawn(self, rows: Iterable[Row]) -> list[Row]:
        return [row for row in rows if id(row) not in self._of_sweeps]

    def _usual_cases(self, label: str, earlier: Sequence[Batch]) -> float:
        nights = ([row for row in old.rows if self._label(row) == label] for old in earlier if old.is_night)
        counts = [count for rows in nights if (count := _total(self._drawn(rows), "cases"))]
        return statistics.median(counts) if counts else 0

    def growth(self) -> dict[str, dict[str, Any]]:
        """For each backend: its causes of bugs against its cases, its latest run with cases, and its sweeps."""
        charts: dict[str, dict[str, Any]] = {}
        for batch in reversed(self.batches):
            for backend in dict.fromkeys(row["backend"] for row in batch.rows):
                rows = [row for row in batch.rows if row["backend"] == backend]
                points = charts.setdefault(backend, {"points": [[0, 0]], "last": [0, 0], "sweeps": []})["points"]
                added = [_total(rows, "cases"), sum(self._bugs[id(row)] for row in rows)]
                points.append([points[-1][0] + added[0], points[-1][1] + added[1]])
                if added[0] >= _FEW_CASES or added[0] > charts[backend]["last"][0]:
                    charts[backend]["last"] = added
        for chart in charts.values():
            chart["points"] = [*chart["points"][: -1 : 1 + len(chart["points"]) // _MOST_POINTS], chart["points"][-1]]
        sweeps = Sweeps(self._records.values())
        for release in sweeps.releases:
            grid, name = sweeps.of(release).coverage(), _name(release.backend)
            if grid.tried and name in charts:
                where = f"{release_name(release)} ({release.evidence})"
                charts[name]["sweeps"].append(
                    f"The sweep of {where} has tried {share_tried(grid)} of {size_of_grid(grid)} cells."
                )
        return dict(sorted(charts.items()))


def _shortfall(rows: Sequence[Row], usual: float) -> str:
    cases, unchecked, skipped = (_total(rows, column) for column in ("cases", "unchecked", "skipped"))
    if cases == unchecked + skipped:
        return "was broken" if cases else "ran no case"
    if unchecked > _MOSTLY_UNCHECKED * cases:
        return "left most cases unchecked"
    if cases < _FEW_OF_USUAL * usual:
        return f"had too few cases: its usual night has {usual:,.0f}"
    return "had too few cases" if cases < _FEW_CASES else ""


def _name(backend: str) -> str:
    return backend.partition(":")[0].partition("@")[0]


def _is_broken(name: str, batch: Batch) -> bool:
    return any("broken" in problem and _name(problem.split()[0]) == name for problem in batch.problems)


def _fits(fixed: str, options: str) -> bool:
    return set(filter(None, fixed.split(","))) <= set(options.split(","))


def _total(rows: Iterable[Row], column: str) -> int:
    """A cell that is no number counts as 0, since people may have edited the table."""
    return round(sum(float(row[column]) for row in rows if row[column].replace(".", "", 1).isdecimal()))
