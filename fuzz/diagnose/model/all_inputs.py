"""Checks a model on all its inputs: the example, the user's further ones, and those that we made."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from fuzz.backends.messages import Observation
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import USER_MODEL, Case
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.abilities import as_taken_by, strides_not_taken
from fuzz.diagnose.calls import JudgedCall
from fuzz.diagnose.case_search import CaseSearch
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.model.conversion import check_conversion
from fuzz.diagnose.model.headroom import as_counted, headroom_of
from fuzz.diagnose.model.recorded import Purpose, RecordedCall
from fuzz.diagnose.model.search import ModelSearch
from fuzz.diagnose.model.source import ModelSource
from fuzz.diagnose.records import Attempt, Cause, StatusLine, Tell

_SHOWN = 16  # elements; of a larger input only the range is shown


def check_own_conversion(examiner: Examiner, source: ModelSource, spec: Spec, strict: bool, tell: Tell) -> Attempt:
    """For a backend that converts the model. The search for causes gets only the calls that a failure needs."""
    tell(StatusLine("reading the package" if source.package else "converting your model"))
    conversion = check_conversion(examiner, source, spec)
    calls, failing = source.given_calls, source.calls[0]
    if conversion.verdict.is_finding(strict):
        failing = source.calls[conversion.verdict.call]
        calls = _needed_for(source, conversion.verdict.call)
        index = next(index for index, call in enumerate(calls) if call is failing)
        conversion = replace(conversion, verdict=replace(conversion.verdict, call=index))
    search = functools.partial(ModelSearch, examiner, replace(source, calls=calls), spec, strict)
    attempt = _naming_inputs(failing, lambda told: search(told).run(conversion), tell)
    return _finished(attempt, source, source.unchecked, conversion.headroom)


def check_recordings(examiner: Examiner, source: ModelSource, spec: Spec, strict: bool, tell: Tell) -> Attempt:
    """For any other backend. Stops at the first call that does not pass, since the next would mostly fail alike."""

    def case_of(call: RecordedCall) -> Case:
        return as_taken_by(replace(call.recording.case, origin=USER_MODEL), resolve(spec))

    def searched(call: RecordedCall) -> Attempt:
        fixed, places = list(spec.options), call.recording.places
        search = functools.partial(CaseSearch, examiner, case_of(call), spec, strict, fixed, places)
        return _naming_inputs(call, lambda told: search(told, source.min_snr).run(), tell)

    tell(StatusLine("running its recording"))
    gaps = [*source.unchecked, *_left_out_ops(source), *strides_not_taken(source.case, resolve(spec))]
    attempt, headroom = searched(source.calls[0]), list[str]()
    for call in source.calls[1:]:
        if not _passes(attempt):
            break
        if not call.is_made:
            attempt = _worse(attempt, searched(call), call)
            continue
        judged = JudgedCall(examiner.examine(case_of(call), spec, min_snr=source.min_snr), Observation())
        if (counted := as_counted(call, judged)) is None:
            headroom.append(headroom_of(call, judged))
        elif counted.verdict.is_finding():
            attempt = _worse(attempt, searched(call), call)
        else:
            gaps.append(counted.verdict.detail)
    return _finished(attempt, source, gaps, headroom)


def _needed_for(source: ModelSource, index: int) -> list[RecordedCall]:
    """The calls that explain a failure in this one. It may have run other ops than the first, on other lines."""
    first, failing = source.calls[0], source.calls[index]
    if first.recording.states:
        return source.calls[: max(index + 1, len(source.given_calls))]
    if failing.purpose == Purpose.DECLARED:
        return [call for call in source.calls if call.purpose == Purpose.DECLARED]
    return [failing] if failing.shapes == first.shapes else [first, failing]


def _finished(attempt: Attempt, source: ModelSource, gaps: Sequence[str], headroom: Sequence[str]) -> Attempt:
    """`headroom` has a sentence for each judged call on inputs that we made, which is empty if it agrees."""
    notes = list(attempt.notes)
    if _passes(attempt) and headroom:
        notes.append(f"also tried on {len(headroom)} other input{'s' if headroom[1:] else ''} of the example's kind")
    if _passes(attempt) and gaps:
        attempt = replace(attempt, result=replace(attempt.result, outcome=Outcome.UNCHECKED.value, detail=gaps[0]))
    sentences = list(dict.fromkeys(filter(None, headroom))) if not attempt.causes else []
    return replace(attempt, unchecked=[*gaps, *attempt.unchecked], notes=[*notes, *source.notes], headroom=sentences)


def _naming_inputs(call: RecordedCall, search: Callable[[Tell], Attempt], tell: Tell) -> Attempt:
    """Runs a search for the causes in this call. Each says on which inputs it shows, unless that is the example."""
    if call.purpose == Purpose.DECLARED:
        return search(tell)
    inputs = "; ".join(f"input {index} {_text_of(tensor.detach())}" for index, tensor in enumerate(call.inputs))
    sentence = f"It shows {call.label}, where {inputs}." if call.is_made else f"It shows {call.label}."
    arrays = [(given.float() if given.dtype == torch.bfloat16 else given).numpy(force=True) for given in call.inputs]

    def named(cause: Cause) -> Cause:
        return replace(cause, note=f"{sentence}\n{cause.note}".strip(), inputs=arrays)

    attempt = search(lambda news: tell(named(news) if isinstance(news, Cause) else news))
    return replace(attempt, causes=list(map(named, attempt.causes)))


def _text_of(tensor: torch.Tensor) -> str:
    if 0 < tensor.numel() <= _SHOWN:
        numbers = (f"{value:.4g}" if isinstance(value, float) else str(value) for value in tensor.flatten().tolist())
        return f"is [{', '.join(numbers)}]"
    if tensor.is_complex() or not tensor.numel():
        return f"has the shape {list(tensor.shape)}"
    return f"has values from {tensor.double().min().item():.6g} to {tensor.double().max().item():.6g}"


def _passes(attempt: Attempt) -> bool:
    return attempt.result.ok and not attempt.causes and not attempt.unexplained


def _worse(attempt: Attempt, later: Attempt, call: RecordedCall) -> Attempt:
    """The later call's attempt if it does not pass, or if its outputs are noisier."""
    if not _passes(later):
        return replace(later, unchecked=[f"{call.label}, {line}" for line in later.unchecked])
    return min(attempt, later, key=lambda one: min((output.snr for output in one.accuracy), default=0))


def _left_out_ops(source: ModelSource) -> list[str]:
    left_out = {op: places for call in source.calls for op, places in call.recording.foreign.items()}
    return [f"{op} at {places[0]}, which a case cannot hold" for op, places in left_out.items()]
