"""Makes the record of a finding that has been reduced."""

from collections.abc import Sequence

from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.display import array_text
from fuzz.case.model import Case
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.explain import explained
from fuzz.diagnose.records import Investigation
from fuzz.findings.record import FindingRecord, OtherBackend
from fuzz.oracle.verdict import Verdict
from fuzz.reports.bug_report import issue_text


def record_of(examiner: Examiner, found: Investigation, others: Sequence[OtherBackend] | None = None) -> FindingRecord:
    """Runs the experiments that explain a finding, and writes its bug report."""
    found = explained(examiner, found)
    case, verdict = found.case, found.verdict
    assert case.finding is not None and found.facts is not None
    failure = verdict.failure
    differs = verdict.outcome in (*SILENT, Outcome.PRECISION)
    record = FindingRecord.from_case(case).updated(
        expected="\n".join(map(array_text, verdict.expected)),
        actual="\n".join(map(array_text, verdict.actual)) if differs else "",
        error=f"{failure.traceback}\n{failure.type}: {failure.message}".strip("\n") if failure else "",
        frames=[(frame.file, frame.function, frame.line) for frame in verdict.symptom.frames],
        caveat=resolve(found.spec).status().caveat,
        cause=found.facts,
        remedy=found.mending,
    )
    return record.updated(report=issue_text(examiner, case, found.spec, verdict, record), others=others)


def on_other_backend(examiner: Examiner, case: Case, spec: Spec) -> OtherBackend:
    status = resolve(spec).status()
    try:
        verdict = examiner.examine(case, complete(spec))
    except BackendError as error:
        verdict = Verdict(Outcome.UNCHECKED, str(error).partition("\n")[0])
    return OtherBackend(spec.name, status.version, status.evidence, verdict.outcome, verdict.detail, status.caveat)
