"""Finds out whether it matters that a converted model's states start at zero, and not from the module's buffers."""

import itertools
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace

import torch

from fuzz.backends.interface import FIRST_STATE, FROM_MODULE
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.locate import cause_without_a_case
from fuzz.diagnose.model.conversion import check_conversion
from fuzz.diagnose.model.source import ModelSource
from fuzz.diagnose.records import Attempt, Cause, StatusLine, Tell
from fuzz.eager.arrays import from_torch, to_torch
from fuzz.eager.dependencies import dependencies_of
from fuzz.eager.models import FlatModule, Model, load_model
from fuzz.eager.run import run_case
from fuzz.eager.traces import original_of
from fuzz.oracle.differences import distance, worst_element
from fuzz.oracle.verdict import Verdict

_SAME = 1e-3  # the largest distance that counts as equal: fp16, in which states are kept, rounds by about as much
_MOST_CALLS = 256  # on eager; a first value may be read late, as at the end of a delay line
_AFFORDABLE = 2**27  # elements that those calls may compute together
_MOST_TRIED = 8  # buffers that are started at zero one at a time, to name those that matter
_RUNS_IN_TRACING = (1, 4)  # of the module, by `torch.jit.trace` without and with its check
_MOST_EARLIER_RUNS = 8  # on the example, that the user's own code may have made
_SHOWN = 3  # buffers in a sentence

States = dict[str, torch.Tensor]  # by the buffer's name


@dataclass(frozen=True)
class _ZeroStart:
    """What comes of starting these buffers at zero."""

    buffers: list[str]
    outcome: Outcome  # `agree`, `value` or `unchecked`
    text: str  # for `value`, the effect on an output; otherwise a note


@dataclass(frozen=True)
class _Comparison:
    """Of the module from its own first values, and from zeros."""

    calls: int  # how many were made
    effect: str = ""  # on an output of the last
    unsettled: Collection[str] = ()  # the buffers that still differ, and that the last call changed where they do


def with_first_states(
    examiner: Examiner, source: ModelSource, spec: Spec, tell: Tell, search: Callable[[Spec], Attempt]
) -> Attempt:
    """Adds to what `search` finds whether the backend loses first values that matter.

    Eager decides whether they matter, so that neither rounding nor another fault of the conversion can hide it. The
    search then starts the states from the module's buffers, so that this fault hides no other.
    """
    if not _with_values(source) or FIRST_STATE in spec.options:
        return search(spec)
    tell(StatusLine("checking how its states start"))
    as_shipped = check_conversion(examiner, replace(source, calls=source.calls[:1]), spec)
    if not as_shipped.seen.loses_first_values:
        return search(spec)
    start = _zero_start(source)
    if start.outcome != Outcome.VALUE:
        attempt = search(spec if source.interface.hides_states else _from_module(spec))
        result = replace(attempt.result, backend=spec.portable)
        if start.outcome == Outcome.AGREE:
            return replace(attempt, result=result, notes=[*attempt.notes, start.text])
        result = replace(result, outcome=Outcome.UNCHECKED.value, detail=start.text) if result.ok else result
        return replace(attempt, result=result, unchecked=[start.text, *attempt.unchecked])
    tell(cause := _cause(source, spec, start))
    if source.package and source.interface.hides_states:
        attempt = Attempt(cause.result, unchecked=["past the causes above: the rest of the package"], own=True)
    else:
        attempt = search(_from_module(spec))
    result = replace(cause.result, program=attempt.result.program)
    return replace(attempt, result=result, causes=[cause, *attempt.causes], accuracy=list(as_shipped.verdict.accuracy))


def to_mend(source: ModelSource, spec: Spec) -> tuple[ModelSource, Spec]:
    """The source and the spec on which to try remedies, if a start at zero is no cause.

    If it is harmless, the states are compared from the module's values. If that is unknown, nothing can pass.
    """
    if not _with_values(source) or FIRST_STATE in spec.options:
        return source, spec
    start = _zero_start(source)
    if start.outcome == Outcome.UNCHECKED:
        return replace(source, unchecked=[*source.unchecked, start.text]), spec
    return source, spec if start.outcome == Outcome.VALUE or source.interface.hides_states else _from_module(spec)


def _from_module(spec: Spec) -> Spec:
    return spec.with_options({FIRST_STATE: FROM_MODULE}) if FIRST_STATE in resolve(spec).options() else spec


def _first_values(source: ModelSource) -> States:
    return {buffer: to_torch(source.case.states[name]) for name, buffer in source.recording.states.items()}


def _with_values(source: ModelSource) -> list[str]:
    """The states' buffers that do not start as zeros."""
    return [buffer for buffer, values in _first_values(source).items() if values.any()]


def _zero_start(source: ModelSource) -> _ZeroStart:
    model, first, lost = load_model(source.target), _first_values(source), _with_values(source)
    # Only the user's own capture has to run the module. Any other values in it are taken as they are.
    if (source.package or isinstance(model.captured, torch.jit.ScriptModule)) and _was_zero(model, first):
        note = f"your module holds in {_listed(lost)} what running the example made of zeros, as tracing does"
        return _ZeroStart(lost, Outcome.AGREE, f"{note}, so a start at zero is taken to be meant")
    most = max(len(source.given_calls), min(_MOST_CALLS, _AFFORDABLE // max(source.calls[0].work, 1)))
    result = _compare(source, first, lost, most)
    if result.effect:
        if 1 < len(lost) <= _MOST_TRIED:
            lost = [name for name in lost if _compare(source, first, [name], result.calls).effect] or lost
        when = f"in call {result.calls}, " if result.calls > 1 else ""
        return _ZeroStart(lost, Outcome.VALUE, when + result.effect)
    quiet = f"the converted model starts {_listed(lost)} at zero, unlike the module"
    quiet += (
        f"; on eager that changes no output in {result.calls} calls" if result.calls > 1 else ", which does no harm"
    )
    if any(_reaches_an_output(source, buffer) for buffer in result.unsettled):
        return _ZeroStart(lost, Outcome.UNCHECKED, f"later calls: {quiet}, but the state then still differs")
    return _ZeroStart(lost, Outcome.AGREE, quiet)


def _cause(source: ModelSource, spec: Spec, start: _ZeroStart) -> Cause:
    """With the line that first uses each buffer."""
    lost, recording = start.buffers, source.recording
    if len(lost) == 1:
        values = _first_values(source)[lost[0]]
        detail = f"the state {lost[0]} starts at zero, where the module has values such as {values[values != 0][0]:g}"
    else:
        detail = f"the states {_listed(lost)} start at zero, where the module has other values"
    names = [name for name, buffer in recording.states.items() if buffer in lost]
    uses = (next((step.outs[0] for step in source.case.steps if name in step.operands), "") for name in names)
    places = list(dict.fromkeys(filter(None, map(recording.places.get, uses))))
    cause = cause_without_a_case(spec, Verdict(Outcome.VALUE, detail, named=FIRST_STATE), FIRST_STATE, places)
    interface = source.interface
    return replace(cause, effect=start.text, note=interface.first_state_note, workaround=interface.first_state_lines)


def _compare(source: ModelSource, first: States, zeroed: Sequence[str], most: int) -> _Comparison:
    """Repeats the source's calls from both starts, until an output differs or the states no longer do."""
    module = load_model(source.target).module
    own, other = first, first | {name: torch.zeros_like(first[name]) for name in zeroed}
    result = _Comparison(0)
    for number, call in enumerate(itertools.islice(itertools.cycle(source.given_calls), most), 1):
        try:
            expected, own_after = _call(module, own, call.inputs)
        except Exception:  # the module takes no more calls, as when its cache is full
            return replace(result, unsettled=())
        try:
            found, other_after = _call(module, other, call.inputs)
        except Exception as error:
            return _Comparison(number, f"the module itself then raises {type(error).__name__}")
        for name, wanted, given in zip(source.case.outputs, expected, found, strict=False):
            if wanted.shape != given.shape:
                return _Comparison(number, f"{name} has the shape {list(given.shape)}, not {list(wanted.shape)}")
            if distance(wanted, given) > _SAME:
                return _Comparison(number, name + worst_element(wanted, from_torch(given)))
        apart = [name for name in first if distance(own_after[name], other_after[name]) > _SAME]
        changing = [
            name for name in apart if ((own_after[name] != other_after[name]) & (own_after[name] != own[name])).any()
        ]
        result, own, other = _Comparison(number, unsettled=changing), own_after, other_after
        if not apart:
            break
    return result


def _call(module: FlatModule, states: States, inputs: Sequence[torch.Tensor]) -> tuple[list[torch.Tensor], States]:
    """The outputs and the states after one call from these states. The module is left as it was."""
    with module.unchanged(), torch.no_grad():
        buffers = dict(module.wrapped.named_buffers())
        for name, values in states.items():
            buffers[name].copy_(values)
        torch.manual_seed(0)
        outputs = [output.clone() for output in module(*(tensor.clone() for tensor in inputs))]
        return outputs, {name: buffer.clone() for name, buffer in module.wrapped.named_buffers() if name in states}


def _was_zero(model: Model, first: States) -> bool:
    """Whether the buffers were zeros until the user's own code ran or traced the module on the example inputs."""
    is_traced = isinstance(model.captured, torch.jit.ScriptModule)
    if is_traced and (original := original_of(model.captured)):
        first, is_traced = {name: original.buffers.get(name, values) for name, values in first.items()}, False
        if not any(values.any() for values in first.values()):
            return True
    # A few runs can give a plain value by chance, as for a counter that is meant to start at 1.
    is_varied = any(len(values.unique()) > 2 for values in first.values())
    states = {name: torch.zeros_like(values) for name, values in first.items()}
    for runs in range(1, _MOST_EARLIER_RUNS + 1) if is_varied or is_traced else ():
        try:
            states = _call(model.module, states, model.module.example_inputs())[1]
        except Exception:
            return False
        is_same = all(distance(values, states[name]) <= _SAME for name, values in first.items())
        if is_same and (is_varied or runs in _RUNS_IN_TRACING):
            return True
    return False


def _reaches_an_output(source: ModelSource, buffer: str) -> bool:
    case = source.case
    steps = dependencies_of(case, run_case(case), case.outputs)
    read = {name for index in steps for name in case.steps[index].operands} | set(case.outputs)
    return any(source.recording.states.get(name) == buffer for name in read)


def _listed(buffers: Sequence[str]) -> str:
    more = f" and {len(buffers) - _SHOWN} more" if len(buffers) > _SHOWN else ""
    return ", ".join(buffers[:_SHOWN]) + more
