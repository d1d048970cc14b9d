"""A reproducer, and the bug report round it."""

import platform
import re

import torch

from fuzz.backends.protocol import Fault, Program
from fuzz.backends.registry import find_backend, status_of
from fuzz.backends.spec import BackendError, Spec
from fuzz.case.display import array_text, program_text
from fuzz.case.model import Case
from fuzz.case.outcomes import SILENT, Evidence, Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import identify
from fuzz.eager.run import Run, run_case
from fuzz.oracle.verdict import Verdict

_HEADLINES: dict[str, str] = {
    Outcome.SHAPE: "wrong output shape",
    Outcome.DTYPE: "wrong output dtype",
    Outcome.VALUE: "wrong values",
    Outcome.GRADIENT: "wrong gradient",
    Outcome.ERROR: "error",
    Outcome.CRASH: "crash",
    Outcome.HANG: "hang",
    Outcome.UNSUPPORTED: "no support",
}
_EVIDENCE: dict[str, str] = {
    Evidence.INTERPRETER: "The real converter ran. Values are from an evaluator of its output, not from its runtime.",
    Evidence.RUNTIME: "The real converter and the vendor's runtime ran.",
    Evidence.MOCK: "The real library ran on its mock device.",
    Evidence.SIMULATOR: "The real library ran on the vendor's simulator, not on hardware.",
    Evidence.DEVICE: "The real library ran on hardware.",
    Evidence.NATIVE: "The real library ran.",
}


def repro(examiner: Examiner, case: Case, spec: Spec, as_issue: bool) -> tuple[Verdict, str]:
    """Where the case does not fail here, the program is for the outcome that it records."""
    eager = run_case(case)
    status = status_of(spec)
    verdict = (
        examiner.examine(case, spec, eager, diagnose=True)
        if status.ready
        else Verdict(Outcome.UNCHECKED, status.advice)
    )
    if not as_issue:
        return verdict, _program(case, spec, eager, verdict).text
    if not verdict.is_finding():
        return verdict, ""
    return verdict, issue_text(case, spec, eager, verdict, identify(examiner, case, spec, eager, verdict).culprit or "")


def _program(case: Case, spec: Spec, eager: Run, verdict: Verdict) -> Program:
    status = status_of(spec)
    outcome = verdict.outcome if verdict.is_finding() else (case.finding and case.finding.outcome) or Outcome.VALUE
    expected = verdict.expected[0] if verdict.subject and verdict.outcome in SILENT else None
    fault = Fault(case, spec, outcome, verdict.subject, expected, eager.types, status.version, status.evidence)
    return find_backend(spec.name).reproducer(fault)


def issue_text(case: Case, spec: Spec, eager: Run, verdict: Verdict, culprit: str) -> str:
    status = status_of(spec)
    ops = ", ".join(f"`{name}`" for name in dict.fromkeys(step.name for step in case.steps))
    where = f"the graph pass `{culprit}`" if verdict.graph_pass else f"the op `{culprit}`"
    for stage in find_backend(spec.name).stages(spec):
        if stage.name == verdict.stage:
            where += f", in the {stage.phase} stage of {stage.owner} {stage.version}"
    parts = [
        f"# {spec.name} {status.version}: {_HEADLINES.get(verdict.outcome, 'drift')} for {ops}",
        f"Eager PyTorch runs this program. It first goes wrong in {where}.",
        fenced(program_text(case)),
        "## Expected",
        fenced("\n".join(map(array_text, verdict.expected))),
        "## Actual",
    ]
    if failure := verdict.failure:
        parts.append(fenced(f"{failure.traceback}\n{failure.type}: {failure.message}".strip("\n")))
    else:
        parts.append(fenced("\n".join([*map(array_text, verdict.actual), verdict.detail])))
    try:
        program = _program(case, spec, eager, verdict)
        parts += ["## To reproduce", fenced(program.text.rstrip(), program.language)]
    except BackendError:
        pass  # a report without a script is still a report
    options = ", ".join(f"{key}={value}" for key, value in spec.options.items())
    facts = [
        f"{spec.name} {status.version}" + (f" ({options})" if options else ""),
        f"torch {torch.__version__.partition('+')[0]}, on {platform.system()} {platform.machine()}",
        " ".join(
            filter(None, [_EVIDENCE.get(status.evidence, status.evidence), status.caveat and f"Note: {status.caveat}."])
        ),
    ]
    return "\n\n".join([*parts, "## What ran", "\n".join(f"- {fact}" for fact in facts)]) + "\n"


def fenced(text: str, language: str = "text") -> str:
    """With more backticks than the text has, so that the text cannot end the block."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
