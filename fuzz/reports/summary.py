"""A night in a few lines of Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence

from fuzz.findings.rank import ranked
from fuzz.findings.record import NO_RECORD, FindingRecord
from fuzz.findings.states import OnRuntime
from fuzz.reports.markdown import code
from fuzz.store.changes import Changes, causes_in
from fuzz.store.schema import CONFLICT
from fuzz.store.tables import Row

_LISTED = 20  # of each kind; the dashboard has the rest
_DETAIL = 160  # characters


def headline(changes: Changes) -> str:
    kinds = {"new": changes.new, "regressed": changes.regressed, "fixed": changes.fixed, "known": changes.known}
    return f"Causes: {', '.join(f'{causes_in(rows)} {name}' for name, rows in kinds.items())}."


def summary_text(
    changes: Changes,
    findings: Mapping[str, Row],
    runs: Sequence[Row],
    records: Mapping[str, FindingRecord],
    problems: Sequence[str],
    notices: Sequence[str],
) -> str:
    lines = ["# Nightly fuzzing", "", headline(changes), ""]
    lines += _section("Broken", list(map(code, problems))) + _section("Notices", list(map(code, notices)))
    if runs:
        lines += ["| Backend | Ran on | Seed | Cases | Unchecked | New signatures |", "|---|---|--:|--:|--:|--:|"]
        for run in runs:
            counts = (run[key] for key in ("evidence", "seed", "cases", "unchecked", "new"))
            lines.append(_row([f"{run['backend']} {run['version']}", *counts]))
        lines.append("")
    for name, rows in {"New": changes.new, "Regressed": changes.regressed, "Fixed": changes.fixed}.items():
        causes = _by_cause(ranked(rows, records))
        lines += _section(name, [_cause(cause, {} if name == "Fixed" else records) for cause in causes])
    disputed = _by_cause(row for row in findings.values() if row[CONFLICT])
    sides = [f"{code(rows[0]['signature'])}: {code(rows[0][CONFLICT])}" for rows in disputed]
    lines += _section("Decisions in conflict: both are kept, and `fuzz triage` settles them", sides)
    contradicted = (row for row in findings.values() if row["on_runtime"] == OnRuntime.CONTRADICTED)
    lines += _section("Contradicted by the runtime", [_cause(rows, {}) for rows in _by_cause(contradicted)])
    return "\n".join(lines)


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
    return f"{text}: {code(said)}" if said else text


def _section(title: str, items: Sequence[str]) -> list[str]:
    rest = [f"- and {len(items) - _LISTED} more"] if len(items) > _LISTED else []
    return [f"## {title}", "", *(f"- {item}" for item in items[:_LISTED]), *rest, ""] if items else []


def _row(cells: Sequence[str]) -> str:
    plain = (re.sub(r"[^\w .+-]", "", cell) for cell in cells)
    return f"| {' | '.join(plain)} |"
