"""The order in which causes deserve attention."""

from collections.abc import Iterable, Mapping
from typing import Any

from fuzz.case.outcomes import DEATHS, FINDINGS, NUMERIC, SILENT
from fuzz.findings.states import State

#: Silent wrong results first: a crash is at least noticed.
SEVERITY = tuple(dict.fromkeys((*NUMERIC, *SILENT, *DEATHS, *FINDINGS)))


def ranked(rows: Iterable[dict[str, str]], details: Mapping[str, Mapping[str, Any]]) -> list[dict[str, str]]:
    """Rows of `findings.csv`, the most important cause first. The rows of a cause are together, its best first."""
    causes: dict[str, list[dict[str, str]]] = {}
    for row in sorted(rows, key=_importance):
        causes.setdefault(row["family"], []).append(row)
    return [row for cause in causes.values() for row in cause]


def _importance(row: Mapping[str, str]) -> tuple[bool, int, int]:
    severity = next((place for place, each in enumerate(SEVERITY) if each == row["outcome"]), len(SEVERITY))
    return row["state"] == State.FIXED, severity, -int(row["hits"]) if row["hits"].isdecimal() else 0
