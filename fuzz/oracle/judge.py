"""Gives the verdict on one call of a program, for a generated case and for a user's model alike.

It asks in turn: was the program captured rightly, is the converter right in full precision, is the program right in
its own precision, did a value overflow, did compression keep to its scheme, and does rounding ruin a result? The case's
`Policy` says which answers count as faults.
"""

from dataclasses import replace

import torch

from fuzz.backends.messages import Observation, Shortfall, Variant
from fuzz.backends.protocol import Arithmetic, Phase
from fuzz.backends.registry import ResolvedBackend
from fuzz.case.model import Case
from fuzz.case.outcomes import PASSES, SILENT, Outcome
from fuzz.case.policy import policy_for
from fuzz.eager.run import Run
from fuzz.findings.symptom import headline
from fuzz.oracle.compression import compression_fault
from fuzz.oracle.differences import accuracy_of
from fuzz.oracle.estimator import Estimator
from fuzz.oracle.float64_estimator import Float64Estimator
from fuzz.oracle.harm import Harms
from fuzz.oracle.native_estimator import NativeEstimator
from fuzz.oracle.observation import ObservationCheck
from fuzz.oracle.overflow import harmful_overflow
from fuzz.oracle.quantised import is_quantised
from fuzz.oracle.verdict import Accuracy, Verdict

_NO_SCHEME = "a compressed weight, for which no scheme says what is allowed"


def judge_call(
    case: Case,
    eager: Run,
    seen: Observation,
    backend: ResolvedBackend,
    before: Observation | None = None,
    min_snr: float | None = None,
) -> Verdict:
    """Never `agree` unless the backend gave everything that the case asks for.

    `before` is the backend's answer to the previous call, if the case starts from eager's states after that call.
    `min_snr` is the least signal to noise of a model's outputs, if the user gave one.
    """
    verdict = _Judge(case, eager, backend, min_snr).verdict(seen, before or Observation())
    return replace(verdict, kernels=tuple(seen.kernels)) if seen.kernels else verdict


class _Judge:
    def __init__(self, case: Case, eager: Run, backend: ResolvedBackend, min_snr: float | None) -> None:
        self._case, self._eager, self._backend, self._min_snr = case, eager, backend, min_snr
        self._policy, self._arithmetic = policy_for(case), backend.arithmetic(case)

    def verdict(self, seen: Observation, before: Observation) -> Verdict:
        if self._policy.blames_capture:
            if fault := self._capture_fault(seen):
                return fault
            seen = replace(seen, captured=None)
        is_compressed = bool(seen.outputs) and Variant.PLAIN in seen.variants
        plain = replace(seen.variants[Variant.PLAIN], captured=seen.captured) if is_compressed else seen
        plain_before = before.variants.get(Variant.PLAIN, before)

        exact_verdict, exact_estimator = self._in_full_precision(seen, before)
        is_converter_right = bool(exact_verdict and exact_verdict.outcome in PASSES and exact_verdict.values_checked)
        estimator = self._estimator(self._arithmetic, plain_before, only_gross=is_converter_right)
        verdict = self._check(plain, estimator)
        if verdict.outcome == Outcome.SKIPPED and verdict.failure and self._policy.blames_limits:
            return replace(verdict, outcome=Outcome.UNSUPPORTED)
        if verdict.failure or verdict.outcome in (Outcome.SHAPE, Outcome.DTYPE) or not seen.outputs:
            return verdict

        if exact_verdict and exact_verdict.outcome in SILENT and not exact_verdict.failure:
            verdict = replace(exact_verdict, variant=Variant.EXACT)
        elif overflow := self._overflow(plain, verdict, estimator):
            verdict = overflow
        elif is_compressed and not verdict.is_finding():
            verdict = self._with_compression(verdict, seen, plain_before, estimator)
        if exact_verdict and exact_verdict.unjudged and verdict.outcome in PASSES:
            verdict = exact_verdict

        if self._policy.needs_values:
            deciding = exact_estimator if is_converter_right else estimator
            verdict = replace(verdict, accuracy=self._accuracy(seen, verdict, deciding))
        if (gap := self._gap(seen)) and verdict.ran_without_fault:
            return replace(verdict, outcome=Outcome.UNCHECKED, detail=gap, unjudged=False)
        if self._policy.blames_rounding and isinstance(estimator, NativeEstimator):
            return self._with_harm(verdict, seen, plain, estimator)
        return verdict

    def _estimator(self, arithmetic: Arithmetic, before: Observation, only_gross: bool = False) -> Estimator:
        """Reruns in float64 give the tighter bounds, and are used wherever they are affordable.

        Quantised ops take no float64.
        """
        if self._policy.may_be_large or is_quantised(self._case):
            return NativeEstimator(self._case, self._eager, arithmetic, only_gross, before.states)
        return Float64Estimator(self._case, self._eager, arithmetic)

    def _check(self, seen: Observation, estimator: Estimator) -> Verdict:
        return ObservationCheck(self._case, self._eager, self._backend, estimator).verdict(seen)

    def _capture_fault(self, seen: Observation) -> Verdict | None:
        """The verdict if torch's trace or export was wrong before the converter got it."""
        stage = self._stage(Phase.CAPTURE)
        if seen.failure and seen.failure.stage == stage:
            detail = f"the captured program raises {seen.failure.type}: {headline(seen.failure.message)}"
            return Verdict(Outcome.ERROR, detail, seen.failure, stage=stage, named=stage, shortfall=Shortfall.CAPTURE)
        if seen.captured is None or seen.failure:
            return None
        arrays = [*seen.captured, *(self._eager.types[name] for name in self._case.states)]  # it gives no states
        verdict = self._check(Observation(arrays), self._estimator(Arithmetic(), Observation()))
        return replace(verdict, stage=stage, named=stage, shortfall=Shortfall.CAPTURE) if verdict.is_finding() else None

    def _in_full_precision(self, seen: Observation, before: Observation) -> tuple[Verdict | None, Estimator | None]:
        """The verdict on the same conversion in float32, if the backend made one."""
        if Variant.EXACT not in seen.variants:
            return None, None
        arithmetic = Arithmetic(int_bits=self._arithmetic.int_bits)
        estimator = self._estimator(arithmetic, before.variants.get(Variant.EXACT, before))
        exact = seen.variants[Variant.EXACT]
        widened = [index for index, output in enumerate(self._eager.outputs) if output.dtype == torch.float16]
        exact = replace(exact, captured=None, chosen_dtypes=[*exact.chosen_dtypes, *widened])
        return self._check(exact, estimator), estimator

    def _overflow(self, seen: Observation, verdict: Verdict, estimator: Estimator) -> Verdict | None:
        if self._policy.blames_any_overflow and isinstance(estimator, NativeEstimator):
            return harmful_overflow(self._case, self._eager, seen, verdict, estimator)
        return None

    def _with_compression(
        self, verdict: Verdict, seen: Observation, before: Observation, estimator: Estimator
    ) -> Verdict:
        """Compression changes every weight a little, so only a gross difference from the decoded weights counts."""
        if not (isinstance(estimator, NativeEstimator) and estimator.only_gross):
            estimator = NativeEstimator(self._case, self._eager, self._arithmetic, True, before.states)
        fault = compression_fault(self._case, seen, self._stage(Phase.COMPRESS), estimator)
        return replace(fault, expected=verdict.expected) if fault else verdict

    def _with_harm(
        self, verdict: Verdict, seen: Observation, plain: Observation, estimator: NativeEstimator
    ) -> Verdict:
        """`plain` is `seen` before any compression, whose own loss counts only if the user gave a bound."""
        harms, is_compressed = Harms(self._case, self._eager, estimator, self._min_snr), Variant.PLAIN in seen.variants
        found = harms.whole_number(plain, verdict)
        if found is None and verdict.ran_without_fault:
            found = harms.noise(plain, self._accuracy(plain, verdict, estimator) if is_compressed else verdict.accuracy)
        if found is None and verdict.ran_without_fault and is_compressed and self._min_snr is not None:
            found = harms.compression(seen, verdict.accuracy, self._stage(Phase.COMPRESS))
        return replace(found, accuracy=verdict.accuracy) if found else verdict

    def _gap(self, seen: Observation) -> str:
        """What the worker could not check, if anything."""
        lacks_scheme = any(weight.allowed is None for weight in seen.weights)
        return seen.gap or (_NO_SCHEME if lacks_scheme and not self._policy.allows_own_compression else "")

    def _accuracy(self, seen: Observation, verdict: Verdict, estimator: Estimator | None) -> tuple[Accuracy, ...]:
        judged = estimator.judged if isinstance(estimator, NativeEstimator) else {}
        outputs = zip(self._case.outputs, self._eager.outputs, seen.outputs or (), strict=False)
        return tuple(
            accuracy_of(name, expected, array, judged.get(index, 1 if verdict.is_finding() else 0))
            for index, (name, expected, array) in enumerate(outputs)
            if array.has_values and array.size == expected.numel()
        )

    def _stage(self, phase: Phase) -> str:
        return next((stage.name for stage in self._backend.stages() if stage.phase == phase), str(phase))
