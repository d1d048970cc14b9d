"""Finds where tracing has fixed a size: the step that, with the traced call's numbers, gives what the trace gives."""

from dataclasses import replace

from fuzz.backends.messages import Observation, Shortfall
from fuzz.case.model import Case, CaseError
from fuzz.diagnose.model import flexible
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.model.own import Own
from fuzz.diagnose.records import Cause
from fuzz.eager.places import shortened
from fuzz.eager.recording import Recording
from fuzz.eager.run import run_case, run_once
from fuzz.oracle.model_values import distance
from fuzz.reducer.digest import only

_REPRODUCED = 1e-3  # of the scale
_TRACING = "Tracing is at fault, not the converter: the trace keeps a number that it saw in the example inputs."
_CAPTURE = "torch's own capture is at fault, not the converter."


def capture_fault(locator: Locator, own: Own) -> Cause:
    recording, frontend = locator.subject.recording, locator.spec.options.get("frontend", "capture")
    cases, warned = [locator.call(0), locator.call(own.verdict.call)], list(map(shortened, own.seen.cautions))
    groups = _changing_steps(recording, cases[1], warned) if flexible.alike(cases) else []
    places = next((each for each in groups if _reproduces(cases[0], cases[1], each, own.seen)), [])
    names = [name for place in places for name in cases[0].steps[place].outs]
    lines = locator.places(names)
    if not any(recording.lines.get(name) in warned for name in names):  # the size was read elsewhere
        lines += [f"{each} (the tracer warned here)" for each in warned]
    cause = _minimal(locator, cases, places[0]) if places else None
    cause = cause or locator.without_a_case(own.verdict, frontend, [])
    result = replace(cause.result, culprit=frontend, detail=own.verdict.detail)
    return replace(cause, result=result, places=lines, steps=names, note=_TRACING if frontend == "trace" else _CAPTURE)


def _changing_steps(traced: Recording, failing: Case, warned: list[str]) -> list[list[int]]:
    """The places of the steps whose numbers differ, by the call that made them. Lines with a warning come first."""
    steps, by_call = traced.case.steps, dict[str, list[int]]()
    for place, (first, then) in enumerate(zip(steps, failing.steps, strict=True)):
        if first != then and (site := traced.sites.get(first.outs[0])):
            by_call.setdefault(site.call, []).append(place)
    return sorted(by_call.values(), key=lambda places: traced.lines[steps[places[0]].outs[0]] not in warned)


def _reproduces(traced: Case, failing: Case, places: list[int], seen: Observation) -> bool:
    steps = [traced.steps[place] if place in places else step for place, step in enumerate(failing.steps)]
    try:
        outputs = run_once(replace(failing, steps=steps)).outputs
    except CaseError:
        return seen.failure is not None
    pairs = list(zip(outputs, seen.captured or (), strict=False))
    return bool(pairs) and all(list(it.shape) == to.shape and distance(it, to) < _REPRODUCED for it, to in pairs)


def _minimal(locator: Locator, cases: list[Case], place: int) -> Cause | None:
    """That step, after those that read its size as the user's code does."""
    program, outs = flexible.joined(cases, locator.subject.interface, [place]), cases[0].steps[place].outs
    ends = [at for at, step in enumerate(program.steps) if step.op == flexible.FIXED_SIZE_OP or step.outs == outs]
    part = only(program, run_case(program), set(range(min(ends), max(ends) + 1))) if ends else None
    return locator.cause_in([part], program, lambda it: it.is_finding() and it.shortfall == Shortfall.CAPTURE)
