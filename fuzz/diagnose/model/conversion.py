"""Has a backend convert the user's own model, and the oracle judge every call of it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

from fuzz.backends.messages import Call, Observation, Request, Shortfall
from fuzz.backends.protocol import Ability
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Array, Case
from fuzz.case.outcomes import NOT_JUDGED, Outcome
from fuzz.diagnose.calls import JudgedCall, worst_call
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.model.flexible import with_dynamic_inputs
from fuzz.diagnose.model.headroom import as_counted, headroom_of
from fuzz.diagnose.model.recorded import RecordedCall
from fuzz.diagnose.model.source import ModelSource
from fuzz.diagnose.records import StatusLine, Tell
from fuzz.eager.bypass import Site
from fuzz.oracle.verdict import Accuracy, Verdict


@dataclass(frozen=True)
class ConversionResult:
    """What became of one conversion of a user's model."""

    verdict: Verdict  # of the worst call, with each output's worst accuracy over all calls
    seen: Observation  # of that call
    unchecked: list[str]  # about other calls
    headroom: list[str]  # for each judged call on inputs that we made: what overflow or noise does to it, if anything


@dataclass
class BypassedModel:
    """Gets past a step by having its call in the user's module return the recorded result."""

    source: ModelSource
    spec: Spec
    tell: Tell
    conversion: ConversionResult  # the latest. Without a bypass, it is that of the unchanged model
    bypass: frozenset[Site] = frozenset()
    bypasses_a_write: bool = False

    def run(self, examiner: Examiner) -> Verdict:
        if self.bypass:
            self.tell(StatusLine("converting it again, without the calls above"))
            self.conversion = check_conversion(examiner, self.source, self.spec, sorted(self.bypass))
            if self.bypasses_a_write and self.conversion.verdict.shortfall == Shortfall.CAPTURE:
                lost = "the rest of the conversion, since a trace loses a write whose call is bypassed"
                self.conversion = replace(self.conversion, verdict=Verdict(Outcome.UNCHECKED, lost))
        return self.conversion.verdict

    def without(self, steps: Collection[int]) -> Self | None:
        recording = self.source.recording
        results = (name for index in steps for name in recording.case.steps[index].outs)
        bypass = self.bypass | {recording.sites[name] for name in results if name in recording.sites}
        writes = self.bypasses_a_write or any(recording.case.steps[index].writes for index in steps)
        return None if bypass == self.bypass else replace(self, bypass=bypass, bypasses_a_write=writes)


def request_for(source: ModelSource, spec: Spec, bypass: Sequence[Site] = ()) -> Request:
    """The request to convert the user's model and to make its calls."""
    request = Request(
        source.case,
        dict(spec.options),
        source.calls[0].eager.types,
        model=source.target,
        shipped=True,
        package=source.package,
        bypass=list(bypass),
    )
    if Ability.CALLS in resolve(spec).abilities():  # any other backend expects the whole recording
        later = [
            Call(_input_arrays(call.recording.case, source.case.inputs), {}) for call in source.calls[1:] if not bypass
        ]
        request = replace(request, case=_inputs_and_states(source), calls=later)
    return request


def check_conversion(
    examiner: Examiner, source: ModelSource, spec: Spec, bypass: Sequence[Site] = (), diagnose: bool = False
) -> ConversionResult:
    """With `bypass`, those calls in the module return their recorded results, so the model is called only once."""
    backend, calls = resolve(spec), source.calls[:1] if bypass else source.calls
    request = replace(request_for(source, spec, bypass), diagnose=diagnose)
    examiner.renew_time_limit()
    judged, headroom = [], []
    answers = examiner.run_calls(request, [replace(call, min_snr=source.min_snr) for call in calls], backend)
    for call, answer in zip(calls, answers, strict=False):
        answer = _unless_unbounded(call, answer)
        if counted := as_counted(call, answer):
            judged.append(counted)
        elif not judged:  # only a search for causes starts with inputs that we made, and it has no fault left to find
            judged.append(replace(answer, verdict=Verdict(Outcome.UNCHECKED, "the example")))
        elif answer.verdict.outcome not in NOT_JUDGED:
            headroom.append(headroom_of(call, answer))
    worst = worst_call(call for call in judged if not _is_refused_size(call.verdict))
    verdicts = [call.verdict for call in judged]
    gaps = dict.fromkeys(verdict.detail for verdict in verdicts if verdict.outcome == Outcome.UNCHECKED)
    gaps.pop(worst.verdict.detail, None)
    is_captured_wrongly = worst.verdict.is_finding() and worst.verdict.shortfall == Shortfall.CAPTURE
    accuracy = () if is_captured_wrongly else _worst_accuracy(verdicts)  # that call has none, and the rest may be exact
    return ConversionResult(replace(worst.verdict, accuracy=accuracy), worst.seen, list(gaps), headroom)


def _unless_unbounded(call: RecordedCall, judged: JudgedCall) -> JudgedCall:
    """The result of an op that the recording leaves out counts as exact, so a small difference may only be rounding."""
    verdict, unfollowed = judged.verdict, call.recording.unfollowed
    if verdict.outcome != Outcome.VALUE or verdict.is_gross or not unfollowed:
        return judged
    op, places = next(iter(unfollowed.items()))
    detail = f"a small difference ({verdict.detail}), since rounding cannot be followed through {op} at {places[0]}"
    return replace(judged, verdict=Verdict(Outcome.UNCHECKED, detail, call=verdict.call, accuracy=verdict.accuracy))


def _is_refused_size(verdict: Verdict) -> bool:
    """Whether torch's capture refuses the size of a later call. Such a size is no part of the conversion."""
    return verdict.call > 0 and verdict.outcome == Outcome.UNCHECKED and verdict.shortfall == Shortfall.CAPTURE


def _worst_accuracy(verdicts: Sequence[Verdict]) -> tuple[Accuracy, ...]:
    by_output: dict[str, list[Accuracy]] = {}
    for verdict in verdicts:
        for accuracy in verdict.accuracy:
            by_output.setdefault(accuracy.name, []).append(accuracy)
    return tuple(
        Accuracy(
            name,
            max(call.largest for call in calls),
            min(call.snr for call in calls),
            min(call.judged for call in calls),
        )
        for name, calls in by_output.items()
    )


def _inputs_and_states(source: ModelSource) -> Case:
    """All that a worker needs of the recording if it loads the model itself."""
    case = with_dynamic_inputs(source.case, source.interface)
    return Case(case.inputs | case.states, [], [])


def _input_arrays(case: Case, names: Collection[str]) -> dict[str, Array]:
    """Under the first call's `names`. A call that writes into an input gives that input another name."""
    return {
        name: Array(
            dtype=tensor.dtype, shape=tensor.shape, data=tensor.data, bytes=tensor.bytes, strides=tensor.strides
        )
        for name, tensor in zip(names, case.inputs.values(), strict=True)
    }
