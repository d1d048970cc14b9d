"""The results folder. `findings.csv` and `ops.csv` are derived from the rest, but for the columns that people own."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from fuzz.case.display import program_text
from fuzz.case.outcomes import Outcome
from fuzz.findings.states import OpStatus, State, Status
from fuzz.store.corpus import Entry
from fuzz.store.files import StoreError, file_for, locked, write_whole
from fuzz.store.lifecycle import state_of
from fuzz.store.tables import Row, read_table, whole_number, write_table

STATUSES = tuple(Status)
OWNED = ("status", "link", "note")
_DESCRIBED = ("family", "backend", "version", "outcome", "culprit", "ops", "steps", "evidence")

#: Each table's columns, and those of them that tell its rows apart.
TABLES = {
    "runs": (
        (
            "run",
            "started",
            "backend",
            "version",
            "evidence",
            "seed",
            "seconds",
            "cases",
            *Outcome,
            "new",
            "options",
            "finished",
        ),
        ("run", "backend", "options", "evidence"),
    ),
    "sightings": (("run", "signature", "version", "evidence", "outcome", "hits"), ("run", "signature", "evidence")),
    "history": (("signature", "state", "version", "evidence", "recorded"), ("signature", "recorded", "state")),
    "findings": (
        ("signature", *_DESCRIBED, "state", "hits", "first_seen", "last_seen", "case", *OWNED),
        ("signature",),
    ),
    "ops": (("op", "backend", "status", "findings"), ("op", "backend")),
}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


class Results:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._details: dict[str, dict[str, Any]] = {}

    def table(self, name: str) -> list[Row]:
        columns, keys = TABLES[name]
        return [dict.fromkeys(columns, "") | row for row in read_table(self.folder / f"{name}.csv", columns, keys[0])]

    def findings(self) -> dict[str, Row]:
        found: dict[str, Row] = {}
        for row in self.table("findings"):
            signature, path = row["signature"].strip(), self.folder / "findings.csv"
            row |= {key: row[key].strip().lower() for key in ("state", "status")}
            if not signature or not (row["outcome"] or self.details_of(signature)):
                raise StoreError(f'{path}: the row "{signature}" is not a finding; remove it')
            if found.setdefault(signature, row) != row:
                raise StoreError(f'{path} has two different rows for "{signature}"; keep one')
        return found

    def histories(self) -> dict[str, list[Row]]:
        found = defaultdict(list)
        for row in sorted(self.table("history"), key=lambda row: row["recorded"]):
            found[row["signature"]].append(row)
        return found

    def details(self) -> dict[str, dict[str, Any]]:
        for path in sorted((self.folder / "details").glob("*.json")):
            if path.stem not in self._details:
                self._details[path.stem] = read_json(path)
        return self._details

    def details_of(self, signature: str) -> dict[str, Any]:
        """Empty if there are none that can be read."""
        try:
            return read_json(file_for(self.folder / "details", signature))
        except StoreError:
            return {}

    def describe(self, entry: Entry, details: Mapping[str, Any] | None = None, replace: bool = False) -> None:
        """Stores a finding's details. Without any, what its case records will do."""
        finding = entry.case.finding
        assert finding is not None and finding.signature is not None
        path = file_for(self.folder / "details", finding.signature)
        if path.exists() and not replace:
            return
        own = {key: value for key, value in vars(finding).items() if value is not None}
        steps = {"ops": " ".join(step.name for step in entry.case.steps), "steps": len(entry.case.steps)}
        record = own | steps | {"program": program_text(entry.case)} | dict(details or {}) | {"case": entry.path.name}
        with locked(path.parent):
            write_whole(path, json.dumps(record, indent=1) + "\n")
        self._details[finding.signature] = record

    def update(self, **tables: Iterable[Mapping[str, object]]) -> None:
        """Adds rows, each in the place of any with its key, then derives the rest again."""
        with locked(self.folder):
            findings = self.findings()  # first, so that a file which people broke stops us before anything changes
            for name in ("runs", "sightings", "history"):
                if name in tables or (name != "history" and not (self.folder / f"{name}.csv").exists()):
                    self._write(name, [*self.table(name), *tables.get(name, ())])
            for row in tables.get("findings", ()):
                signature = str(row["signature"])
                findings[signature] = findings.get(signature, {}) | {key: str(value) for key, value in row.items()}
            rows = self._derive_findings(findings)
            self._write("findings", rows)
            self._write("ops", _derive_ops([*self.table("ops"), *tables.get("ops", ())], rows))

    def _write(self, name: str, rows: Iterable[Mapping[str, object]]) -> None:
        columns, keys = TABLES[name]
        by_key = {tuple(str(row.get(key, "")) for key in keys): row for row in rows}
        ordered = by_key.values() if name == "history" else (by_key[key] for key in sorted(by_key))
        write_table(self.folder / f"{name}.csv", columns, ordered)

    def _derive_findings(self, existing: dict[str, Row]) -> list[Row]:
        started = {row["run"]: row["started"] for row in self.table("runs")}
        sightings, histories, details = defaultdict(list), self.histories(), self.details()
        for row in self.table("sightings"):
            sightings[row["signature"]].append(row)
        rows = []
        for signature in sorted(existing.keys() | details.keys()):
            row = existing.get(signature, {}) | {"signature": signature}
            if record := details.get(signature):
                row |= {key: str(record.get(key, "")) for key in (*_DESCRIBED, "case")}
                row["backend"] = row["backend"].partition(":")[0]
                row.setdefault("link", str(record.get("link", "")))
            if times := sorted(started[each["run"]] for each in sightings[signature] if each["run"] in started):
                row |= {"first_seen": times[0], "last_seen": times[-1]}
            if sightings[signature] or "hits" not in row:
                row["hits"] = str(sum(whole_number(each["hits"]) for each in sightings[signature]))
            if histories[signature] or not row.get("state"):
                row["state"] = state_of(histories[signature])
            rows.append(row | {"status": row.get("status") or Status.NEW})
        return rows


def read_json(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise StoreError(f"cannot read {path}: {error}; delete it or restore it from git") from None
    if not isinstance(record, dict):
        raise StoreError(f"{path} does not hold a JSON object; delete it or restore it from git")
    return record


def _derive_ops(known: Sequence[Mapping[str, object]], findings: Sequence[Row]) -> list[Row]:
    """A live finding decides an op's status. An op whose findings are all fixed has been seen to agree."""
    tried = {(str(row["op"]), str(row["backend"])) for row in known if row["status"] != OpStatus.NEVER_TRIED}
    live = defaultdict(list)
    for row in findings:
        if row["state"] != State.FIXED:
            ops = row.get("ops", "").split()
            for op in {each for each in ops if each.strip("_") == row.get("culprit", "").strip("_")} or set(ops):
                live[op, row.get("backend", "")].append(row.get("outcome"))
    cells = {(str(row["op"]), str(row["backend"])) for row in known} | live.keys()
    rows = []
    for op in {op for op, _ in cells}:
        for backend in {backend for _, backend in cells}:
            outcomes = live.get((op, backend), [])
            status = OpStatus.UNSUPPORTED if set(outcomes) == {Outcome.UNSUPPORTED} else OpStatus.FAILS
            status = status if outcomes else OpStatus.AGREES if (op, backend) in tried else OpStatus.NEVER_TRIED
            rows.append({"op": op, "backend": backend, "status": status, "findings": str(len(outcomes))})
    return rows
