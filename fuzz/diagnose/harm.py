"""Finds the first step whose rounding ruins a model's result, and a small case that shows it."""

import bisect
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import torch

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.policy import DEFAULT_MIN_SNR
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.identify import identify
from fuzz.diagnose.locate import cause_of, cause_without_a_case, first_that_fails
from fuzz.diagnose.narrowing import run_narrowed
from fuzz.diagnose.records import Cause, Investigation
from fuzz.diagnose.user_data import with_made_up_data
from fuzz.eager.dependencies import dependencies_of
from fuzz.eager.run import Run, run_case
from fuzz.oracle.differences import comparable, errors, magnitude, signal_to_noise
from fuzz.oracle.pairs import is_inexact
from fuzz.oracle.precision import coarsest, short_name
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.digest import only
from fuzz.reducer.edits import keep_steps, renamed
from fuzz.reducer.minimise import minimise

FEW_STEPS = 6  # harm that needs more steps than this gets no minimal case
_HALF = 6  # decibels: a step is blamed once the steps up to it make half of the noise that was seen


@dataclass(frozen=True)
class _Culprit:
    first: int  # the index of the step that loses the digits
    shown: int  # that of the step in whose result the loss shows, which may be the same
    detail: str


def harmful_rounding(
    examiner: Examiner, case: Case, spec: Spec, verdict: Verdict, source_lines: Mapping[str, str], converts: bool = True
) -> Cause:
    """The cause of a verdict with `harm`, in the case that makes the verdict's call.

    Without `converts` it is a finished package's, which no case can repeat.
    """
    case = replace(case, finding=None)
    eager, name = run_case(case), resolve(spec).arithmetic(case).precision
    culprit = _where_changed(case, *verdict.changed) if verdict.changed else _in_simulation(case, eager, verdict, name)
    if culprit is None and converts and case.steps:
        culprit = _on_the_backend(examiner, case, eager, spec, verdict, name)
    if culprit is None:
        return cause_without_a_case(spec, verdict, "the package" if case.steps else "input", [])
    step = case.steps[culprit.first]
    results = list(dict.fromkeys([*step.outs, *case.steps[culprit.shown].outs]))
    found = _minimal(examiner, _parts(case, eager, culprit), spec, verdict) if converts else None
    if found:
        cause = cause_of(found, results, source_lines)
    else:
        places = list(dict.fromkeys(filter(None, map(source_lines.get, results))))
        cause = replace(cause_without_a_case(spec, verdict, step.name, places), steps=results)
    effect = verdict.effect if verdict.changed else verdict.detail
    return replace(cause, result=replace(cause.result, culprit=step.name, detail=culprit.detail), effect=effect)


def first_failing_step(case: Case, eager: Run, fails: Callable[[Case], bool]) -> int:
    """The index of the last step of the shortest start of the case that fails. The whole case is known to."""
    lasts = range(len(case.steps) - 1)
    return bisect.bisect_left(lasts, True, key=lambda last: fails(keep_steps(case, eager, range(last + 1))))


def _where_changed(case: Case, value: str, example: str) -> _Culprit | None:
    """The step that gives the number, or the first that reads it if it is an input or a constant."""
    steps = (index for index, step in enumerate(case.steps) if value in (*step.outs, *step.operands))
    first = next(steps, None)
    return None if first is None else _Culprit(first, first, f"a whole number changes: {example}")


def _in_simulation(case: Case, eager: Run, verdict: Verdict, name: str) -> _Culprit | None:
    """Rounds on eager as the backend does, one more step at a time, until the output is as noisy as it was seen."""
    precision, bound = coarsest([name]), _bound(verdict)

    def rounded(values: torch.Tensor) -> torch.Tensor:
        return precision.round(values).where(values.abs() <= precision.largest, values)

    def is_noisy(values: Mapping[str, torch.Tensor] | None, result: str, bound: float) -> bool:
        if values is None or values[result].shape != eager.values[result].shape:
            return True
        expected, actual = comparable(eager.values[result], values[result])
        return signal_to_noise(expected, errors(expected, actual)) < bound

    def first_harmful(folded: Collection[str]) -> int:
        def harms(last: int) -> bool:
            return is_noisy(run_narrowed(case, last + 1, rounded, folded), verdict.subject, bound)

        return bisect.bisect_left(range(len(case.steps)), True, key=harms)

    for folded in (case.constants, ()):  # with flexible shapes, a converter cannot compute positions beforehand
        if (first := first_harmful(folded)) == len(case.steps):
            continue
        values, needed = run_narrowed(case, first + 1, rounded, folded), dependencies_of(case, eager, [verdict.subject])
        noisy = (
            index
            for index in sorted(needed)
            for result in case.steps[index].outs
            if index >= first and result in eager.types and is_inexact(eager.values[result])
            if is_noisy(values, result, min(bound, DEFAULT_MIN_SNR + _HALF))
        )
        shown = next(noisy, None)
        if shown is None:
            return _Culprit(first, first, f"rounding to {short_name(name)} builds up, and becomes too much here")
        return _Culprit(first, shown, _too_coarse(case, eager, first, shown, name))
    return None


def _too_coarse(case: Case, eager: Run, first: int, shown: int, name: str) -> str:
    step = case.steps[first]
    values = (eager.values[value] for value in (*step.operands, *step.outs) if value in eager.types)
    largest = max((magnitude(value) for value in values if is_inexact(value)), default=0)
    spacing = 2.0 ** (torch.frexp(torch.tensor(largest)).exponent.item() - 1) * coarsest([name]).epsilon
    needs = "it" if shown == first else f"the {case.steps[shown].name} after it"
    coarse = f"its values reach {largest:.4g}, where {short_name(name)} has steps of {spacing:.3g}"
    return f"{coarse}, and {needs} needs finer ones"


def _on_the_backend(examiner: Examiner, case: Case, eager: Run, spec: Spec, verdict: Verdict, name: str) -> _Culprit:
    """For noise that rounding each step's result does not give, as when a converter splits an op into parts."""
    bound = _bound(verdict)
    first = first_failing_step(case, eager, lambda part: bool(examiner.examine(part, spec, min_snr=bound).harm))
    return _Culprit(first, first, f"its result is the first that is this noisy in {short_name(name)}")


def _bound(verdict: Verdict) -> float:
    """The signal to noise below which a part of the model accounts for the harm to the whole."""
    seen = (output.snr + _HALF for output in verdict.accuracy if output.name == verdict.subject)
    return max([DEFAULT_MIN_SNR if verdict.min_snr is None else verdict.min_snr, *seen])


def _parts(case: Case, eager: Run, culprit: _Culprit) -> Iterator[Case | None]:
    """The steps from the loss to where it shows. Then also the next steps that use the result, such as a cast."""
    needed = dependencies_of(case, eager, case.steps[culprit.shown].outs)
    steps, reached = {culprit.first}, set(case.steps[culprit.first].outs)
    if culprit.shown == culprit.first:
        yield only(case, eager, steps)
    for index, step in list(enumerate(case.steps))[culprit.first + 1 :]:
        if reached.isdisjoint(step.operands) or (index < culprit.shown and index not in needed):
            continue
        if len(steps) == FEW_STEPS:
            return
        steps, reached = steps | {index}, reached | set(step.outs)
        if index >= culprit.shown:
            yield only(case, eager, steps)


def _minimal(examiner: Examiner, parts: Iterator[Case | None], spec: Spec, verdict: Verdict) -> Investigation | None:
    """A case is judged by the default bound when it is replayed, so it must fail by that. Its ops and dtypes stay."""
    failing = first_that_fails(examiner, parts, spec, lambda other: other.harm == verdict.harm)
    if failing is None:
        return None

    def outline(case: Case) -> tuple[list[str], set[str]]:
        return [step.op for step in case.steps], {tensor.dtype for tensor in case.tensors.values()}

    def fails(candidate: Case) -> bool:
        return (
            outline(candidate) == outline(failing[0])
            and examiner.examine(candidate, spec, twice=False).harm == verdict.harm
        )

    small = renamed(minimise(failing[0], fails, shapes_last=resolve(spec).compiles_slowly()))
    eager = run_case(small)
    confirmed = examiner.examine(small, spec, eager)
    if confirmed.harm != verdict.harm:
        return None
    small = replace(small, finding=identify(examiner, small, spec, eager, confirmed))
    return with_made_up_data(examiner, Investigation(small, spec, confirmed))
