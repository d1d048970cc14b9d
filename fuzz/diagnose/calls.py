"""The calls of a program: what eager gives for each, and which call's verdict stands for the whole program."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from fuzz.backends.messages import Observation, Reply, Shortfall
from fuzz.case.calls import each_call
from fuzz.case.model import Case
from fuzz.case.outcomes import PASSES, Outcome
from fuzz.eager.run import Run, run_once
from fuzz.oracle.verdict import Verdict


@dataclass(frozen=True)
class EagerCall:
    """One call of a case or of a user's model, with eager's results as the reference."""

    case: Case  # runs this call once, and gives the states after it as its last outputs
    eager: Run
    label: str  # names the call in a message, as "in call 2"
    repeats: bool = True  # False if eager gives other outputs on a second run, so that there is no reference
    min_snr: float | None = field(default=None, kw_only=True)  # for a model's outputs, if the user gave a bound


@dataclass(frozen=True)
class JudgedCall:
    verdict: Verdict
    seen: Observation


def calls_of(case: Case, eager: Run, min_snr: float | None = None) -> list[EagerCall]:
    """The case's own call, its further calls, and the call at the second size if it has dynamic axes."""
    cases = each_call(case)
    runs = [run_once(cases[0]) if case.states else eager, *eager.later]
    return [
        EagerCall(
            call, run, f"in call {index + 1}" if index <= len(case.calls) else "at the second size", min_snr=min_snr
        )
        for index, (call, run) in enumerate(zip(cases, runs, strict=True))
    ]


def worst_call(calls: Iterable[JudgedCall]) -> JudgedCall:
    """The first finding; else the first call that was not judged; else the first with `precision`; else the first."""

    def rank(call: JudgedCall) -> tuple[bool, bool, bool]:
        verdict = call.verdict
        return verdict.is_finding(), verdict.outcome not in PASSES, verdict.outcome != Outcome.AGREE

    return max(calls, key=rank)


def with_states(seen: Observation, case: Case) -> Observation:
    """Appends the states to the outputs, so that they are judged in the same way."""
    if not case.states or seen.reply != Reply.RAN or seen.outputs is None:
        return seen
    if not case.states.keys() <= seen.states.keys():
        return Observation(gap=seen.gap or "the worker gave no state", shortfall=seen.shortfall or Shortfall.WORKER)
    variants = {name: with_states(variant, case) for name, variant in seen.variants.items()}
    return replace(seen, outputs=[*seen.outputs, *(seen.states[name] for name in case.states)], variants=variants)
