"""Has a backend convert the user's own model, and the oracle judge every call of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fuzz.backends.messages import Call, Observation, Request, Shortfall
from fuzz.backends.protocol import Ability
from fuzz.backends.registry import find_backend
from fuzz.backends.spec import Spec
from fuzz.case.model import Array, Case
from fuzz.case.outcomes import DEATHS, PASSES, Outcome
from fuzz.diagnose.examiner import Examiner, with_states
from fuzz.diagnose.model import sizes
from fuzz.diagnose.model.flexible import with_flexible_inputs
from fuzz.diagnose.model.subject import Subject
from fuzz.eager.bypass import Site
from fuzz.oracle.shipped import judge_shipped, unless_blind
from fuzz.oracle.verdict import Accuracy, Verdict

_NOT_REPEATED = (
    "its values: the module or its recording gives other outputs on a second run, "
    "as when it keeps something outside its buffers"
)


@dataclass(frozen=True)
class Own:
    verdict: Verdict  # of the worst call, with each output's worst accuracy over all calls
    seen: Observation  # of that call
    unchecked: list[str]  # about other calls


def convert_own(
    examiner: Examiner, subject: Subject, spec: Spec, bypass: Sequence[Site] = (), diagnose: bool = False
) -> Own:
    """With `bypass`, those calls in the model give their recorded results, so only the first call is made."""
    calls = subject.calls[:1] if bypass else subject.calls
    further = [Call({name: _plain(it) for name, it in call.recording.case.inputs.items()}, {}) for call in calls[1:]]
    at_once = Ability.CALLS in find_backend(spec.name).abilities(spec)  # any other expects the whole recording
    request = Request(
        _outline(subject) if at_once else subject.case,
        dict(spec.options),
        calls[0].eager.types,
        diagnose,
        model=subject.target,
        calls=further if at_once else [],
        shipped=True,
        package=subject.package,
        bypass=list(bypass),
    )
    for _ in range(2):  # a death counts only the second time
        examiner.renew_time_limit()
        first = examiner.observe(request, spec, sum(call.eager.seconds for call in calls))
        answers = [first, *first.later]
        verdicts = [_judged(subject, place, answers, spec) for place in range(min(len(answers), len(calls)))]
        if verdicts[0].outcome not in DEATHS:
            break
    if not first.failure and len(verdicts) < len(calls):
        verdicts.append(Verdict(Outcome.UNCHECKED, f"every call after number {len(verdicts)}", call=len(verdicts) - 1))
    worst = min(verdicts, key=_harmlessness)
    gaps = [each.detail for each in verdicts if each.detail != worst.detail and each.outcome == Outcome.UNCHECKED]
    return Own(replace(worst, accuracy=_least_accurate(verdicts)), answers[worst.call], list(dict.fromkeys(gaps)))


def _judged(subject: Subject, place: int, answers: list[Observation], spec: Spec) -> Verdict:
    call, states = subject.calls[place], subject.recording.states
    first, seen, before = answers[0], answers[place], answers[place - 1] if place else None
    if not subject.repeats and not seen.failure:
        return Verdict(Outcome.UNCHECKED, seen.gap or _NOT_REPEATED)
    verdict = judge_shipped(
        call.case, call.eager, with_states(seen, subject.case), find_backend(spec.name), spec, before
    )
    verdict = unless_blind(verdict)
    if not place or verdict.outcome in PASSES or (seen.gap and seen.gap == first.gap):
        return replace(verdict, call=place)
    where = f"in call {place + 1}" if states else f"at {sizes.text_of(call.shapes)}"
    return replace(verdict, call=place, detail=f"{where}, {verdict.detail}")


def _harmlessness(verdict: Verdict) -> int:
    """A size that torch's capture refuses is no part of the conversion, unless it is the first."""
    if verdict.outcome == Outcome.UNCHECKED and verdict.shortfall == Shortfall.CAPTURE and verdict.call:
        return 4
    return (
        0 if verdict.is_finding() else 3 if verdict.outcome == Outcome.AGREE else 2 if verdict.outcome in PASSES else 1
    )


def _least_accurate(verdicts: Sequence[Verdict]) -> tuple[Accuracy, ...]:
    by_name: dict[str, list[Accuracy]] = {}
    for each in (each for verdict in verdicts for each in verdict.accuracy):
        by_name.setdefault(each.name, []).append(each)
    return tuple(
        Accuracy(name, max(it.largest for it in every), min(it.snr for it in every), min(it.judged for it in every))
        for name, every in by_name.items()
    )


def _outline(subject: Subject) -> Case:
    """What a worker that loads the model itself needs of its recording: the inputs and the states."""
    case = with_flexible_inputs(subject.case, subject.interface)
    return Case(case.inputs | case.states, [], [])


def _plain(array: Array) -> Array:
    return Array(dtype=array.dtype, shape=array.shape, data=array.data, bytes=array.bytes)
