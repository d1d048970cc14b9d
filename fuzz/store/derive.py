"""The rows of `findings.csv` and `ops.csv`, from the findings' records and from what runs and replays saw."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fuzz.case.outcomes import Evidence, Outcome
from fuzz.findings.blame import blames, is_live
from fuzz.findings.causes import cause_names
from fuzz.findings.record import FindingRecord
from fuzz.findings.states import FIXED_IN, OpStatus
from fuzz.store.journal import Journal
from fuzz.store.lifecycle import by_signature, fixed_in, on_runtime, state_of
from fuzz.store.run_records import RunRecord, table_of
from fuzz.store.schema import DERIVED, DESCRIBED, TABLES
from fuzz.store.tables import Row


def blank(row: Row) -> Row:
    """With every column of ours, and with people's emptied, for the journal to fill."""
    cells = {column: cell if column in DERIVED else "" for column, cell in row.items()}
    return dict.fromkeys(TABLES["findings"].columns, "") | cells | {"family": row.get("family") or row["signature"]}


def derive_findings(
    sheet: Mapping[str, Row],
    records: Mapping[str, FindingRecord],
    runs: Sequence[RunRecord],
    journal: Journal,
) -> dict[str, Row]:
    """A row keeps what nothing else tells, so a lone `findings.csv` loses nothing."""
    hits, times = Counter[str](), defaultdict[str, list[str]](list)
    for run in runs:
        started = [row["started"] for row in run.runs[:1]]
        for sighting in run.sightings:
            hits[sighting.signature] += sighting.hits
            times[sighting.signature] += started
    histories, verdicts = by_signature(table_of(runs, "history")), by_signature(table_of(runs, "runtime"))
    family, rows = cause_names(records, *journal.regroupings()), {}
    for signature in sorted(sheet.keys() | records.keys()):
        row = rows[signature] = blank(sheet.get(signature, {"signature": signature}))
        if record := records.get(signature):
            row |= {key: str(getattr(record, key)) if key in record.stored else "" for key in (*DESCRIBED, "case")}
            row |= {"backend": record.backend_name, "family": family[signature]}
        if seen := times.get(signature):
            row |= {"first_seen": min(seen), "last_seen": max(seen)}
        if signature in hits or not row["hits"]:
            row["hits"] = str(hits[signature])
        if histories[signature] or not row["state"]:
            row |= {"state": str(state_of(histories[signature])), FIXED_IN: fixed_in(histories[signature])}
        row["on_runtime"] = on_runtime(verdicts[signature], histories[signature])
    return journal.shown_in(
        rows, {signature: record.link.strip() for signature, record in records.items() if record.link}
    )


def derive_ops(
    runs: Iterable[RunRecord], findings: Mapping[str, Row], records: Mapping[str, FindingRecord]
) -> list[Row]:
    """A live finding decides the status of the ops that it blames. If they are all over, their cases have passed."""
    passed: dict[tuple[str, str], OpStatus] = {}
    ops, backends = set[str](), set[str]()
    for run in runs:
        ops.update(run.generated_ops)
        backends.update(run.ops)
        for backend, by_status in run.ops.items():
            for op in by_status.get(OpStatus.RUNS, ()):
                passed.setdefault((op, backend), OpStatus.RUNS)
            passed |= {(op, backend): OpStatus.AGREES for op in by_status.get(OpStatus.AGREES, ())}
    live = defaultdict(list)
    for blame in blames(records.get(signature) or FindingRecord.from_row(row) for signature, row in findings.items()):
        finding = findings[blame.finding.signature]
        if is_live(finding):
            live[blame.op, blame.finding.backend_name].append(blame.finding.outcome)
        else:
            on_mock = finding["evidence"] == Evidence.MOCK
            passed.setdefault((blame.op, blame.finding.backend_name), OpStatus.RUNS if on_mock else OpStatus.AGREES)
    rows = []
    for op in sorted(ops | {op for op, _ in live}):
        for backend in sorted(backends | {backend for _, backend in live}):
            if outcomes := live.get((op, backend), []):
                status = OpStatus.UNSUPPORTED if set(outcomes) == {Outcome.UNSUPPORTED} else OpStatus.FAILS
            else:
                status = passed.get((op, backend), OpStatus.NEVER_TRIED)
            rows.append({"op": op, "backend": backend, "status": status, "findings": str(len(outcomes))})
    return rows
