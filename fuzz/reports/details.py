"""What the results folder keeps about a finding, beside its case."""

from dataclasses import asdict
from typing import Any

from fuzz.backends.registry import complete, status_of
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.display import array_text, program_text
from fuzz.case.model import Case
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.explain import explained
from fuzz.diagnose.records import Found
from fuzz.findings.facts import as_details
from fuzz.oracle.verdict import Verdict
from fuzz.reports.bug_report import issue_text


def details_of(examiner: Examiner, found: Found) -> dict[str, Any]:
    found = explained(examiner, found)
    case, verdict = found.case, found.verdict
    assert case.finding is not None and found.facts is not None
    failure = verdict.failure
    differs = verdict.outcome in (*SILENT, Outcome.PRECISION)
    details = {key: value for key, value in asdict(case.finding).items() if value is not None} | {
        "ops": " ".join(step.name for step in case.steps),
        "steps": len(case.steps),
        "program": program_text(case),
        "expected": "\n".join(map(array_text, verdict.expected)),
        "actual": "\n".join(map(array_text, verdict.actual)) if differs else "",
        "error": f"{failure.traceback}\n{failure.type}: {failure.message}".strip("\n") if failure else "",
        "frames": [[frame.file, frame.function, frame.line] for frame in verdict.symptom.frames],
        "caveat": status_of(found.spec).caveat,
        **as_details(found.facts),
        **({"remedy": found.mending.to_json()} if found.mending is not None else {}),
    }
    return details | {"report": issue_text(examiner, case, found.spec, verdict, details)}


def elsewhere(examiner: Examiner, case: Case, spec: Spec) -> dict[str, str]:
    status = status_of(spec)
    try:
        verdict = examiner.examine(case, complete(spec))
    except BackendError as error:
        verdict = Verdict(Outcome.UNCHECKED, str(error).partition("\n")[0])
    seen = {"outcome": verdict.outcome, "detail": verdict.detail, "caveat": status.caveat}
    return {"backend": spec.name, "version": status.version, "evidence": status.evidence} | seen
