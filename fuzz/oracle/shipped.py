"""Judges a program that someone means to ship, where a value that overflows or a size that tracing fixes is a fault.

It asks in turn: does it convert, is the converter right in full precision, does the model survive its own precision,
and did compression keep to its scheme?
"""

from dataclasses import replace

from fuzz.backends.messages import Observation, Shortfall, Variant
from fuzz.backends.protocol import Arithmetic, Backend, Phase
from fuzz.backends.spec import Spec
from fuzz.case.model import Array, Case
from fuzz.case.outcomes import NOT_JUDGED, PASSES, SILENT, Outcome
from fuzz.eager.run import Run
from fuzz.findings.symptom import headline
from fuzz.oracle.compression import compression_fault
from fuzz.oracle.differences import comparable, errors, signal_and_noise, size_of
from fuzz.oracle.judge import Judge
from fuzz.oracle.model_values import ModelValues, accuracy_of
from fuzz.oracle.verdict import Verdict

_SPOILT = 0.02  # an error below this share of an element harms no result, whatever left the range
_CURED = 4  # a wider range must make the error this many times smaller, for the range to be its cause
_MOSTLY = 0.5  # of an output's elements must have been judged, for a verdict on it


def judge_shipped(
    case: Case, eager: Run, seen: Observation, backend: Backend, spec: Spec, before: Observation | None = None
) -> Verdict:
    """`before` is the backend's answer to the call before, if the case starts from eager's states after that call."""
    return _Questions(case, eager, backend, spec).verdict(seen, before or Observation())


def unless_blind(verdict: Verdict) -> Verdict:
    """A whole model does not pass on an output that was mostly not judged."""
    blind = next((each for each in verdict.accuracy if each.judged < _MOSTLY), None)
    if blind is None or verdict.outcome not in PASSES:
        return verdict
    detail = f"{1 - blind.judged:.0%} of {blind.name}, where eager has NaN, or rounding or chance can move it far"
    return replace(verdict, outcome=Outcome.UNCHECKED, detail=detail)


class _Questions:
    def __init__(self, case: Case, eager: Run, backend: Backend, spec: Spec) -> None:
        self._case, self._eager, self._backend, self._spec = case, eager, backend, spec
        self._arithmetic = backend.arithmetic(case, spec)

    def verdict(self, seen: Observation, before: Observation) -> Verdict:
        if captured := self._capture_fault(seen):
            return captured
        plain = seen.variants.get(Variant.PLAIN, seen) if seen.outputs else seen
        exact = seen.variants.get(Variant.EXACT)
        plain_before, exact_before = (before.variants.get(key, before) for key in (Variant.PLAIN, Variant.EXACT))
        full = Arithmetic(int_bits=self._arithmetic.int_bits)
        wide, exactly = self._ask(exact, full, exact_before) if exact else (None, None)
        vouched = wide is not None and wide.outcome in PASSES and wide.values_checked
        verdict, values = self._ask(plain, self._arithmetic, plain_before, only_gross=vouched)
        if verdict.outcome == Outcome.SKIPPED and verdict.failure:  # a documented limit, but this model is past it
            return replace(verdict, outcome=Outcome.UNSUPPORTED)
        if verdict.failure or verdict.outcome in (Outcome.SHAPE, Outcome.DTYPE) or not seen.outputs:
            return verdict
        if wide and wide.outcome in SILENT and not wide.failure:
            verdict = replace(wide, variant=Variant.EXACT)
        elif overflow := self._overflow(plain, verdict, values):
            verdict = overflow
        elif plain is not seen and not verdict.is_finding():
            lenient = (
                values if vouched else ModelValues(self._case, self._eager, self._arithmetic, True, plain_before.states)
            )
            verdict = compression_fault(self._case, seen, self._stage(Phase.COMPRESS), lenient) or verdict
        if wide and wide.unjudged and verdict.outcome in PASSES:
            verdict = wide
        judged = (exactly if exactly and vouched else values).judged
        accuracy = tuple(
            accuracy_of(name, expected, array, judged.get(place, 1 if verdict.is_finding() else 0))
            for place, (name, expected, array) in enumerate(
                zip(self._case.outputs, self._eager.outputs, seen.outputs, strict=False)
            )
            if array.has_values and array.size == expected.numel()
        )
        verdict = replace(verdict, accuracy=accuracy)
        if verdict.outcome not in PASSES:
            return verdict
        if seen.gap:
            return replace(verdict, outcome=Outcome.UNCHECKED, detail=seen.gap)
        return verdict

    def _ask(
        self, seen: Observation, arithmetic: Arithmetic, before: Observation, only_gross: bool = False
    ) -> tuple[Verdict, ModelValues]:
        values = ModelValues(self._case, self._eager, arithmetic, only_gross, before.states)
        judge = Judge(self._case, self._eager, self._backend, self._spec, values)
        return judge.verdict(replace(seen, captured=None)), values

    def _capture_fault(self, seen: Observation) -> Verdict | None:
        """The converter was handed a program that is wrong already."""
        stage = self._stage(Phase.CAPTURE)
        if seen.failure and seen.failure.stage == stage:
            detail = f"the captured program raises {seen.failure.type}: {headline(seen.failure.message)}"
            return Verdict(Outcome.ERROR, detail, seen.failure, stage=stage, named=stage, shortfall=Shortfall.CAPTURE)
        if seen.captured is None or seen.failure:
            return None
        arrays = [*seen.captured, *(self._eager.types[name] for name in self._case.states)]  # it gives no states
        verdict, _ = self._ask(Observation(arrays), Arithmetic(), Observation())
        return replace(verdict, stage=stage, named=stage, shortfall=Shortfall.CAPTURE) if verdict.is_finding() else None

    def _overflow(self, seen: Observation, verdict: Verdict, values: ModelValues) -> Verdict | None:
        """A wider range cures it, or it is not finite: rounding can also lead a value out, as it does to `log(0)`."""
        wider = seen.variants.get(Variant.WIDE)
        if (verdict.outcome in NOT_JUDGED and not verdict.unjudged) or not (seen.outputs and wider and wider.outputs):
            return None
        for place, (narrow, wide) in enumerate(zip(seen.outputs, wider.outputs, strict=False)):
            comparable_sizes = narrow.has_values and narrow.size == wide.size == self._eager.outputs[place].numel()
            if comparable_sizes and self._is_spoilt(place, narrow, wide, values, bool(seen.overflows)):
                return Judge(self._case, self._eager, self._backend, self._spec).overflow(place, narrow, seen)
        return None

    def _is_spoilt(self, place: int, narrow: Array, wide: Array, values: ModelValues, overflows: bool) -> bool:
        expected, actual = comparable(self._eager.outputs[place], narrow)
        error = errors(expected, actual).masked_fill_(expected.isnan(), 0)
        if overflows and error.isinf().any():
            return True
        wide_error = errors(*comparable(self._eager.outputs[place], wide))
        signal, noise = signal_and_noise(expected, error)
        if noise > _SPOILT * signal and noise > _CURED * signal_and_noise(expected, wide_error)[1]:
            return True
        cured = (error > _SPOILT * size_of(expected)) & (error > _CURED * wide_error)
        return bool(values.beyond_rounding(place, actual, cured).any())

    def _stage(self, phase: Phase) -> str:
        return next((each.name for each in self._backend.stages(self._spec) if each.phase == phase), str(phase))
