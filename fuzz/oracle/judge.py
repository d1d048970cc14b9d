"""Turns what a backend saw into a verdict."""

from collections.abc import Mapping
from dataclasses import replace

from fuzz.backends.messages import Failure, Observation, Snapshot
from fuzz.backends.protocol import Arithmetic, Backend, Difference, Rule
from fuzz.backends.spec import Spec
from fuzz.backends.worker import DIED, TIMEOUT
from fuzz.case.display import type_text
from fuzz.case.model import Array, Case, CaseError
from fuzz.eager.arrays import from_torch, type_of
from fuzz.eager.run import Run
from fuzz.oracle.bounds import Key, results_of
from fuzz.oracle.values import Values
from fuzz.oracle.verdict import READ_BACK, SILENT, Verdict, headline


def judge(case: Case, eager: Run, observation: Observation, backend: Backend, spec: Spec) -> Verdict:
    """Never `agree` unless the backend gave everything that the case asks for."""
    try:
        verdict = _Judge(case, eager, backend, spec).verdict(observation)
    except CaseError as error:
        verdict = Verdict("unchecked", f"the float64 reference does not run: {error}")
    return verdict if verdict.expected else replace(verdict, expected=list(map(type_of, eager.outputs)))


def _sort_failure(failure: Failure, backend: Backend) -> Verdict:
    died = failure.stage == DIED
    default = "error" if not died else "hang" if failure.type == TIMEOUT else "crash"
    rule = next((rule for rule in backend.rules if rule.matches(failure)), Rule(default, source=""))
    outcome = rule.outcome
    message = headline("\n".join(reversed(failure.message.splitlines())) if died else failure.message)
    detail = f"{failure.type}: {message}" if message and outcome not in ("crash", "hang") else failure.type
    return Verdict(outcome, detail, failure, graph_pass=failure.culprit, named=rule.symptom)


class _Judge:
    def __init__(self, case: Case, eager: Run, backend: Backend, spec: Spec) -> None:
        self._case, self._eager, self._backend, self._spec = case, eager, backend, spec
        self._expected = results_of(eager)
        self._values = Values(case, eager, backend.arithmetic(case, spec))

    def verdict(self, seen: Observation) -> Verdict:
        if seen.limit:
            return Verdict("skipped", seen.limit)
        verdict = _sort_failure(seen.failure, self._backend) if seen.failure else self._compare(seen)
        if verdict.is_finding() and seen.captured is not None and self._captured_wrongly(seen.captured):
            return Verdict("unchecked", "torch's own capture of the program already differs from eager")
        if verdict.outcome in SILENT:
            return replace(verdict, graph_pass=self._pass_at_fault(seen.snapshots, verdict.outcome))
        if seen.gap and not verdict.is_finding() and verdict.outcome != "skipped":
            return replace(verdict, outcome="unchecked", detail=seen.gap)
        return verdict

    def _compare(self, seen: Observation) -> Verdict:
        if seen.miscount:
            return Verdict("shape", seen.miscount)
        if seen.outputs is None:
            return Verdict("unchecked", "the worker gave no outputs")
        outputs = self._outputs(seen.outputs)
        if outputs.is_finding():
            return outputs
        if echoes := self._echoes(seen.echoes):
            return echoes
        if not self._eager.gradients:
            return outputs
        if seen.gradients is None or not set(self._eager.gradients) <= set(seen.gradients):
            return replace(outputs, outcome="unchecked", detail="the backend gave no gradients")
        return self._gradients(seen.gradients) or outputs

    def _outputs(self, arrays: list[Array]) -> Verdict:
        if len(arrays) != len(self._case.outputs):
            return Verdict("shape", f"{len(arrays)} outputs, not {len(self._case.outputs)}", actual=_types(arrays))
        for aspect in ("shape", "dtype"):
            for index, array in enumerate(arrays):
                expected = type_of(self._expected[index])
                if not self._differs(aspect, self._name(index), expected, array):
                    continue
                if aspect == "shape" and len(array.shape) == len(expected.shape) and self._shape_may_vary(index):
                    return Verdict("precision", "rounding can change an output's shape", actual=_types(arrays))
                return self._finding(aspect, index, array, f" is {type_text(array)}, not {type_text(expected)}")
        verdict = Verdict("agree", actual=_types(arrays), values_checked=all(each.has_values for each in arrays))
        for index, array in enumerate(arrays):
            if not array.has_values or array.size != self._expected[index].numel():
                continue
            comparison = self._values.compare(index, array)
            if comparison.wrong:
                return self._finding("value", index, array, comparison.wrong)
            verdict = replace(verdict, drifts=verdict.drifts or comparison.drifts)
            if not comparison.close:
                detail = f"{self._name(index)} differs, but rounding or an unspecified choice explains it"
                verdict = replace(verdict, outcome="precision", detail=detail, subject=self._name(index))
        return verdict

    def _echoes(self, echoes: Mapping[str, Array]) -> Verdict | None:
        for name, echo in echoes.items():
            given = self._case.tensors[name]
            if self._eager.values[name]._version:  # the case itself writes into it
                continue
            outcome = next((aspect for aspect in ("shape", "dtype") if self._differs(aspect, name, given, echo)), "")
            wrong = f" is {type_text(echo)}, not {type_text(given)}" if outcome else ""
            if not outcome and echo.has_values and echo.size == given.size:
                wrong = self._values.compare_echo(given, echo)
            if wrong:
                expected = from_torch(self._eager.values[name])
                detail = f"{READ_BACK}, {name}{wrong}"
                return Verdict(outcome or "value", detail, subject=name, expected=[expected], actual=[echo])
        return None

    def _gradients(self, found: Mapping[str, Array | None]) -> Verdict | None:
        rounded = None
        for name, gradient in self._eager.gradients.items():
            array, expected = found[name], type_of(self._expected[name])
            if array is None:
                if gradient is not None and gradient.numel():
                    return self._finding("gradient", name, None, " is missing")
            elif self._differs("shape", name, expected, array) or array.size != expected.size:
                return self._finding("gradient", name, array, f" is {type_text(array)}, not {type_text(expected)}")
            elif array.has_values:
                comparison = self._values.compare(name, array)
                if comparison.wrong:
                    return self._finding("gradient", name, array, comparison.wrong)
                if not comparison.close:
                    detail = f"the gradient of {name} differs, but rounding or a kink explains it"
                    rounded = Verdict("precision", detail, subject=name, values_checked=True, drifts=True)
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

    def _finding(self, outcome: str, key: Key, actual: Array | None, wrong: str) -> Verdict:
        name = self._name(key)
        return Verdict(
            outcome,
            f"{'the gradient of ' if outcome == 'gradient' else ''}{name}{wrong}",
            subject=name,
            expected=[from_torch(self._expected[key])],
            actual=[] if actual is None else [actual],
            values_checked=actual is not None and actual.has_values,
        )

    def _name(self, key: Key) -> str:
        return key if isinstance(key, str) else self._case.outputs[key]

    def _captured_wrongly(self, captured: list[Array]) -> bool:
        expected = list(map(type_of, self._eager.outputs))
        if _types(captured) != expected:
            return True
        values = Values(self._case, self._eager, Arithmetic())
        return any(values.compare(index, array).wrong for index, array in enumerate(captured))

    def _pass_at_fault(self, snapshots: list[Snapshot], outcome: str) -> str:
        """The pass after the last snapshot that is free of this fault."""
        culprit = ""
        for snapshot in reversed(snapshots):
            verdict = self._outputs(snapshot.outputs)
            if verdict.outcome == outcome:
                culprit = snapshot.name
            elif not verdict.is_finding() and (outcome != "value" or verdict.values_checked):
                return culprit
        return ""


def _types(arrays: list[Array]) -> list[Array]:
    return [Array(dtype=each.dtype, shape=each.shape) for each in arrays]
