"""Makes the record of a finding that has been reduced."""

from collections.abc import Sequence

import msgspec

from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.display import array_text
from fuzz.case.model import Case
from fuzz.case.outcomes import BUGS, SILENT, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.explain import explained, measured, mended
from fuzz.diagnose.records import Investigation
from fuzz.findings.facts import PYTORCH
from fuzz.findings.record import Deferred, FindingRecord, OtherBackend
from fuzz.oracle.second_opinion import is_outvoted
from fuzz.oracle.verdict import Verdict
from fuzz.reports.bug_report import issue_text


def record_of(examiner: Examiner, found: Investigation) -> FindingRecord:
    """Runs the experiments that explain a finding, and writes its bug report."""
    found = explained(examiner, found)
    record = _described(found)
    return record.updated(report=issue_text(examiner, found.case, found.spec, found.verdict, record))


def unfinished_record(examiner: Examiner, found: Investigation, others: Sequence[Spec]) -> FindingRecord:
    """All that decides a finding's cause and rank. `finished_record` adds the rest, and runs a bug on the `others`."""
    names = tuple(other.name for other in others) if found.verdict.outcome in BUGS else ()
    return _described(measured(examiner, found)).updated(deferred=Deferred(names))


def finished_record(
    examiner: Examiner, case: Case, spec: Spec, record: FindingRecord, others: Sequence[Spec]
) -> FindingRecord | None:
    """The record with its remedy, its report and what the `others` do. None if the case no longer fails as recorded."""
    verdict = examiner.examine(case, spec, diagnose=True)
    if str(verdict.symptom) != record.symptom:
        return None
    found = mended(examiner, Investigation(case, spec, verdict, facts=record.cause, mending=record.remedy))
    theirs = [_on_other_backend(examiner, case, other) for other in others]
    record = record.updated(remedy=found.mending, others=list(map(_as_recorded, others, theirs)) or None)
    if record.cause and is_outvoted(case, verdict, theirs):
        record = record.updated(cause=msgspec.structs.replace(record.cause, owner=PYTORCH))
    return record.updated(report=issue_text(examiner, case, spec, verdict, record))


def _described(found: Investigation) -> FindingRecord:
    case, verdict = found.case, found.verdict
    assert case.finding is not None and found.facts is not None
    failure = verdict.failure
    differs = verdict.outcome in (*SILENT, Outcome.PRECISION)
    return FindingRecord.from_case(case).updated(
        expected="\n".join(map(array_text, verdict.expected)),
        actual="\n".join(map(array_text, verdict.actual)) if differs else "",
        error=f"{failure.traceback}\n{failure.type}: {failure.message}".strip("\n") if failure else "",
        frames=[(frame.file, frame.function, frame.line) for frame in verdict.symptom.frames],
        caveat=resolve(found.spec).status().caveat,
        cause=found.facts,
        remedy=found.mending,
    )


def _on_other_backend(examiner: Examiner, case: Case, spec: Spec) -> Verdict:
    try:
        return examiner.examine(case, complete(spec))
    except BackendError as error:
        return Verdict(Outcome.UNCHECKED, str(error).partition("\n")[0])


def _as_recorded(spec: Spec, verdict: Verdict) -> OtherBackend:
    status = resolve(spec).status()
    return OtherBackend(spec.name, status.version, status.evidence, verdict.outcome, verdict.detail, status.caveat)
