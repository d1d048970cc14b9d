"""The rows of `findings.csv` and `ops.csv`, from the details and from what runs and replays saw."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from fuzz.case.model import Finding
from fuzz.case.outcomes import Evidence, Outcome
from fuzz.findings.blame import blames, is_live, seen_in
from fuzz.findings.causes import families
from fuzz.findings.states import OpStatus
from fuzz.store.journal import Journal
from fuzz.store.lifecycle import by_signature, on_runtime, state_of
from fuzz.store.schema import DERIVED, DESCRIBED, TABLES
from fuzz.store.tables import Row, whole_number


def blank(row: Row) -> Row:
    """With every column of ours, and with people's emptied, for the journal to fill."""
    cells = {column: cell if column in DERIVED else "" for column, cell in row.items()}
    return dict.fromkeys(TABLES["findings"].columns, "") | cells | {"family": row.get("family") or row["signature"]}


def derive_findings(
    sheet: Mapping[str, Row],
    details: Mapping[str, Mapping[str, Any]],
    logs: Mapping[str, Sequence[Row]],
    journal: Journal,
) -> dict[str, Row]:
    """A row keeps what nothing else tells, so a lone `findings.csv` loses nothing."""
    started = {row["run"]: row["started"] for row in logs["runs"]}
    hits, times = Counter[str](), defaultdict(list)
    for row in logs["sightings"]:
        hits[row["signature"]] += whole_number(row["hits"])
        if row["run"] in started:
            times[row["signature"]].append(started[row["run"]])
    histories, verdicts = by_signature(logs["history"]), by_signature(logs["runtime"])
    family, rows = families(details, *journal.regroupings()), {}
    for signature in sorted(sheet.keys() | details.keys()):
        row = rows[signature] = blank(sheet.get(signature, {"signature": signature}))
        if record := details.get(signature):
            row |= {key: str(record.get(key, "")) for key in (*DESCRIBED, "case")}
            row |= {"backend": Finding(row["backend"]).backend_name, "family": family[signature]}
        if seen := times.get(signature):
            row |= {"first_seen": min(seen), "last_seen": max(seen)}
        if signature in hits or not row["hits"]:
            row["hits"] = str(hits[signature])
        if histories[signature] or not row["state"]:
            row["state"] = str(state_of(histories[signature]))
        row["on_runtime"] = on_runtime(verdicts[signature], histories[signature])
    return journal.shown_in(rows, {key: str(each["link"]).strip() for key, each in details.items() if each.get("link")})


def corrected_ops(known: Sequence[Row], runs: Sequence[Row]) -> list[Row]:
    """Earlier releases wrote `agrees` for an op that passed on a mock. That is certain if nothing else ever ran."""
    on_mock = {run["backend"] for run in runs if run["evidence"] == Evidence.MOCK}
    only_on_mock = on_mock - {run["backend"] for run in runs if run["evidence"] != Evidence.MOCK}
    return [
        row | {"status": OpStatus.RUNS} if row["status"] == OpStatus.AGREES and row["backend"] in only_on_mock else row
        for row in known
    ]


def derive_ops(
    known: Sequence[Row], findings: Mapping[str, Row], details: Mapping[str, Mapping[str, Any]]
) -> list[Row]:
    """A live finding decides the status of the ops that it blames. If they are all over, their cases have passed."""
    passed = {(row["op"], row["backend"]): OpStatus.RUNS for row in known if row["status"] == OpStatus.RUNS}
    passed |= {(row["op"], row["backend"]): OpStatus.AGREES for row in known if row["status"] == OpStatus.AGREES}
    live = defaultdict(list)
    for blame in blames(seen_in(row, details.get(signature, {})) for signature, row in findings.items()):
        finding = findings[blame.seen.signature]
        if is_live(finding):
            live[blame.op, blame.seen.name].append(blame.seen.outcome)
        else:
            on_mock = finding["evidence"] == Evidence.MOCK
            passed.setdefault((blame.op, blame.seen.name), OpStatus.RUNS if on_mock else OpStatus.AGREES)
    cells = {(row["op"], row["backend"]) for row in known} | live.keys()
    rows, backends = [], sorted({backend for _, backend in cells})
    for op in sorted({op for op, _ in cells}):
        for backend in backends:
            if outcomes := live.get((op, backend), []):
                status = OpStatus.UNSUPPORTED if set(outcomes) == {Outcome.UNSUPPORTED} else OpStatus.FAILS
            else:
                status = passed.get((op, backend), OpStatus.NEVER_TRIED)
            rows.append({"op": op, "backend": backend, "status": status, "findings": str(len(outcomes))})
    return rows
