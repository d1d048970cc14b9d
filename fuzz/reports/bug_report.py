"""A reproducer, and the bug report that contains it."""

import platform
from dataclasses import replace

import torch
from packaging.version import Version

from fuzz.backends.messages import Failure, Request
from fuzz.backends.observed_fault import ObservedFault
from fuzz.backends.protocol import Fault, Program
from fuzz.backends.registry import ResolvedBackend, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.display import array_text
from fuzz.case.model import Case
from fuzz.case.outcomes import Evidence, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.explain import explained
from fuzz.diagnose.identify import identify
from fuzz.diagnose.parts import in_parts
from fuzz.diagnose.places import outermost_name
from fuzz.diagnose.records import Investigation
from fuzz.eager.run import run_case
from fuzz.findings.facts import Facts, Worst
from fuzz.findings.record import FindingRecord
from fuzz.findings.trait_words import need_words
from fuzz.oracle.verdict import Verdict
from fuzz.reports.markdown import code, fenced, heading
from fuzz.reports.titles import structure_of, title_of
from fuzz.reports.wording import frame_text, source_line_of, with_values, without_our_frames
from fuzz.reports.workaround import workaround_paragraphs

_EVIDENCE: dict[str, str] = {
    Evidence.INTERPRETER: "The real converter ran. Values are from an evaluator of its output, not from its runtime.",
    Evidence.VENDOR_INTERPRETER: "The real converter and the vendor's own interpreter ran.",
    Evidence.RUNTIME: "The real converter and the vendor's runtime ran.",
    Evidence.MOCK: "The real library ran on its mock device.",
    Evidence.SIMULATOR: "The real library ran on the vendor's simulator, not on hardware.",
    Evidence.DEVICE: "The real library ran on hardware.",
    Evidence.NATIVE: "The real library ran.",
    Evidence.SOFTWARE: "The real library ran its GPU kernels on a software driver.",
}


def repro(examiner: Examiner, case: Case, spec: Spec, as_issue: bool) -> tuple[Verdict, str]:
    """If the case does not fail here, the reproducer tests for the outcome that the case records."""
    eager, backend = run_case(case), resolve(spec)
    status = backend.status()
    verdict = (
        examiner.examine(case, spec, eager, diagnose=True)
        if status.ready
        else Verdict(Outcome.UNCHECKED, status.advice)
    )
    if not as_issue:
        return verdict, backend.declared.reproducer(_fault(examiner, case, backend, verdict)).text
    if not verdict.is_finding():
        return verdict, ""
    finding = identify(examiner, case, spec, eager, verdict)
    found = explained(examiner, Investigation(replace(case, finding=finding), spec, verdict))
    record = FindingRecord.from_case(found.case).updated(cause=found.facts, remedy=found.mending)
    return verdict, issue_text(examiner, case, spec, verdict, record)


def issue_text(examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, record: FindingRecord) -> str:
    """The report of one finding."""
    expected, actual = ("\n".join(map(array_text, arrays)) for arrays in (verdict.expected, verdict.actual))
    title = title_of(record.updated(expected=expected, actual=actual))
    failure, backend = verdict.failure, resolve(spec)
    fault = _fault(examiner, case, backend, verdict)
    sections = {
        "The program as quantised, which gives the expected result on eager": _listing(verdict.quantised),
        "Expected": [fenced(expected)],
        "Actual": [fenced(_raised(failure) if failure else f"{actual}\n{verdict.detail}".strip("\n"))],
        "When it shows": _conditions(record),
        "Where": [_where(backend, verdict, record)],
        f"The program before {code(verdict.graph_pass)}": _listing(verdict.before),
        "The program after it": _listing(verdict.after),
        "To reproduce": _test(backend, fault),
        "A test for your suite": _fenced_program(backend.declared.suite_test(fault)),
        "Workaround": [] if record.remedy is None else workaround_paragraphs(record.remedy),
        "What ran": [_what_ran(backend, verdict)],
    }
    parts = [heading(f"{spec.name} {backend.status().version}: {title}"), "Eager PyTorch runs this program."]
    parts.append(fenced(with_values(case)))
    parts += [part for name, body in sections.items() if body for part in (f"## {name}", *body)]
    return "\n\n".join(parts) + "\n"


def _raised(failure: Failure) -> str:
    return f"{without_our_frames(failure.traceback)}\n{failure.type}: {failure.message}".strip("\n")


def _conditions(record: FindingRecord) -> list[str]:
    if (facts := record.cause) is None:
        return []
    lines = [f"It needs {need_words(need)}." for need in facts.needs]
    if structure := structure_of(record):
        lines.insert(0, f"It shows in {structure}.")
    if facts.shows_on_any_data:
        lines.append("It needs no special data.")
    errors = (None if facts.shows_on_any_data else facts.worst, facts.breaks)
    lines += dict.fromkeys(_on_data(worst) for worst in errors if worst)
    if facts.fixed_in:
        lines.append(f"It is gone in {code(facts.fixed_in)}.")
    return ["\n".join(f"- {line}" for line in lines)] if lines else []


def _on_data(worst: Worst) -> str:
    given = "; ".join(f"{name} = {values}" for name, values in worst.inputs.items())
    return f"On {worst.data}{f' ({code(given)})' if given else ''}: {code(worst.detail)}."


def _where(backend: ResolvedBackend, verdict: Verdict, record: FindingRecord) -> str:
    if record.is_torchs_fault:
        return "The fault seems to be PyTorch's: other ways to compute this disagree with eager. Report it there."
    facts = record.cause
    graph_pass = "" if facts and facts.in_size else verdict.graph_pass
    culprit = code(graph_pass or (facts.op if facts else record.culprit or "input"))
    lines = [f"It first goes wrong in the {'graph pass' if graph_pass else 'op'} {culprit}."]
    for stage in backend.stages():
        if stage.name == verdict.stage:
            lines.append(f"That is in the stage {code(stage.name)} of {stage.owner} {stage.version}.")
    source_line, frames = source_line_of(record), verdict.symptom.frames
    raised = frame_text(frames[-1]) if frames else ""
    lowering = facts and not facts.graph_pass and facts.lowering_file
    if facts and lowering:
        lines.append(f"The op is converted in {_function(backend, lowering, facts.lowering)}.")
        lines += (f"That also runs {_function(backend, helper.file, helper.function)}." for helper in facts.helpers)
    if source_line not in ("", raised) and not (facts and lowering and _is_in_lowering(facts)):
        lines.append(f"The code to look at is {code(source_line)}.")
    if raised:
        lines.append(f"It is raised at {code(raised)}.")
    return "\n".join(f"- {line}" for line in lines)


def _function(backend: ResolvedBackend, file: str, name: str) -> str:
    """The whole function. Which of its lines is at fault, no run can show."""
    library = backend.library()
    lines = library.lines_of(file, name) if library else None
    return code(f"{file}{f':{lines[0]}-{lines[1]}' if lines else ''}, in {name}")


def _is_in_lowering(facts: Facts) -> bool:
    return facts.place is not None and outermost_name(facts.place) == facts.lowering


def _listing(program: str) -> list[str]:
    return [fenced(program.strip("\n"))] if program else []


def _test(backend: ResolvedBackend, fault: Fault) -> list[str]:
    try:
        return _fenced_program(backend.declared.reproducer(fault))
    except BackendError as error:  # a report without a test is still a report
        return [f"None could be written: {code(str(error))}."]


def _fenced_program(program: Program | None) -> list[str]:
    return [fenced(program.text.rstrip(), program.language)] if program else []


def _fault(examiner: Examiner, case: Case, backend: ResolvedBackend, verdict: Verdict) -> Fault:
    spec = backend.spec
    case = in_parts(case, run_case(case), spec)
    status, types, fails = backend.status(), run_case(case).types, verdict.is_finding()
    outcome = verdict.outcome if fails else (case.finding and case.finding.outcome) or Outcome.VALUE
    differs = bool(fails and verdict.subject)
    expected = verdict.expected[0] if differs else None
    fault = Fault(case, spec, outcome, verdict.subject, expected, types, status.version, status.evidence)

    def run(script: str) -> Failure | None:
        seen = examiner.observe(Request(case, dict(spec.options), types, script=script), spec)
        return seen.failure or (Failure("", RuntimeError.__name__, seen.gap) if seen.gap else None)

    if status.ready:
        actual = verdict.actual[0] if differs and verdict.actual else None
        fault = ObservedFault(
            **vars(fault),
            fails=fails,
            run=run,
            failure=verdict.failure,
            actual=actual,
            graph_pass=verdict.graph_pass,
            call=verdict.call,
            weight=verdict.weight,
        )
    return fault


def _untested_torch(backend: ResolvedBackend) -> list[str]:
    """Maintainers ask about this first. A later patch release is no news to them."""
    tested = backend.tested_torch()
    if tested is None or Version(torch.__version__).release[:2] <= Version(tested).release[:2]:
        return []
    return [f"That torch is newer than {tested}, the newest that this release was tested with."]


def _what_ran(backend: ResolvedBackend, verdict: Verdict) -> str:
    spec, status = backend.spec, backend.status()
    options = ", ".join(f"{key}={value}" for key, value in spec.options.items() if value)
    facts = [
        f"{spec.name} {status.version}" + (f" ({code(options)})" if options else ""),
        *([f"Kernels: {', '.join(map(code, verdict.kernels))}"] if verdict.kernels else []),
        f"torch {torch.__version__.partition('+')[0]}, on {platform.system()} {platform.machine()}",
        *_untested_torch(backend),
        " ".join(
            filter(None, [_EVIDENCE.get(status.evidence, status.evidence), status.caveat and f"Note: {status.caveat}."])
        ),
    ]
    return "\n".join(f"- {fact}" for fact in facts)
