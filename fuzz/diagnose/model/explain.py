"""Finds, in the recording, the cause of what the user's own conversion was seen to do."""

from collections.abc import Iterator
from dataclasses import replace

from fuzz.backends.messages import Shortfall, Variant
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.harm import harmful_rounding
from fuzz.diagnose.locate import steps_giving
from fuzz.diagnose.model import flexible
from fuzz.diagnose.model.conversion import ConversionResult
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.model.overflow import first_overflow
from fuzz.diagnose.model.rounding import drift, narrowed_input
from fuzz.diagnose.model.size_steps import numbers_given
from fuzz.diagnose.model.tracing import capture_fault
from fuzz.diagnose.records import Cause
from fuzz.eager.models import load_model
from fuzz.eager.run import run_case
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.digest import digests
from fuzz.reducer.edits import without_steps

_IN_FP32 = "Seen in your conversion in fp32, where rounding cannot hide it."


def explain(locator: Locator, conversion: ConversionResult) -> Cause | None:
    verdict, source = conversion.verdict, locator.source
    if verdict.shortfall == Shortfall.CAPTURE:
        return capture_fault(locator, conversion)
    if conversion.seen.compressed_by and verdict.graph_pass == conversion.seen.compressed_by:
        return locator.without_a_case(verdict, verdict.graph_pass, _using_its_weight(locator, verdict))
    if not verdict.variant and not verdict.failure and (narrowed := narrowed_input(locator, conversion)):
        return narrowed
    if verdict.harm:
        call, places = locator.call(verdict.call), source.calls[verdict.call].recording.places
        return harmful_rounding(locator.examiner, call, locator.spec, verdict, places, converts=not source.package)
    if source.package:
        return None
    if verdict.outcome == Outcome.PRECISION:
        return drift(locator, verdict)
    exact, overflows = verdict.variant == Variant.EXACT, verdict.outcome == Outcome.OVERFLOW
    spec = locator.spec.with_options(source.interface.exact if exact else {})
    cause = first_overflow(locator, _uncut(locator, locator.call(verdict.call))) if overflows else None
    programs = (_uncut(locator, program) for program in _programs(locator, verdict.call))
    for program in filter(None, programs) if cause is None else ():
        if cause := locator.cause_in(_parts(program), program, lambda other: other.symptom == verdict.symptom, spec):
            break
    effect = "" if verdict.failure else verdict.effect or verdict.detail
    note = _IN_FP32 if exact else source.interface.overflow_note if overflows else ""
    return cause and replace(cause, effect=effect, note=f"{note}\n{cause.note}".strip())


def _programs(locator: Locator, call: int) -> Iterator[Case]:
    """A program with the conversion's dynamic shapes and states, if the recordings allow one. Then the call alone."""
    source = locator.source
    if len(source.calls) == 1:
        yield flexible.with_dynamic_inputs(locator.call(call), source.interface)
        return
    wanted = range(max(call, 1) + 1) if source.recording.states else (0, call or len(source.calls) // 2)
    if flexible.run_same_ops(cases := list(map(locator.call, wanted))):
        yield (joined := flexible.joined(cases, source.interface))
        # Arithmetic on sizes may give the same number in every call, and yet be what the converter fails on.
        given = numbers_given(load_model(source.target).module, [source.calls[index].recording for index in wanted])
        if (as_computed := flexible.joined(cases, source.interface, given=given)).steps != joined.steps:
            yield as_computed
    yield locator.call(call)


def _uncut(locator: Locator, program: Case) -> Case | None:
    """The program without the steps of earlier causes."""
    steps = steps_giving(program, locator.cut)
    try:
        eager = run_case(program)
    except CaseError:
        return None
    return without_steps(program, eager, steps) if steps else program


def _parts(program: Case) -> Iterator[Case]:
    yield from digests(program, run_case(program))
    yield program


def _using_its_weight(locator: Locator, verdict: Verdict) -> list[str]:
    """The source lines that use the verdict's weight. A converter renames weights, so it is matched by its sizes."""
    case, sizes = locator.source.case, sorted(verdict.weight.shape) if verdict.weight else None
    weights = {name for name, tensor in case.tensors.items() if sorted(tensor.shape) == sizes} - set(case.inputs)
    return locator.places(name for step in case.steps if weights & set(step.operands) for name in step.outs)
