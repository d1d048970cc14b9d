"""Finds the step in which tracing turned a dynamic size into a constant."""

from dataclasses import replace

from fuzz.backends.interface import TRACE
from fuzz.backends.messages import Observation, Shortfall
from fuzz.backends.registry import resolve
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.locate import results_of_steps
from fuzz.diagnose.model import flexible
from fuzz.diagnose.model.conversion import ConversionResult
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.records import Cause
from fuzz.eager.models import load_model
from fuzz.eager.places import short_path
from fuzz.eager.recording import Recording
from fuzz.eager.run import run_case, run_once
from fuzz.oracle.differences import distance
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.digest import only

_REPRODUCED = 1e-3  # the largest distance that counts as equal, relative to an output's scale
_TRACING = "Tracing is at fault, not the converter: the trace keeps a number that it saw in the example inputs."
_CAPTURE = "torch's own capture is at fault, not the converter."
_ASSIGNED = (
    "Tracing is at fault, not the converter: the module assigns a new tensor to its state {}, and a trace records only "
    "writes in place. Write `self.{}[:] = ...` instead."
)


def capture_fault(locator: Locator, conversion: ConversionResult) -> Cause:
    recording, backend, verdict = locator.source.recording, resolve(locator.spec), conversion.verdict
    culprit = locator.spec.options.get(backend.declared.capture_option, "capture")
    cases, warned = [locator.call(0), locator.call(verdict.call)], list(map(short_path, conversion.seen.cautions))
    groups = _changing_steps(recording, cases[1], warned) if flexible.run_same_ops(cases) else []
    steps = next((group for group in groups if _reproduces(cases[0], cases[1], group, conversion.seen)), [])
    names = results_of_steps(cases[0], steps)
    lines = locator.places(names)
    if not any(recording.lines.get(name) in warned for name in names):  # the size was read elsewhere
        lines += [f"{line} (the tracer warned here)" for line in warned]
    cause = _minimal(locator, cases, steps[0]) if steps else None
    cause = cause or locator.without_a_case(verdict, culprit, [])
    result = replace(cause.result, culprit=culprit, detail=verdict.detail)
    note = _TRACING if backend.capture_method() == TRACE else _CAPTURE
    return replace(cause, result=result, places=lines, steps=names, note=note)


def assigned_state(locator: Locator, verdict: Verdict) -> Cause | None:
    """The cause, if results are wrong and the module gives a state a new tensor, which a trace does not record."""
    recording, backend = locator.source.recording, resolve(locator.spec)
    is_traced = backend.capture_method() == TRACE and load_model(locator.source.target).captured is None
    if not is_traced or verdict.outcome != Outcome.VALUE or not recording.assigned or locator.source.package:
        return None
    culprit, names = locator.spec.options.get(backend.declared.capture_option, "capture"), ", ".join(recording.assigned)
    cause = locator.without_a_case(verdict, culprit, locator.places(recording.assigned.values()))
    return replace(cause, note=_ASSIGNED.format(names, next(iter(recording.assigned))))


def _changing_steps(traced: Recording, failing: Case, warned: list[str]) -> list[list[int]]:
    """The indices of the steps whose arguments differ, grouped by their call in the module. Warned lines come first."""
    steps, by_call = traced.case.steps, dict[str, list[int]]()
    for index, (first, later) in enumerate(zip(steps, failing.steps, strict=True)):
        if first != later and (site := traced.sites.get(first.outs[0])):
            by_call.setdefault(site.call, []).append(index)
    return sorted(by_call.values(), key=lambda group: traced.lines[steps[group[0]].outs[0]] not in warned)


def _reproduces(traced: Case, failing: Case, indices: list[int], seen: Observation) -> bool:
    """Whether the failing call, with the traced call's arguments in these steps, does what the captured program did."""
    steps = [traced.steps[index] if index in indices else step for index, step in enumerate(failing.steps)]
    try:
        outputs = run_once(replace(failing, steps=steps)).outputs
    except CaseError:
        return seen.failure is not None
    pairs = list(zip(outputs, seen.captured or (), strict=False))
    return bool(pairs) and all(
        list(output.shape) == captured.shape and distance(output, captured) < _REPRODUCED for output, captured in pairs
    )


def _minimal(locator: Locator, cases: list[Case], blamed: int) -> Cause | None:
    """A case of the blamed step, preceded by steps that read its size as the user's code does."""
    program, outs = flexible.joined(cases, locator.source.interface, [blamed]), cases[0].steps[blamed].outs
    ends = [index for index, step in enumerate(program.steps) if step.op == flexible.FIXED_SIZE_OP or step.outs == outs]
    part = only(program, run_case(program), set(range(min(ends), max(ends) + 1))) if ends else None
    return locator.cause_in([part], program, lambda other: other.is_finding() and other.shortfall == Shortfall.CAPTURE)
