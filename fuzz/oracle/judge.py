"""Turns what a backend saw into a verdict."""

from collections.abc import Mapping
from dataclasses import replace

import torch

from fuzz.backends.messages import DIED, Failure, Observation, Shortfall, Snapshot, Variant
from fuzz.backends.protocol import Arithmetic, Backend, Difference, Phase, Rule
from fuzz.backends.spec import Spec
from fuzz.backends.supervisor import Overrun
from fuzz.case.display import type_text
from fuzz.case.model import USER_MODEL, Array, Case, CaseError
from fuzz.case.outcomes import DEATHS, SILENT, Outcome
from fuzz.eager.arrays import from_torch, to_torch, type_of
from fuzz.eager.run import Run
from fuzz.findings.symptom import headline
from fuzz.oracle.bounds import Key, results_of
from fuzz.oracle.compression import compression_fault
from fuzz.oracle.model_values import ModelValues
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.values import Values, worst_element
from fuzz.oracle.verdict import Verdict

_ASPECTS = (Outcome.SHAPE, Outcome.DTYPE)  # each is an attribute of an array too
_INFINITE = 1e300  # the wire has no infinity, so the magnitude of a constant that was rounded to one is larger


def judge(case: Case, eager: Run, observation: Observation, backend: Backend, spec: Spec) -> Verdict:
    """Never `agree` unless the backend gave everything that the case asks for."""
    plain = observation.variants.get(Variant.PLAIN)
    if plain is None:
        return Judge(case, eager, backend, spec).verdict(observation)
    verdict = Judge(case, eager, backend, spec).verdict(replace(plain, captured=observation.captured))
    if not verdict.ran_without_fault:
        return verdict
    stage = next((each.name for each in backend.stages(spec) if each.phase == Phase.COMPRESS), "")
    values = ModelValues(case, eager, backend.arithmetic(case, spec), only_gross=True)
    if fault := compression_fault(case, observation, stage, values):
        return replace(fault, expected=verdict.expected)
    unruled = any(each.allowed is None for each in observation.weights)
    gap = observation.gap or "a compressed weight, for which no scheme says what is allowed" * unruled
    return replace(verdict, outcome=Outcome.UNCHECKED, detail=gap, unjudged=False) if gap else verdict


def _sort_failure(failure: Failure, case: Case, backend: Backend, spec: Spec) -> Verdict:
    if any(it.name == failure.stage and it.phase == Phase.CAPTURE for it in backend.stages(spec)):
        detail = f"torch cannot capture the program: {failure.type}: {headline(failure.message)}"
        return Verdict(Outcome.UNCHECKED, detail, shortfall=Shortfall.CAPTURE)
    died = failure.stage == DIED
    default = Outcome.ERROR if not died else Outcome.HANG if failure.type == Overrun.TIME else Outcome.CRASH
    rule = next((rule for rule in backend.rules if rule.matches(failure, case)), Rule(default, source=""))
    outcome = Outcome(rule.outcome)
    message = headline("\n".join(reversed(failure.message.splitlines())) if died else failure.message)
    detail = f"{failure.type}: {message}" if message and outcome not in DEATHS else failure.type
    return Verdict(outcome, detail, failure, graph_pass=failure.culprit, stage=failure.stage, named=rule.symptom)


class Judge:
    def __init__(self, case: Case, eager: Run, backend: Backend, spec: Spec, values: Values | None = None) -> None:
        self._case, self._eager, self._backend, self._spec = case, eager, backend, spec
        self._expected = results_of(eager) | dict[Key, torch.Tensor](enumerate(eager.outputs))  # complex ones whole
        self._values = values or Values(case, eager, backend.arithmetic(case, spec))
        self._chosen_dtypes: list[int] = []

    def verdict(self, seen: Observation) -> Verdict:
        self._chosen_dtypes = seen.chosen_dtypes
        try:
            verdict = self._verdict(seen)
        except CaseError as error:
            verdict = Verdict(Outcome.UNCHECKED, f"the float64 reference does not run: {error}")
        if verdict.stage and any(it.apart and it.name == verdict.stage for it in self._backend.stages(self._spec)):
            verdict = replace(verdict, delegate=verdict.stage)
        return verdict if verdict.expected else replace(verdict, expected=list(map(type_of, self._eager.outputs)))

    def overflow(self, place: int, actual: Array, seen: Observation) -> Verdict:
        """For an output that is spoilt because some value left the range."""
        effect = self._name(place) + worst_element(self._expected[place], actual)
        first = (f"{it.op} reaches {it.magnitude:.3g}" for it in seen.overflows if it.magnitude < _INFINITE)
        unbounded = (f"{it.op} gives no finite number" for it in reversed(seen.overflows))
        detail = f"{next(first, next(unbounded, 'a value leaves the range'))}, so {effect}"
        return replace(self._finding(Outcome.OVERFLOW, place, actual, ""), detail=detail, effect=effect)

    def _verdict(self, seen: Observation) -> Verdict:
        if seen.limit:
            return Verdict(Outcome.SKIPPED, seen.limit)
        verdict = (
            _sort_failure(seen.failure, self._case, self._backend, self._spec) if seen.failure else self._compare(seen)
        )
        if verdict.is_finding() and seen.captured is not None and self._captured_wrongly(seen.captured):
            detail = "torch's own capture of the program already differs from eager"
            return Verdict(Outcome.UNCHECKED, detail, shortfall=Shortfall.CAPTURE)
        if verdict.graph_pass and seen.snapshots:
            return replace(verdict, before=seen.snapshots[-1].text)
        if seen.overflows and self._case.origin != USER_MODEL:
            verdict = self._own_overflow(seen, verdict) or verdict
        if verdict.outcome in SILENT:
            return self._blamed(verdict, seen.snapshots)
        if seen.gap and not verdict.is_finding() and verdict.outcome != Outcome.SKIPPED:
            return replace(
                verdict, outcome=Outcome.UNCHECKED, detail=seen.gap, shortfall=seen.shortfall, unjudged=False
            )
        if seen.delegated is not None and verdict.ran_without_fault:
            return self._with_delegation(verdict, seen.delegated, seen.fallback)
        return verdict

    def _with_delegation(self, verdict: Verdict, delegated: list[int], fallback: str) -> Verdict:
        left = {place: step.name for place, step in enumerate(self._case.steps) if place not in delegated}
        if not left:
            return verdict
        detail = f"the backend left {', '.join(dict.fromkeys(left.values()))} to {fallback or 'the CPU'}"
        if fallback and delegated:
            return replace(verdict, detail="; ".join(filter(None, [verdict.detail, detail])), undelegated=tuple(left))
        return replace(
            verdict, outcome=Outcome.UNCHECKED, detail=detail, shortfall=Shortfall.DELEGATION, unjudged=False
        )

    def _own_overflow(self, seen: Observation, verdict: Verdict) -> Verdict | None:
        """Outside a user's model it counts only where the backend introduced the value that left the range."""
        if not (verdict.unjudged or verdict.outcome in (Outcome.PRECISION, Outcome.VALUE)) or verdict.read_back:
            return None
        for place, (expected, array) in enumerate(zip(self._eager.outputs, seen.outputs or (), strict=True)):
            if not array.has_values or array.size != expected.numel():
                continue
            spoilt = ~as_pairs(to_torch(array)).isfinite()
            if not spoilt.any():
                continue
            if verdict.outcome == Outcome.VALUE:
                is_own = verdict.subject == self._name(place) and self._values.bounds.may_overflow(place)
            else:
                is_own = self._values.is_tame(place, spoilt)
            if is_own:
                return self.overflow(place, array, seen)
        return None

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
        verdict = Verdict(Outcome.AGREE, actual=_types(arrays), values_checked=all(each.has_values for each in arrays))
        for index, array in enumerate(arrays):
            if not array.has_values or array.size != self._expected[index].numel():
                continue
            comparison = self._values.compare(index, array)
            if comparison.wrong:
                return self._finding(Outcome.VALUE, index, array, comparison.wrong)
            verdict = replace(verdict, drifts=verdict.drifts or comparison.drifts)
            if comparison.unjudged:
                verdict = _unjudged(verdict, self._name(index), comparison.unjudged)
            elif not comparison.close and not verdict.unjudged:
                detail = f"{self._name(index)} differs, but rounding or an unspecified choice explains it"
                verdict = replace(verdict, outcome=Outcome.PRECISION, detail=detail, subject=self._name(index))
        return verdict

    def _echoes(self, echoes: Mapping[str, Array]) -> Verdict | None:
        for name, echo in echoes.items():
            given = self._case.tensors[name]
            if self._eager.values[name]._version:  # the case itself writes into it
                continue
            outcome = next((aspect for aspect in _ASPECTS if self._differs(aspect, name, given, echo)), None)
            wrong = f" is {type_text(echo)}, not {type_text(given)}" if outcome else ""
            if not outcome and echo.has_values and echo.size == given.size:
                wrong = self._values.compare_echo(given, echo)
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
                comparison = self._values.compare(name, array)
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
        difference = Difference(name, expected, actual, self._case, self._spec.options, self._eager.types)
        return not any(each.aspect == aspect and each.explains(difference) for each in self._backend.conventions)

    def _shape_may_vary(self, index: int) -> bool:
        try:
            return self._values.bounds.shape_may_vary(index)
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
        values = Values(self._case, self._eager, Arithmetic())
        return any(values.compare(index, array).wrong for index, array in enumerate(captured))

    def _blamed(self, verdict: Verdict, snapshots: list[Snapshot]) -> Verdict:
        """With the pass and the stage after the last snapshot that is free of this fault."""
        first_wrong, last_right = None, None
        for snapshot in reversed(snapshots):
            then = self._outputs(snapshot.outputs)
            if then.outcome == verdict.outcome:
                first_wrong = snapshot
            elif not then.is_finding() and (verdict.outcome != Outcome.VALUE or then.values_checked):
                last_right = snapshot
                break
        if last_right is None:  # no snapshot was right, so no pass can be blamed
            return (
                replace(verdict, stage=snapshots[0].stage) if first_wrong and first_wrong is snapshots[0] else verdict
            )
        if first_wrong is None:  # every snapshot was right, so it went wrong as it ran
            running = (stage.name for stage in self._backend.stages(self._spec) if stage.phase == Phase.RUN)
            return replace(verdict, stage=next(running, ""))
        return replace(
            verdict,
            graph_pass=first_wrong.name,
            stage=first_wrong.stage,
            before=last_right.text,
            after=first_wrong.text,
        )


def _unjudged(verdict: Verdict, name: str, element: str, prefix: str = "") -> Verdict:
    detail = f"a difference that has no bound, since chance, rounding or range can move it far: {prefix}{name}{element}"
    return replace(verdict, outcome=Outcome.UNCHECKED, detail=detail, subject=name, unjudged=True)


def _types(arrays: list[Array]) -> list[Array]:
    return [Array(dtype=each.dtype, shape=each.shape) for each in arrays]
