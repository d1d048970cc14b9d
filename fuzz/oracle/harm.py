"""Decides whether differences that rounding explains still ruin a user's model. `precision` is then a finding."""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace

import torch

from fuzz.backends.messages import Observation
from fuzz.case.dtypes import kind
from fuzz.case.model import Array, Case
from fuzz.case.outcomes import Outcome
from fuzz.case.policy import DEFAULT_MIN_SNR
from fuzz.eager.arrays import from_torch
from fuzz.eager.run import Run
from fuzz.oracle import native_reruns
from fuzz.oracle.differences import comparable, describe, errors, signal_to_noise, worst_among
from fuzz.oracle.masks import masked_elements
from fuzz.oracle.native_estimator import NativeEstimator
from fuzz.oracle.pairs import as_pairs, is_inexact
from fuzz.oracle.precision import PRECISIONS, coarsest, short_name
from fuzz.oracle.ties import NearTies, Reach
from fuzz.oracle.verdict import Accuracy, Harm, Verdict
from fuzz.oracle.whole_numbers import changed_whole_number

#: In decibels. An output that eager's own rounding leaves this noisy is zero but for that rounding, as a residual is.
_NO_SIGNAL = 6
_OWN_RERUNS = 4  # an output of one element may stay put in a rerun by chance


class Harms:
    """Each method returns the finding, or None."""

    def __init__(self, case: Case, eager: Run, estimator: NativeEstimator, min_snr: float | None) -> None:
        self._case, self._eager, self._estimator = case, eager, estimator
        self._min_snr = DEFAULT_MIN_SNR if min_snr is None else min_snr
        self._precision = coarsest([estimator.arithmetic.precision])
        self._is_full_precision = self._precision.bits >= PRECISIONS["float32"].bits

    def whole_number(self, seen: Observation, verdict: Verdict) -> Verdict | None:
        """A changed index is no small error, so this is also looked for behind the outcome `value`."""
        name, arrays = self._estimator.arithmetic.precision, seen.outputs or []
        is_wrong_value = verdict.outcome == Outcome.VALUE and not (
            verdict.read_back or verdict.variant or verdict.graph_pass
        )
        if not (verdict.ran_without_fault or is_wrong_value) or self._is_full_precision:
            return None
        inputs = zip(self._case.inputs.items(), seen.input_dtypes, strict=False)
        as_floats = [key for (key, tensor), dtype in inputs if kind(tensor.dtype) == "int" and dtype == name]
        changed = changed_whole_number(self._case, self._eager, arrays, self._precision, as_floats)
        if changed is None:
            return None
        found = self._finding(Harm.WHOLE_NUMBER, changed.output, arrays[changed.output], changed.spoilt)
        example = f"{changed.example} in {short_name(name)}"
        return replace(found, detail=f"{example}, so {found.effect}", changed=(changed.value, example))

    def noise(self, seen: Observation, accuracy: Sequence[Accuracy]) -> Verdict | None:
        """The noisiest output that is below the bound. A healthy model costs nothing here."""
        for figures in sorted(accuracy, key=lambda figures: figures.snr):
            index = self._case.outputs.index(figures.name)
            output, array = self._eager.outputs[index], (seen.outputs or [])[index]
            if figures.snr >= self._min_snr:
                continue
            expected, actual = comparable(output, array)
            error = errors(expected, actual)
            if not is_inexact(output):
                if found := self._wrong_decisions(index, array, expected, error):
                    return found
            elif (counted := self._noisy_elements(index, expected, error)) is not None:
                found = self._finding(Harm.NOISE, index, array, counted)
                figure = "no signal left" if figures.snr == -math.inf else f"a signal to noise of {figures.snr:.1f} dB"
                detail = f"{figures.name} has {figure}, where {self._min_snr:g} dB is needed: {found.effect}"
                return replace(found, detail=detail, min_snr=self._min_snr)
        return None

    def compression(self, seen: Observation, accuracy: Sequence[Accuracy], stage: str) -> Verdict | None:
        """For a model whose outputs are above the bound until it is compressed."""
        found = self.noise(seen, accuracy)
        if found is None:
            return None
        measured = (weight for weight in seen.weights if weight.snr is not None)
        weight = min(measured, key=lambda weight: weight.snr or 0, default=None)
        detail = found.detail + (f"; {weight.name} loses most, at {weight.snr:.1f} dB" if weight else "")
        return replace(
            found, detail=detail, harm=Harm.COMPRESSION, graph_pass=seen.compressed_by, stage=stage, weight=weight
        )

    def _wrong_decisions(self, index: int, array: Array, expected: torch.Tensor, error: torch.Tensor) -> Verdict | None:
        """Integers or bools that only more noise than the bound allows can change, in the floats that decide them.

        A strict bound is for floats, and must not make a finding of every near tie.
        """
        bound = min(self._min_snr, DEFAULT_MIN_SNR)
        if self._is_full_precision or signal_to_noise(expected, error) >= bound:
            return None
        ties = NearTies(self._case, self._precision.epsilon, Reach(10 ** (-bound / 20), of_an_interval=0.5))
        left_out = self._estimator.random_elements(index) | ties.explained(index, expected, error)
        if signal_to_noise(expected, error, left_out) >= bound:
            return None
        wrong = (error > 0) & ~left_out
        found = self._finding(Harm.NOISE, index, array, wrong)
        count = f"{wrong.count_nonzero()} of the {wrong.numel()} elements of {found.subject}"
        return replace(found, detail=f"rounding changes {count}, and not at a near tie: {found.effect}", min_snr=bound)

    def _noisy_elements(self, index: int, expected: torch.Tensor, error: torch.Tensor) -> torch.Tensor | None:
        """The elements that have one right answer, if those alone are still below the bound.

        A random element has none. Nor has one that depends on a tie, which eager itself could break either way.
        """
        left_out = self._estimator.random_elements(index) | self._ties.explained(index, expected, error)
        counted = expected.isfinite() & ~masked_elements(expected) & ~left_out
        if signal_to_noise(expected, error, left_out) >= self._min_snr or not expected[counted].any():
            return None
        for outputs in self._own_reruns:
            if outputs and as_pairs(outputs[index]).shape == expected.shape:
                own_error = errors(*comparable(expected, outputs[index]))
                if signal_to_noise(expected, own_error, left_out) < _NO_SIGNAL:
                    return None
        return counted

    @functools.cached_property
    def _ties(self) -> NearTies:
        return NearTies(self._case, self._precision.epsilon, Reach.of_rounding(PRECISIONS["float32"].epsilon))

    @functools.cached_property
    def _own_reruns(self) -> list[list[torch.Tensor] | None]:
        """With the rounding of float32 alone."""
        epsilon = PRECISIONS["float32"].epsilon
        return [
            native_reruns.rerun(self._case, epsilon, number, state_epsilon=0).outputs for number in range(_OWN_RERUNS)
        ]

    def _finding(self, harm: Harm, index: int, array: Array, among: torch.Tensor) -> Verdict:
        name, output = self._case.outputs[index], self._eager.outputs[index]
        expected, actual = comparable(output, array)
        return Verdict(
            Outcome.PRECISION,
            subject=name,
            expected=[from_torch(output)],
            actual=[array],
            values_checked=True,
            drifts=True,
            effect=name + describe(as_pairs(output), actual, worst_among(errors(expected, actual), among)),
            harm=harm,
        )
