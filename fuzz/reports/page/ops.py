"""An op as the page has it: what `fuzz ops` says of it, for each backend and for each delegate or device."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fuzz.backends.spec import BackendError, Spec, target_of
from fuzz.case.outcomes import Outcome
from fuzz.findings.record import FindingRecord
from fuzz.findings.states import OpStatus
from fuzz.reports.accuracy_lines import accuracy_lines
from fuzz.reports.op_answers import KnownFailure, OpAnswer, answers
from fuzz.reports.op_results import op_results_in
from fuzz.store.results import Results
from fuzz.store.tables import Row

_NO_FINDING = "no finding"  # the op passed on the backend, in a run that did not record on which delegate


class OpViews:
    def __init__(self, results: Results, rows: Mapping[str, Row], statuses: Mapping[tuple[str, str], str]) -> None:
        """`statuses` is the grid, by op and backend."""
        self._rows, self._records, self._statuses = rows, results.finding_records(), statuses
        self._answers: dict[str, list[OpAnswer]] = defaultdict(list)
        for answer in answers(op_results_in(results), (), ()):
            self._answers[answer.op].append(answer)
        self._passed: dict[str, dict[str, dict[str, set[str]]]] = defaultdict(dict)  # by backend, target and status
        self._unrecorded: dict[str, set[str]] = defaultdict(set)  # by backend: passed, on an unknown target
        for record in results.runs().values():
            for key, by_status in record.ops_by_target.items():
                self._note(*key.partition(":")[::2], by_status)
            for backend, by_status in record.ops.items():
                targets = {
                    target_in(f"{backend}:{row['options']}".rstrip(":"))
                    for row in record.runs
                    if row["backend"] == backend
                }
                if len(targets) == 1 and all(targets):
                    self._note(backend, targets.pop(), by_status)
                elif not any(key.startswith(f"{backend}:") for key in record.ops_by_target):
                    self._unrecorded[backend].update(*by_status.values())
        for finding in self._records.values():
            if target := target_in(finding.backend):
                self._note(finding.backend_name, target, {})

    def _note(self, backend: str, target: str, by_status: Mapping[str, Any]) -> None:
        own = self._passed[backend].setdefault(target, defaultdict(set))
        for status, ops in by_status.items():
            own[status].update(ops)

    def view(self, op: str) -> list[dict[str, Any]]:
        return [
            {
                "backend": answer.backend,
                "ran": " ".join(filter(None, [answer.version, answer.evidence and f"({answer.evidence})"])),
                "status": self._statuses.get((op, answer.backend), OpStatus.NEVER_TRIED),
                "remark": "tried on every dtype" if answer.every_dtype else answer.caveat,
                "targets": [
                    [target, self._on_target(answer, target)] for target in sorted(self._passed[answer.backend])
                ],
                "conditions": list(map(self._condition, answer.conditions)),
                "accuracy": "\n".join(accuracy_lines(answer.accuracy)),
            }
            for answer in self._answers[op]
        ]

    def _on_target(self, answer: OpAnswer, target: str) -> str:
        signatures = (signature for condition in answer.conditions for signature in condition.signatures)
        outcomes = {record.outcome for record in map(self._record, signatures) if target_in(record.backend) == target}
        if outcomes:
            return OpStatus.UNSUPPORTED if outcomes == {Outcome.UNSUPPORTED} else OpStatus.FAILS
        passed = self._passed[answer.backend][target]
        unknown = _NO_FINDING if answer.op in self._unrecorded[answer.backend] else OpStatus.NEVER_TRIED
        return next((status for status in (OpStatus.AGREES, OpStatus.RUNS) if answer.op in passed[status]), unknown)

    def _record(self, signature: str) -> FindingRecord:
        return self._records.get(signature) or FindingRecord.from_row(self._rows[signature])

    def _condition(self, failure: KnownFailure) -> dict[str, Any]:
        record = self._record(failure.signatures[0])
        return {
            "text": failure.text,
            "outcome": failure.outcome,
            "version": failure.version,
            "program": failure.example,
            "detail": failure.detail,
            "workaround": "" if record.remedy is None else str(record.remedy),
            "lines": record.remedy.lines if record.remedy else "",
            "family": self._rows.get(failure.signatures[0], {}).get("family", ""),
        }


def target_in(backend: str) -> str:
    try:
        return target_of(Spec.parse(backend))
    except BackendError:
        return ""
