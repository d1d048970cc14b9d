"""A night in a few lines of Markdown."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fuzz.findings.rank import ranked
from fuzz.findings.states import OnRuntime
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
    details: Mapping[str, Mapping[str, Any]],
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
        causes = _by_cause(ranked(rows, details))
        lines += _section(name, [_cause(each, {} if name == "Fixed" else details) for each in causes])
    disputed = _by_cause(row for row in findings.values() if row[CONFLICT])
    sides = [f"{code(each[0]['signature'])}: {code(each[0][CONFLICT])}" for each in disputed]
    lines += _section("Decisions in conflict: both are kept, and `fuzz triage` settles them", sides)
    contradicted = (row for row in findings.values() if row["on_runtime"] == OnRuntime.CONTRADICTED)
    lines += _section("Contradicted by the runtime", [_cause(each, {}) for each in _by_cause(contradicted)])
    return "\n".join(lines)


def _by_cause(rows: Iterable[Row]) -> list[list[Row]]:
    causes: dict[str, list[Row]] = {}
    for row in rows:
        causes.setdefault(row["family"], []).append(row)
    return list(causes.values())


def _cause(rows: Sequence[Row], details: Mapping[str, Mapping[str, Any]]) -> str:
    found = details.get(rows[0]["signature"], {})
    said = "; ".join(filter(None, [str(found.get("summary", ""))[:_DETAIL], found.get("caveat")]))
    more = f" and {len(rows) - 1} more of {code(rows[0]['family'])}" * (len(rows) > 1)
    return code(rows[0]["signature"]) + more + f": {code(said)}" * bool(said)


def _section(title: str, items: Sequence[str]) -> list[str]:
    rest = [f"- and {len(items) - _LISTED} more"] * (len(items) > _LISTED)
    return [f"## {title}", "", *(f"- {item}" for item in items[:_LISTED]), *rest, ""] if items else []


def code(text: str) -> str:
    """As inline code, in which no markup, link or mention acts."""
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"


def _row(cells: Sequence[str]) -> str:
    plain = (re.sub(r"[^\w .+-]", "", cell) for cell in cells)
    return f"| {' | '.join(plain)} |"
