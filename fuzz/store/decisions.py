"""People's decisions about findings, and the order in which findings deserve them."""

from collections.abc import Mapping
from pathlib import PurePath

from fuzz.findings import rank
from fuzz.store.files import StoreError
from fuzz.store.results import STATUSES, Results
from fuzz.store.tables import Row

_SUGGESTIONS = 5


def ranked(results: Results, wanted: Mapping[str, str]) -> list[Row]:
    """The findings with the wanted status, if one is given."""
    _check(wanted)
    if wanted.keys() - {"status"}:
        raise StoreError("--link and --note need the signature of a finding")
    rows = [row for row in _findings(results).values() if wanted.get("status") in (None, row["status"])]
    return rank.ranked(rows, results.details())


def find(results: Results, name: str) -> Row:
    rows = _findings(results)
    exact = [row for row in rows.values() if name == row["signature"] or PurePath(name).name == row["case"]]
    found = exact or [row for row in rows.values() if row["signature"].startswith(name)]
    if len(found) == 1:
        return found[0]
    listed = "".join(f"\n  {row['signature']}" for row in found[:_SUGGESTIONS])
    raise StoreError(f'"{name}" starts {len(found)} signatures:{listed}' if found else f'no finding is called "{name}"')


def decide(results: Results, name: str, decision: Mapping[str, str]) -> Row:
    _check(decision)
    signature = find(results, name)["signature"]
    results.update(findings=[{"signature": signature, **decision}])
    return results.findings()[signature]


def _findings(results: Results) -> dict[str, Row]:
    if not (results.folder / "findings.csv").exists():
        raise StoreError(f"{results.folder} has no findings.csv; `fuzz run` writes it")
    return results.findings()


def _check(decision: Mapping[str, str]) -> None:
    if decision.get("status", STATUSES[0]) not in STATUSES:
        raise StoreError(f'a status is one of {", ".join(STATUSES)}, not "{decision["status"]}"')
