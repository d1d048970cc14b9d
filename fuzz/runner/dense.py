"""Runs one dense cell of a sweep: judges it, measures it, and reports a failure as cases of a few elements."""

from dataclasses import replace

from fuzz.backends.messages import Request
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.diagnose.calls import calls_of
from fuzz.diagnose.dense_parts import failing_parts
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.measuring import measurements_of
from fuzz.diagnose.records import Unstable
from fuzz.eager.run import run_case
from fuzz.findings.accuracy import Measurement
from fuzz.findings.knowledge import Knowledge
from fuzz.oracle.verdict import Verdict
from fuzz.runner.probe import SteeredCase, probe_steered
from fuzz.runner.replies import Probed


def probe_dense(examiner: Examiner, case: Case, spec: Spec, knowledge: Knowledge) -> tuple[Probed, list[Measurement]]:
    """It is never packed, so that its kernels and its delegation are its own."""
    examiner.unstable = None
    examiner.renew_time_limit()
    eager, backend = run_case(case), resolve(spec)
    (call,) = examiner.run_calls(Request(case, dict(spec.options), eager.types), calls_of(case, eager), backend)
    measured = measurements_of(case, eager, call.seen, backend)
    if not call.verdict.is_finding():
        return probe_steered(examiner, SteeredCase(case, eager, spec, verdict=call.verdict), knowledge), measured
    parts = failing_parts(examiner, case, eager, backend, call)
    return _merged([_probe_part(examiner, part, spec, knowledge, call.verdict) for part in parts]), measured


def _probe_part(examiner: Examiner, part: Case, spec: Spec, knowledge: Knowledge, of_cell: Verdict) -> Probed:
    """A part that passes now does not make the cell pass."""
    eager = run_case(part)
    verdict = examiner.examine(part, spec, eager, diagnose=of_cell.outcome in SILENT)
    if verdict.ran_without_fault:
        return Probed(Outcome.UNCHECKED, "a failure was not confirmed", unstable=Unstable(part, spec, of_cell))
    return probe_steered(examiner, SteeredCase(part, eager, spec, verdict=verdict), knowledge)


def _merged(parts: list[Probed]) -> Probed:
    """The cell has the outcome of its first part that fails, and the failures of all."""
    if not parts:
        return Probed(Outcome.UNCHECKED, "a few values are at the edge of their bounds", steps=1)
    first, *others = sorted(parts, key=lambda part: part.outcome == Outcome.UNCHECKED)
    return replace(
        first,
        known=list(dict.fromkeys(known for part in parts for known in part.known)),
        other_hits=[part.hit for part in others if part.hit],
        unstable=next((part.unstable for part in parts if part.unstable), None),
    )
