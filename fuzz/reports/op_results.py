"""What stored results hold about ops: those of a results folder, and those that the package ships."""

import importlib.resources
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

import msgspec

from fuzz.findings.accuracy import Measurement, latest
from fuzz.findings.blame import is_live
from fuzz.findings.record import FindingRecord
from fuzz.findings.states import FIXED_IN, OpStatus, State, is_fixed_upstream
from fuzz.store.accuracy import measurements_in
from fuzz.store.results import Results
from fuzz.store.sweep_coverage import Sweeps
from fuzz.store.sweep_records import SweptRelease

BUNDLED_FILE = "op_results.json"  # in the package; scripts/op_results.py writes it
#: What that file holds of a finding's record.
_COLUMNS = ("signature", "backend", "version", "outcome", "culprit", "trigger_steps", "program", "summary")


@dataclass(frozen=True)
class PassedOps:
    """The ops that one backend ran with no finding."""

    backend: str
    version: str  # of the latest run with each evidence
    evidence: tuple[str, ...]  # of all its runs, the latest first: a row does not say which of them saw an op
    agreed: tuple[str, ...]  # their values were compared, and were right
    ran: tuple[str, ...] = ()  # the others
    every_dtype: tuple[str, ...] = ()  # a sweep of that very version tried all their cells, and each dtype passed


@dataclass(frozen=True)
class OpResults:
    ops: tuple[str, ...]
    tried: tuple[PassedOps, ...]  # if a backend has several, the first with the best evidence for an op is used
    failures: tuple[FindingRecord, ...]  # those that still count
    closed: frozenset[str] = frozenset()  # the signatures of those that do not
    accuracy: tuple[Measurement, ...] = ()
    #: For each cause that has a public report or a fix, a sentence on it, by its family. Only a fix script uses them.
    reports: Mapping[str, str] = field(default_factory=dict)

    def over(self, older: "OpResults") -> "OpResults":
        """Adds older results. A short run knows little, so an older failure stands until these say that it is fixed."""
        ours = self.closed | {failure.signature for failure in self.failures}
        failures = (*self.failures, *(failure for failure in older.failures if failure.signature not in ours))
        ops, accuracy = sorted({*self.ops, *older.ops}), latest([*older.accuracy, *self.accuracy])
        return replace(self, ops=(*ops,), tried=self.tried + older.tried, failures=failures, accuracy=(*accuracy,))


def op_results_in(results: Results) -> OpResults:
    rows, records = results.findings(), results.finding_records()
    cells = results.ops(rows)
    runs = sorted(results.table("runs"), key=lambda run: run["started"], reverse=True)
    tried, sweeps = [], Sweeps(results.runs().values())
    for backend in sorted({row["backend"] for row in [*cells, *runs]}):
        own = [run for run in runs if run["backend"] == backend]
        statuses = {cell["op"]: cell["status"] for cell in cells if cell["backend"] == backend}
        agreed = sorted(op for op, status in statuses.items() if status == OpStatus.AGREES)
        ran = sorted(op for op, status in statuses.items() if status == OpStatus.RUNS)
        evidence = tuple(dict.fromkeys(run["evidence"] for run in own))
        versions = {kind: next(run["version"] for run in own if run["evidence"] == kind) for kind in evidence}
        swept = [sweeps.of(SweptRelease(backend, versions[kind], kind)).passed_on_every_dtype() for kind in evidence]
        every_dtype = sorted(set.intersection(*swept)) if swept else []
        version = ", ".join(dict.fromkeys(versions.values()))
        tried.append(PassedOps(backend, version, evidence, tuple(agreed), tuple(ran), tuple(every_dtype)))
    closed = frozenset(signature for signature, row in rows.items() if not is_live(row))
    failures = [records.get(key) or FindingRecord.from_row(rows[key]) for key in sorted(rows.keys() - closed)]
    ops, accuracy = sorted({cell["op"] for cell in cells}), measurements_in(results.runs().values())
    return OpResults(tuple(ops), tuple(tried), tuple(failures), closed, tuple(accuracy), _reports(rows.values()))


def _reports(rows: Iterable[Mapping[str, str]]) -> dict[str, str]:
    by_family: dict[str, list[Mapping[str, str]]] = {}
    for row in rows:
        by_family.setdefault(row["family"], []).append(row)
    reports = {}
    for family, own in sorted(by_family.items()):
        sentences = [f"Reported at {link}." for link in sorted({row["link"] for row in own} - {""})[:1]]
        if all(row["state"] == State.FIXED for row in own):
            upstream = any(map(is_fixed_upstream, own))
            sentences.insert(0, "Fixed on upstream's main branch." if upstream else f"Fixed in {own[0][FIXED_IN]}.")
        if sentences:
            reports[family] = " ".join(sentences)
    return reports


def bundled_reports() -> dict[str, str]:
    return dict(json.loads(_bundled_text()).get("reports", ()))


def _bundled_text() -> str:
    return importlib.resources.files("fuzz").joinpath(BUNDLED_FILE).read_text()


def bundled_results() -> OpResults:
    return parse_table(_bundled_text())


def parse_table(text: str) -> OpResults:
    """The inverse of `bundled_text`, for all that `fuzz ops` shows."""
    table = json.loads(text)
    failures = []
    for row in table["failures"]:
        stored = dict(zip(_COLUMNS, row, strict=True))
        steps = [{"op": op, "traits": traits} for op, traits in stored.pop("trigger_steps")]
        stored |= {"ops": " ".join(step["op"] for step in steps), "facts": {"steps": steps}}
        failures.append(FindingRecord.from_json(stored))
    tried = msgspec.convert(table["tried"], tuple[PassedOps, ...])
    accuracy = msgspec.convert(table.get("accuracy", []), tuple[Measurement, ...])
    return OpResults(
        tuple(table["ops"]), tried, tuple(failures), accuracy=accuracy, reports=dict(table.get("reports", ()))
    )


def bundled_text(results: OpResults) -> str:
    """One line for each record, so that a change to the results reads well as a diff."""
    tried = ",\n".join(json.dumps(_stored(backend)) for backend in results.tried)
    rows = ([getattr(failure, column) for column in _COLUMNS] for failure in results.failures)
    failures = ",\n".join(json.dumps(row, separators=(",", ":"), default=msgspec.structs.astuple) for row in rows)
    accuracy = ",\n".join(msgspec.json.encode(measurement).decode() for measurement in results.accuracy)
    lists = {"tried": tried, "failures": failures} | ({"accuracy": accuracy} if accuracy else {})
    lists |= {"reports": ",\n".join(map(json.dumps, results.reports.items()))} if results.reports else {}
    parts = [f'"ops": {json.dumps(results.ops)}', *(f'"{name}": [\n{lines}\n]' for name, lines in lists.items())]
    return "{" + ",\n".join(parts) + "}\n"


def _stored(passed: PassedOps) -> dict[str, object]:
    return {key: value for key, value in vars(passed).items() if value or key != "every_dtype"}
