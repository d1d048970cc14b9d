"""Compares one observation with eager: its failure, or else its shapes, dtypes, values, echoes and gradients."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from fuzz.backends.messages import Observation, Shortfall, Snapshot
from fuzz.backends.protocol import Arithmetic, Difference, Phase
from fuzz.backends.registry import ResolvedBackend
from fuzz.case.display import type_text
from fuzz.case.model import Array, Case, CaseError
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.case.policy import policy_for
from fuzz.eager.arrays import from_torch, type_of
from fuzz.eager.run import Run
from fuzz.oracle.estimator import Estimator, Key
from fuzz.oracle.failures import failure_verdict
from fuzz.oracle.float64_bounds import results_of
from fuzz.oracle.float64_estimator import Float64Estimator
from fuzz.oracle.overflow import introduced_overflow
from fuzz.oracle.second_opinion import with_second_opinion
from fuzz.oracle.verdict import Verdict

_ASPECTS = (Outcome.SHAPE, Outcome.DTYPE)  # these are also the names of an array's attributes


class ObservationCheck:
    def __init__(self, case: Case, eager: Run, backend: ResolvedBackend, estimator: Estimator) -> None:
        self._case, self._eager, self._backend, self._estimator = case, eager, backend, estimator
        self._expected = results_of(eager) | dict[Key, torch.Tensor](enumerate(eager.outputs))  # complex ones whole
        self._chosen_dtypes: list[int] = []

    def verdict(self, seen: Observation) -> Verdict:
        self._chosen_dtypes = seen.chosen_dtypes
        try:
            verdict = self._verdict(seen)
        except CaseError as error:
            verdict = Verdict(Outcome.UNCHECKED, f"the float64 reference does not run: {error}")
        if verdict.stage and any(stage.apart and stage.name == verdict.stage for stage in self._backend.stages()):
            verdict = replace(verdict, delegate=verdict.stage)
        return verdict if verdict.expected else replace(verdict, expected=list(map(type_of, self._eager.outputs)))

    def _verdict(self, seen: Observation) -> Verdict:
        if seen.limit:
            return Verdict(Outcome.SKIPPED, seen.limit)
        verdict = failure_verdict(seen.failure, self._case, self._backend) if seen.failure else self._compare(seen)
        if verdict.is_finding() and seen.captured is not None and self._captured_wrongly(seen.captured):
            detail = "torch's own capture of the program already differs from eager"
            return Verdict(Outcome.UNCHECKED, detail, shortfall=Shortfall.CAPTURE)
        if verdict.graph_pass and seen.snapshots:
            return replace(verdict, before=seen.snapshots[-1].text)
        only_introduced = not policy_for(self._case).blames_any_overflow  # else the judge looks at every overflow
        if seen.overflows and only_introduced and isinstance(self._estimator, Float64Estimator):
            verdict = introduced_overflow(self._case, self._eager, seen, verdict, self._estimator) or verdict
        if verdict.outcome in SILENT:
            verdict = with_second_opinion(verdict, self._case, self._eager, self._estimator)
            return verdict if verdict.shortfall == Shortfall.EAGER else self._with_culprit(verdict, seen.snapshots)
        if seen.gap and not verdict.is_finding() and verdict.outcome != Outcome.SKIPPED:
            return replace(
                verdict, outcome=Outcome.UNCHECKED, detail=seen.gap, shortfall=seen.shortfall, unjudged=False
            )
        if seen.delegated is not None and verdict.ran_without_fault:
            return with_delegation(verdict, self._case, seen.delegated, seen.fallback)
        return verdict

    def _compare(self, seen: Observation) -> Verdict:
        if seen.miscount:
            return Verdict(Outcome.SHAPE, seen.miscount)
        if seen.outputs is None:
            return Verdict(Outcome.UNCHECKED, "the worker gave no outputs", shortfall=Shortfall.WORKER)
        outputs = self._outputs(seen.outputs)
        if outputs.is_finding():
            return outputs
        if echoes := self._echoes(seen.echoes):
            return echoes
        if not self._eager.gradients:
            return outputs
        if seen.gradients is None or not set(self._eager.gradients) <= set(seen.gradients):
            return replace(outputs, outcome=Outcome.UNCHECKED, detail="the backend gave no gradients", unjudged=False)
        gradients = self._gradients(seen.gradients)
        return gradients if gradients and (gradients.is_finding() or not outputs.unjudged) else outputs

    def _outputs(self, arrays: list[Array]) -> Verdict:
        if len(arrays) != len(self._case.outputs):
            return Verdict(
                Outcome.SHAPE, f"{len(arrays)} outputs, not {len(self._case.outputs)}", actual=_types(arrays)
            )
        for aspect in _ASPECTS:
            for index, array in enumerate(arrays):
                expected = type_of(self._expected[index])
                chosen = aspect == Outcome.DTYPE and index in self._chosen_dtypes
                if chosen or not self._differs(aspect, self._name(index), expected, array):
                    continue
                if aspect == Outcome.SHAPE and len(array.shape) == len(expected.shape) and self._shape_may_vary(index):
                    detail = f"the shape of {self._name(index)}, which differs, but which rounding can change"
                    return Verdict(Outcome.UNCHECKED, detail, actual=_types(arrays), unjudged=True)
                return self._finding(aspect, index, array, f" is {type_text(array)}, not {type_text(expected)}")
        needed = arrays
        if policy_for(self._case).needs_values:  # a model's states may be hidden, and show only in later outputs
            needed = arrays[: len(arrays) - len(self._case.states)] or arrays
        verdict = Verdict(
            Outcome.AGREE, actual=_types(arrays), values_checked=all(array.has_values for array in needed)
        )
        for index, array in enumerate(arrays):
            if not array.has_values or array.size != self._expected[index].numel():
                continue
            comparison = self._estimator.compare(index, array)
            if comparison.wrong:
                return self._finding(Outcome.VALUE, index, array, comparison.wrong)
            verdict = replace(verdict, drifts=verdict.drifts or comparison.drifts)
            if comparison.rounded if comparison.unjudged else not comparison.close:
                verdict = replace(verdict, rounded=self._name(index))
            if comparison.unjudged:
                verdict = _unjudged(verdict, self._name(index), comparison.unjudged)
        return verdict.as_precision() if verdict.rounded and not verdict.unjudged else verdict

    def _echoes(self, echoes: Mapping[str, Array]) -> Verdict | None:
        for name, echo in echoes.items():
            given = self._case.tensors[name]
            if self._eager.values[name]._version:  # the case itself writes into it
                continue
            outcome = next((aspect for aspect in _ASPECTS if self._differs(aspect, name, given, echo)), None)
            wrong = f" is {type_text(echo)}, not {type_text(given)}" if outcome else ""
            if not outcome and echo.has_values and echo.size == given.size:
                wrong = self._estimator.compare_echo(given, echo)
            if wrong:
                expected = from_torch(self._eager.values[name])
                detail = f"read back from the backend, {name}{wrong}"
                return Verdict(
                    outcome or Outcome.VALUE, detail, subject=name, expected=[expected], actual=[echo], read_back=True
                )
        return None

    def _gradients(self, found: Mapping[str, Array | None]) -> Verdict | None:
        rounded = None
        for name, gradient in self._eager.gradients.items():
            array, expected = found[name], type_of(self._expected[name])
            if array is None:
                if gradient is not None and gradient.numel():
                    return self._finding(Outcome.GRADIENT, name, None, " is missing")
            elif self._differs(Outcome.SHAPE, name, expected, array) or array.size != expected.size:
                return self._finding(
                    Outcome.GRADIENT, name, array, f" is {type_text(array)}, not {type_text(expected)}"
                )
            elif array.has_values:
                comparison = self._estimator.compare(name, array)
                if comparison.wrong:
                    return self._finding(Outcome.GRADIENT, name, array, comparison.wrong)
                if comparison.unjudged:
                    compared = Verdict(Outcome.AGREE, values_checked=True, drifts=True)
                    rounded = _unjudged(compared, name, comparison.unjudged, "the gradient of ")
                elif not comparison.close and not (rounded and rounded.unjudged):
                    detail = f"the gradient of {name} differs, but rounding or a kink explains it"
                    rounded = Verdict(Outcome.PRECISION, detail, subject=name, values_checked=True, drifts=True)
        return rounded

    def _differs(self, aspect: str, name: str, expected: Array, actual: Array) -> bool:
        if getattr(expected, aspect) == getattr(actual, aspect):
            return False
        difference = Difference(name, expected, actual, self._case, self._backend.spec.options, self._eager.types)
        return not any(
            convention.aspect == aspect and convention.explains(difference)
            for convention in self._backend.declared.conventions
        )

    def _shape_may_vary(self, index: int) -> bool:
        try:
            return self._estimator.shape_may_vary(index)
        except CaseError:
            return False

    def _finding(self, outcome: Outcome, key: Key, actual: Array | None, wrong: str) -> Verdict:
        name = self._name(key)
        return Verdict(
            outcome,
            f"{'the gradient of ' if outcome == Outcome.GRADIENT else ''}{name}{wrong}",
            subject=name,
            expected=[from_torch(self._expected[key])],
            actual=[] if actual is None else [actual],
            values_checked=actual is not None and actual.has_values,
        )

    def _name(self, key: Key) -> str:
        return key if isinstance(key, str) else self._case.outputs[key]

    def _captured_wrongly(self, captured: list[Array]) -> bool:
        expected = list(map(type_of, self._eager.outputs))
        if _types(captured) != expected[: len(expected) - len(self._case.states)]:
            return True
        estimator = Float64Estimator(self._case, self._eager, Arithmetic())
        return any(estimator.compare(index, array).wrong for index, array in enumerate(captured))

    def _with_culprit(self, verdict: Verdict, snapshots: list[Snapshot]) -> Verdict:
        """Adds the pass and the stage that follow the last snapshot without this fault."""
        first_wrong, last_right = None, None
        for snapshot in reversed(snapshots):
            earlier = self._outputs(snapshot.outputs)
            if earlier.outcome == verdict.outcome:
                first_wrong = snapshot
            elif not earlier.is_finding() and (verdict.outcome != Outcome.VALUE or earlier.values_checked):
                last_right = snapshot
                break
        if last_right is None:  # no snapshot was right, so no pass can be blamed
            return (
                replace(verdict, stage=snapshots[0].stage) if first_wrong and first_wrong is snapshots[0] else verdict
            )
        if first_wrong is None:  # every snapshot was right, so it went wrong as it ran
            running = (stage.name for stage in self._backend.stages() if stage.phase == Phase.RUN)
            return replace(verdict, stage=next(running, ""))
        return replace(
            verdict,
            graph_pass=first_wrong.name,
            stage=first_wrong.stage,
            before=last_right.text,
            after=first_wrong.text,
        )


def with_delegation(verdict: Verdict, case: Case, delegated: list[int], fallback: str) -> Verdict:
    """The verdict on a case that ran without fault, given which of its steps the delegate took."""
    left = {index: step.name for index, step in enumerate(case.steps) if index not in delegated}
    if not left:
        return verdict
    detail = f"the backend left {', '.join(dict.fromkeys(left.values()))} to {fallback or 'the CPU'}"
    if fallback and delegated:
        return replace(verdict, detail="; ".join(filter(None, [verdict.detail, detail])), undelegated=tuple(left))
    return replace(verdict, outcome=Outcome.UNCHECKED, detail=detail, shortfall=Shortfall.DELEGATION, unjudged=False)


def _unjudged(verdict: Verdict, name: str, element: str, prefix: str = "") -> Verdict:
    detail = f"a difference that has no bound, since chance, rounding or range can move it far: {prefix}{name}{element}"
    return replace(verdict, outcome=Outcome.UNCHECKED, detail=detail, subject=name, unjudged=True)


def _types(arrays: list[Array]) -> list[Array]:
    return [Array(dtype=array.dtype, shape=array.shape) for array in arrays]
