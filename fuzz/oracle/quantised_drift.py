"""Tells a wrong scale or zero point from ties, in a quantised output whose elements are each within their bounds.

Both may leave an element one step off. But ties move few elements, or move them both ways. A wrong zero point moves all
one way, and a wrong scale moves each in proportion to itself. This check can only fail an output, never excuse one.
"""

from collections.abc import Mapping
from dataclasses import replace

import torch

from fuzz.case.model import Case
from fuzz.oracle import native_reruns, quantised
from fuzz.oracle.differences import comparable, size_of

_RERUNS = 24
_DIRECTIONS = (1, -1)  # of the first reruns: a kernel may round every exact tie up, as in the mean of four codes
_MARGIN = 2  # times the most that a rerun shows
_CHANCE = 4  # times the largest single move: what unrelated errors can add up to along any one direction
_ROUNDING = 8  # epsilons of the whole output, which are the business of each element's own bound
_MEASURES = ("more elements are off", "the elements are shifted further", "the elements are scaled further")


class QuantisedDrift:
    def __init__(self, case: Case, epsilon: float, state_errors: Mapping[str, torch.Tensor]) -> None:
        self._case, self._epsilon, self._state_errors = case, epsilon, state_errors
        self._reruns: list[list[torch.Tensor] | None] = []

    def describe(self, index: int, expected: torch.Tensor, actual: torch.Tensor) -> str:
        """How the output as a whole is further from eager's than ties explain. Empty if it is not."""
        found = _measures(expected, _differences(expected, actual))
        allowed = torch.full_like(found, _ROUNDING * self._epsilon * size_of(expected).norm().item())
        floor = allowed.clone()
        for number in range(_RERUNS):
            if (found <= allowed).all():
                return ""
            outputs = self._rerun(number)
            if outputs is None or outputs[index].numel() != expected.numel():
                return ""
            moves = _differences(*comparable(expected, outputs[index]))
            chance = torch.tensor([0, _CHANCE, _CHANCE]) * moves.abs().max()
            allowed = allowed.maximum(floor + _MARGIN * _measures(expected, moves) + chance)
        beyond = [words for words, is_beyond in zip(_MEASURES, found > allowed, strict=True) if is_beyond]
        return f"{beyond[-1]} than ties in quantising explain" if beyond else ""

    def _rerun(self, number: int) -> list[torch.Tensor] | None:
        if number == len(self._reruns):
            direction = _DIRECTIONS[number] if number < len(_DIRECTIONS) else 0
            nudge = replace(quantised.AT_TIES, direction=direction)
            self._reruns.append(
                native_reruns.rerun(self._case, self._epsilon, number, 1, self._state_errors, nudge).outputs
            )
        return self._reruns[number]


def _differences(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    return (actual - expected).nan_to_num_(0, 0, 0).flatten().double()


def _measures(expected: torch.Tensor, differences: torch.Tensor) -> torch.Tensor:
    """The length of the differences, and its parts along a shift and along a change of scale."""
    values = expected.nan_to_num(0, 0, 0).flatten().double()
    shift = differences.sum() / len(differences) ** 0.5
    scale = differences.dot(values) / values.norm().clamp(min=torch.finfo(values.dtype).tiny)
    return torch.stack([differences.norm(), shift.abs(), scale.abs()])
