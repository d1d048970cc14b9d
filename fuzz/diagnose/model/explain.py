"""Finds, in the recording, the cause of what the user's own conversion was seen to do."""

from collections.abc import Iterator
from dataclasses import replace

from fuzz.backends.messages import Shortfall, Variant
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.model import flexible
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.model.overflow import first_overflow
from fuzz.diagnose.model.own import Own
from fuzz.diagnose.model.rounding import drift, narrowed_input
from fuzz.diagnose.model.tracing import capture_fault
from fuzz.diagnose.records import Cause
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.digest import digests
from fuzz.reducer.edits import without_steps

_STRICT_FP16 = "This is strict fp16. Apple's compute units may keep more range, so a device may not always show it."
_IN_FP32 = "Seen in your conversion in fp32, where rounding cannot hide it."


def explain(locator: Locator, own: Own) -> Cause | None:
    verdict, subject = own.verdict, locator.subject
    if verdict.shortfall == Shortfall.CAPTURE:
        return capture_fault(locator, own)
    if own.seen.compressed_by and verdict.graph_pass == own.seen.compressed_by:
        return locator.without_a_case(verdict, verdict.graph_pass, _using_its_weight(locator, verdict))
    if not verdict.variant and not verdict.failure and (narrowed := narrowed_input(locator, own)):
        return narrowed
    if subject.package:
        return None
    if verdict.outcome == Outcome.PRECISION:
        return drift(locator, verdict)
    exact, overflows = verdict.variant == Variant.EXACT, verdict.outcome == Outcome.OVERFLOW
    spec = locator.spec.with_options(subject.interface.exact if exact else {})
    cause = first_overflow(locator, _uncut(locator, locator.call(verdict.call))) if overflows else None
    for program in _programs(locator, verdict.call) if cause is None else ():
        if cause := locator.cause_in(_parts(program), program, lambda it: it.symptom == verdict.symptom, spec):
            break
    effect = "" if verdict.failure else verdict.effect or verdict.detail
    return cause and replace(cause, effect=effect, note=_IN_FP32 if exact else _STRICT_FP16 * overflows)


def _programs(locator: Locator, call: int) -> Iterator[Case]:
    """As flexible and as stateful as the conversion, where the recordings allow that; then the one call alone."""
    subject, programs = locator.subject, [locator.call(call)]
    if len(subject.calls) == 1:
        programs = [flexible.with_flexible_inputs(programs[0], subject.interface)]
    else:
        wanted = range(max(call, 1) + 1) if subject.recording.states else (0, call or len(subject.calls) // 2)
        if flexible.alike(cases := list(map(locator.call, wanted))):
            programs.insert(0, flexible.joined(cases, subject.interface))
    yield from filter(None, (_uncut(locator, program) for program in programs))


def _uncut(locator: Locator, program: Case) -> Case | None:
    """What earlier causes have left of it."""
    places = {place for place, step in enumerate(program.steps) if not locator.cut.isdisjoint(step.outs)}
    try:
        eager = run_case(program)
    except CaseError:
        return None
    return without_steps(program, eager, places) if places else program


def _parts(program: Case) -> Iterator[Case]:
    yield from digests(program, run_case(program))
    yield program


def _using_its_weight(locator: Locator, verdict: Verdict) -> list[str]:
    """A converter renames weights, so one is known by its sizes."""
    case, sizes = locator.subject.case, sorted(verdict.weight.shape) if verdict.weight else None
    weights = {name for name, tensor in case.tensors.items() if sorted(tensor.shape) == sizes} - set(case.inputs)
    return locator.places(name for step in case.steps if weights & set(step.operands) for name in step.outs)
