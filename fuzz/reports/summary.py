"""A night in a few lines of Markdown."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from fuzz.findings.rank import ranked
from fuzz.store.changes import Changes
from fuzz.store.tables import Row

_LISTED = 20  # of each kind; the dashboard has the rest
_DETAIL = 160  # characters


def summary_text(
    changes: Changes, runs: Sequence[Row], details: Mapping[str, Mapping[str, Any]], notes: Sequence[str]
) -> str:
    kinds = {"New": changes.new, "Regressed": changes.regressed, "Fixed": changes.fixed}
    counts = [f"{len(rows)} {name.lower()}" for name, rows in kinds.items()]
    lines = ["# Nightly fuzzing", "", f"{', '.join(counts)}, {len(changes.known)} known.", ""]
    lines += [f"- {code(note)}" for note in notes] + [""] * bool(notes)
    if runs:
        lines += ["| Backend | Ran on | Seed | Cases | Unchecked | New |", "|---|---|--:|--:|--:|--:|"]
        for run in runs:
            cells = [
                f"{run['backend']} {run['version']}",
                *(run[key] for key in ("evidence", "seed", "cases", "unchecked", "new")),
            ]
            lines.append(_row(cells))
        lines.append("")
    for name, rows in kinds.items():
        if rows:
            lines += [f"## {name}", ""]
            for row in ranked(rows, details)[:_LISTED]:
                found = details.get(row["signature"], {})
                said = "; ".join(filter(None, [str(found.get("summary", ""))[:_DETAIL], found.get("caveat")]))
                lines.append(f"- {code(row['signature'])}" + (f": {code(said)}" if said and name != "Fixed" else ""))
            lines += [f"- and {len(rows) - _LISTED} more, in the dashboard"] * (len(rows) > _LISTED) + [""]
    return "\n".join(lines)


def code(text: str) -> str:
    """As inline code, in which no markup, link or mention acts."""
    fence = "`" * max([1, *(len(run) + 1 for run in re.findall("`+", text))])
    padding = " " * (len(fence) > 1)
    return f"{fence}{padding}{' '.join(text.split())}{padding}{fence}"


def _row(cells: Sequence[str]) -> str:
    plain = (re.sub(r"[^\w .+-]", "", cell) for cell in cells)
    return f"| {' | '.join(plain)} |"
