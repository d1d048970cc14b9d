"""Finds the elements that differ because a near tie fell the other way, in an argmax, a comparison or a floor.

Either side of such a tie is a right answer, however far apart the results are. The same holds for a value that is
quantised when it is halfway between two codes.
"""

from dataclasses import dataclass, replace
from typing import Any

import torch

from fuzz.case.model import Case
from fuzz.eager.run import leaves
from fuzz.oracle import quantised
from fuzz.oracle.dependence import tensors_in
from fuzz.oracle.differences import comparable, errors, size_of
from fuzz.oracle.native_reruns import Undisturbed, is_small_and_whole, run_under
from fuzz.oracle.pairs import as_pairs, is_inexact
from fuzz.oracle.rounding import Ties
from fuzz.oracle.rounding_table import kernel_name, rounding_of

_RERUNS = 16
_NEAR = 8  # epsilons of an element and of a typical one, which is about what a deep model's rounding adds up to
_FINEST = 2e-5  # as an epsilon: what another order of summing gives in float32
_TINY = 1e-30  # lets zeros tie too
_CODES = 256  # a quantised value is up to this many steps from zero, and its rounding grows with that
_ONE_EDGE = frozenset("bucketize ge gt hardshrink heaviside le lt sign signbit threshold".split())
_EDGES_AT_INTEGERS = frozenset("ceil floor frac round trunc".split())
_EDGES_AT_MULTIPLES = frozenset("floor_divide fmod remainder".split())


@dataclass(frozen=True)
class Reach:
    """How far the operand of a decision may be from a tie."""

    share: float  # of the element's size plus that of a typical one
    #: Of the distance between two edges, as in a floor. A value that rounding moves further has lost its digits.
    of_an_interval: float = 0.05

    @staticmethod
    def of_rounding(epsilon: float) -> "Reach":
        return Reach(_NEAR * max(epsilon, _FINEST))


class NearTies:
    """Reruns the case with only the operands of its decisions moved, so whatever moves depends on a near tie."""

    def __init__(self, case: Case, epsilon: float, reach: Reach) -> None:
        """`epsilon` is that of the backend's precision, which moves what is quantised."""
        self._case, self._reach = case, reach
        self._nudge = replace(quantised.AT_TIES, static=quantised.AT_TIES.static + _CODES * epsilon)
        self._reruns: list[list[torch.Tensor] | None] = []
        self._has_decisions = True

    def explained(self, index: int, expected: torch.Tensor, error: torch.Tensor) -> torch.Tensor:
        """The elements of an output that some near tie moves: a float about as far as the backend did."""
        found, differs = torch.zeros_like(error, dtype=torch.bool), error > 0
        for number in range(_RERUNS):
            outputs = self._rerun(number)
            if not self._has_decisions:
                break
            if outputs is not None and as_pairs(outputs[index]).shape == expected.shape:
                moved = errors(*comparable(expected, outputs[index]))
                found |= (moved > 0) & (moved >= error / 2 if is_inexact(outputs[index]) else differs)
            if found[differs].all():
                break
        return found

    def _rerun(self, number: int) -> list[torch.Tensor] | None:
        if number == len(self._reruns):
            mode, given = _Flips(self._reach, number), {name: x.detach() for name, x in leaves(self._case).items()}
            self._reruns.append(run_under(self._case, given, mode, number, nudge=self._nudge).outputs)
            self._has_decisions = mode.decides or quantised.is_quantised(self._case)
        return self._reruns[number]


class _Flips(Undisturbed):
    decides = False

    def __init__(self, reach: Reach, number: int) -> None:
        super().__init__()
        self._reach, self._sign = reach, (-1) ** number
        self._random = torch.Generator().manual_seed(number // 2)  # two reruns in a row move each value both ways

    def compute(self, kernel: Any, args: Any, kwargs: dict[str, Any]) -> Any:
        operand, name = args[0] if args else None, kernel_name(kernel)
        is_float = isinstance(operand, torch.Tensor) and operand.is_floating_point() and operand.numel()
        interval = _interval(kernel, args, kwargs) if is_float else None
        orders = rounding_of(kernel).ties is not Ties.NONE
        if operand is None or interval is None or (not orders and is_small_and_whole(operand)):
            return kernel(*args, **kwargs)
        self.decides = True
        size = size_of(operand.double())
        shares = torch.empty_like(size).uniform_(-1, 1, generator=self._random) * self._sign
        shift = shares * ((size + size.median() + _TINY) * self._reach.share).clamp(
            max=interval * self._reach.of_an_interval
        )
        if name in ("eq", "ne") and not kernel._schema.is_mutable:
            return ((operand == args[1]) | ((operand - args[1]).abs() < shift)) == (name == "eq")
        other = kernel((operand + shift).to(operand.dtype), *args[1:], **kwargs)
        result = kernel(*args, **kwargs)
        for own, flipped in zip(tensors_in(result), tensors_in(other), strict=True):
            if not is_inexact(own):
                own.copy_(flipped)
            elif not orders:  # the shift itself must not pass into the result
                own.copy_(flipped.where((flipped - own).abs() > 2 * shift.abs() + own.abs() * _FINEST, own))
        return result


def _interval(kernel: Any, args: Any, kwargs: dict[str, Any]) -> float | None:
    """The distance, in the first operand, between two edges of the kernel's result. None if it has no edge."""
    name, dtype = kernel_name(kernel), kwargs.get("dtype")
    if name in _EDGES_AT_MULTIPLES or kwargs.get("rounding_mode"):
        return float(torch.as_tensor(args[1]).abs().min())
    if name in _EDGES_AT_INTEGERS or (name == "_to_copy" and dtype and not dtype.is_floating_point):
        return float(10.0 ** -kwargs.get("decimals", 0))
    if name in _ONE_EDGE or name in ("eq", "ne") or rounding_of(kernel).ties is not Ties.NONE:
        return torch.inf
    return None
