"""A night in a few lines of Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence

from fuzz.findings.rank import ranked
from fuzz.findings.record import NO_RECORD, FindingRecord
from fuzz.findings.states import FIXED_UPSTREAM, OnRuntime, is_fixed_upstream
from fuzz.reports.grid_share import release_name, share_tried, size_of_grid
from fuzz.reports.markdown import code
from fuzz.store.changes import Changes, causes_in
from fuzz.store.run_records import RunRecord
from fuzz.store.schema import CONFLICT
from fuzz.store.sweep_coverage import Coverage
from fuzz.store.tables import Row

_LISTED = 20  # of each kind; the dashboard has the rest
_DETAIL = 160  # characters
_NOT_JUDGED = "A finding that was not judged tonight keeps its earlier state, so a `known` cause may not have been run."
_BY_YIELD = (
    "The backends of one seed shared one campaign. Each was due its floor, and the rest went by yield: its recent new "
    "causes an hour, where an error in ordinary code counts 1."
)


def headline(changes: Changes) -> str:
    kinds = {"new": changes.new, "regressed": changes.regressed, "fixed": changes.fixed, "known": changes.known}
    apart = f" New bugs: {changes.new_bugs}. New refusals: {changes.new_refusals}." if changes.new_refusals else ""
    return f"Causes: {', '.join(f'{causes_in(rows)} {name}' for name, rows in kinds.items())}.{apart}"


def summary_text(
    changes: Changes,
    findings: Mapping[str, Row],
    runs: Sequence[RunRecord],
    records: Mapping[str, FindingRecord],
    problems: Sequence[str],
    notices: Sequence[str],
    grids: Sequence[Coverage] = (),
) -> str:
    lines = ["# Nightly fuzzing", "", headline(changes), ""]
    lines += _section("Broken", list(map(code, problems))) + _section("Notices", list(map(code, notices)))
    lines += _campaigns(runs)
    for name, rows in {"New": changes.new, "Regressed": changes.regressed, "Fixed": changes.fixed}.items():
        causes = _by_cause(ranked(rows, records))
        lines += _section(name, [_cause(cause, {} if name == "Fixed" else records) for cause in causes])
    disputed = _by_cause(row for row in findings.values() if row[CONFLICT])
    sides = [f"{code(rows[0]['signature'])}: {code(rows[0][CONFLICT])}" for rows in disputed]
    lines += _section("Decisions in conflict: both are kept, and `fuzz triage` settles them", sides)
    contradicted = (row for row in findings.values() if row["on_runtime"] == OnRuntime.CONTRADICTED)
    lines += _section("Contradicted by the runtime", [_cause(rows, {}) for rows in _by_cause(contradicted)])
    return "\n".join(lines + _replays(runs) + _grids(grids) + _shares(runs))


def _campaigns(runs: Sequence[RunRecord]) -> list[str]:
    rows = [
        [
            f"{row['backend']} {row['version']}",
            row["evidence"],
            "sweep" if run.sweeps else row["seed"],
            *(row[key] for key in ("cases", "unchecked", "new")),
        ]
        for run in runs
        for row in run.runs
    ]
    return _table(["Backend", "Ran on"], ["Seed", "Cases", "Unchecked", "New signatures"], rows)


def _replays(runs: Sequence[RunRecord]) -> list[str]:
    rows = []
    for replay in (replay for run in runs for replay in run.replays):
        counts = (replay.findings, replay.judged, replay.unchecked, replay.findings - replay.judged - replay.unchecked)
        rows.append([f"{replay.backend} {replay.version}", replay.evidence, *map(str, counts)])
    table = _table(["Backend", "Ran on"], ["Findings", "Judged", "Unchecked", "Not replayed"], rows)
    return ["## Replays", "", _NOT_JUDGED, "", *table] if table else []


def _grids(grids: Sequence[Coverage]) -> list[str]:
    rows = [
        [release_name(grid.release), grid.release.evidence, size_of_grid(grid), share_tried(grid), str(grid.unchecked)]
        for grid in grids
    ]
    table = _table(["Backend", "Ran on"], ["Cells", "Tried so far", "Unchecked"], rows)
    return ["## The sweep's grid", "", *table] if table else []


def _shares(runs: Sequence[RunRecord]) -> list[str]:
    rows = []
    for run in runs:
        total = sum(share.seconds for share in run.shares) or 1
        for share in sorted(run.shares, key=lambda share: -share.seconds):
            parts = (f"{share.seconds / total:.0%}", f"{share.floor:.0%}", f"{share.hourly_yield:.1f}")
            rows.append([f"{share.backend} {share.version}", run.runs[0]["seed"] if run.runs else "", *parts])
    table = _table(["Backend"], ["Seed", "Time", "Floor", "Yield"], rows)
    return ["## How the time was shared", "", _BY_YIELD, "", *table] if table else []


def _table(words: Sequence[str], numbers: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    """`words` and `numbers` are the headings of the columns that are aligned left, and right."""
    rule = f"|{'---|' * len(words)}{'--:|' * len(numbers)}"
    return [_row([*words, *numbers]), rule, *map(_row, rows), ""] if rows else []


def _by_cause(rows: Iterable[Row]) -> list[list[Row]]:
    causes: dict[str, list[Row]] = {}
    for row in rows:
        causes.setdefault(row["family"], []).append(row)
    return list(causes.values())


def _cause(rows: Sequence[Row], records: Mapping[str, FindingRecord]) -> str:
    record = records.get(rows[0]["signature"], NO_RECORD)
    said = "; ".join(filter(None, [record.summary[:_DETAIL], record.caveat]))
    text = code(rows[0]["signature"])
    if len(rows) > 1:
        text += f" and {len(rows) - 1} more of {code(rows[0]['family'])}"
    if all(map(is_fixed_upstream, rows)):
        text += f" ({FIXED_UPSTREAM})"
    return f"{text}: {code(said)}" if said else text


def _section(title: str, items: Sequence[str]) -> list[str]:
    rest = [f"- and {len(items) - _LISTED} more"] if len(items) > _LISTED else []
    return [f"## {title}", "", *(f"- {item}" for item in items[:_LISTED]), *rest, ""] if items else []


def _row(cells: Sequence[str]) -> str:
    plain = (re.sub(r"[^\w .+%:=,-]", "", cell) for cell in cells)
    return f"| {' | '.join(plain)} |"
