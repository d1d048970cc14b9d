"""Finds a whole number, such as a class id or a position, that the backend's precision changes. fp16 has no 2049.

A float counts as a whole number by where it comes from, not by its value: a large, clamped or rounded float is none.
Eager runs with only those numbers rounded. If the backend then has the same wrong results, it has rounded them too.
"""

import contextlib
import enum
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Array, Case, Step
from fuzz.eager.aliasing import memory_of
from fuzz.eager.dependencies import dependencies_of
from fuzz.eager.run import Run, leaves, run_once, run_step
from fuzz.eager.uninitialised import call_zeroed
from fuzz.oracle.differences import comparable, errors, size_of
from fuzz.oracle.precision import Precision
from fuzz.oracle.ties import NearTies, Reach

_COUNTS = (torch.int64, torch.int32, torch.bool)  # narrower integers are pixels, samples or quantised codes
_DIVISIONS = ("div", "floor_divide", "fmod", "remainder")  # converters compute these in floats, even for integers
_CASTS = ("_to_copy", "to", "type_as")
_FEW_COLUMNS = 16  # a table of records, such as boxes with their ids; among more, some float is whole by chance
_BEYOND_ROUNDING = 8  # epsilons by which a wrong index must move a float, for the backend's value to show which it took
_SOME = 0.25  # of the elements that a wrong index moves most, the share that the backend must have moved likewise


class _Guess(enum.Enum):
    """Which numbers the backend may have rounded. All but the first count only where an integer or a bool changes."""

    KNOWN = enum.auto()  # floats that were computed from integers, or given as a table of ids
    GIVEN = enum.auto()  # also any input of whole floats, and integers that the converted model takes as floats
    DIVIDED = enum.auto()  # integers that are divided, or returned


@dataclass(frozen=True)
class ChangedNumber:
    output: int
    spoilt: torch.Tensor  # the output's elements that it has made wrong
    value: str  # the name of the first tensor that holds it
    example: str  # as in "2131 becomes 2132"


def changed_whole_number(
    case: Case, eager: Run, arrays: Sequence[Array], precision: Precision, taken_as_floats: Collection[str]
) -> ChangedNumber | None:
    """`taken_as_floats` names the integer inputs that the converted model takes in its low precision."""
    pairs = {
        index: comparable(expected, array)
        for index, (expected, array) in enumerate(zip(eager.outputs, arrays, strict=True))
        if array.has_values and array.size == expected.numel() and not expected.is_complex()
    }
    if not (
        taken_as_floats or any(map(_has_other_whole_number, pairs.values())) or _may_misindex(case, eager, precision)
    ):
        return None
    exact, ties = None, NearTies(case, precision.epsilon, Reach.of_rounding(precision.epsilon))
    for guess in _Guess:
        rounded = _RoundedRun(case, precision, guess, taken_as_floats)
        if not (rounded.lost and rounded.finished):
            continue
        exact = exact or run_once(case, caller=call_zeroed)
        misindexes = rounded.changes_an_integer(exact)
        for index, (expected, actual) in pairs.items():
            other = rounded.values[case.outputs[index]]
            if other.shape != expected.shape or (guess is not _Guess.KNOWN and not misindexes):
                continue
            spoilt = _spoilt_alike(expected, actual, comparable(expected, other)[1], misindexes, precision)
            if spoilt.any() and guess is _Guess.DIVIDED:  # a near tie between two neighbours looks just the same
                spoilt &= ~ties.explained(index, expected, errors(expected, actual))
            if spoilt.any():
                return ChangedNumber(index, spoilt, *rounded.first_loss(exact, case.outputs[index]))
    return None


def _has_other_whole_number(pair: tuple[torch.Tensor, torch.Tensor]) -> bool:
    expected, actual = pair
    differs = (actual - expected).abs_() >= 1
    return bool(differs.any()) and bool((expected[differs].frac() == 0).any())


def _may_misindex(case: Case, eager: Run, precision: Precision) -> bool:
    """Whether a number is lost before some step that gives integers. Most models have none, or only at the start."""

    def kinds(names: Sequence[str]) -> set[str]:
        return {kind(eager.types[name].dtype) for name in names if name in eager.types and name not in quantised}

    quantised = {name for name, array in eager.types.items() if array.dtype.startswith("q")}
    lengths = [
        index + 1
        for index, step in enumerate(case.steps)
        if kinds(step.outs) & {"int", "bool"} and ("float" in kinds(step.operands) or _divides(step))
    ]
    start = replace(case, steps=case.steps[: max(lengths, default=0)], outputs=[])
    guesses = [_Guess.GIVEN, *([_Guess.DIVIDED] if any(map(_divides, start.steps)) else [])]
    return bool(lengths) and any(_RoundedRun(start, precision, guess, ()).lost for guess in guesses)


def _spoilt_alike(
    expected: torch.Tensor, actual: torch.Tensor, rounded: torch.Tensor, misindexes: bool, precision: Precision
) -> torch.Tensor:
    """The elements in which the backend has what the rounded numbers give, and not what eager gives."""
    moved = errors(expected, rounded).nan_to_num_(0, 0, 0)
    whole = (moved >= 1) & (expected.frac() == 0) & (actual == rounded)
    if whole.any() or not misindexes or not moved.any():
        return whole
    size = size_of(expected)
    most = (moved >= moved.max() / 4) & (moved > (size + size.median()) * _BEYOND_ROUNDING * precision.epsilon)
    alike = most & (errors(rounded, actual) < moved / 4)
    return alike & (alike.count_nonzero() >= _SOME * most.count_nonzero())


class _RoundedRun:
    """Runs a case on eager, with its whole numbers rounded to the precision and all other values left as they are."""

    def __init__(self, case: Case, precision: Precision, guess: _Guess, taken_as_floats: Collection[str]) -> None:
        self._case, self._precision, self._guess = case, precision, guess
        self._whole: set[str] = set()  # the floats that are whole for any data
        self._counted: set[str] = set()  # those of them that count or name something, unlike a limit or a fill value
        self._measured: set[str] = set()  # integers that were cast from floats, such as samples of sound
        self.lost: dict[str, str] = {}  # by the name of the tensor: an example of a number that was changed in it
        self.values: dict[str, Any] = {name: leaf.detach() for name, leaf in leaves(case).items()}
        self._stored = set(map(memory_of, self.values.values()))
        self.finished = False
        for name, leaf in self.values.items():
            if self._is_counted_leaf(name, leaf) or (guess is _Guess.GIVEN and name in taken_as_floats):
                self.values[name] = self._rounded(name, leaf)
            elif guess is not _Guess.DIVIDED and name in case.inputs and _has_few_columns(leaf):
                self.values[name] = self._rounded(name, leaf, (leaf.frac() == 0).reshape(-1, leaf.shape[-1]).all(0))
        with contextlib.suppress(IndexError, RuntimeError, ValueError), torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(0)
            for step in case.steps:  # a rounded index may be out of range, which the backend then reports itself
                self._run(step)
            self.finished = True
        for name in case.outputs if self.finished and guess is _Guess.DIVIDED else ():
            if self.values[name].dtype in _COUNTS and name not in self._measured:
                self.values[name] = self._rounded(name, self.values[name])

    def changes_an_integer(self, exact: Run) -> bool:
        integers = (name for name in exact.types if exact.values[name].dtype in _COUNTS)
        return any(not self.values[name].equal(exact.values[name]) for name in integers)

    def first_loss(self, exact: Run, output: str) -> tuple[str, str]:
        steps = [self._case.steps[index] for index in dependencies_of(self._case, exact, [output])]
        needed = {name for step in steps for name in (*step.operands, *step.outs)}
        return next((loss for loss in self.lost.items() if loss[0] in needed), next(iter(self.lost.items())))

    def _is_counted_leaf(self, name: str, leaf: torch.Tensor) -> bool:
        if self._guess is _Guess.DIVIDED or not _is_whole(leaf):
            return False
        is_input = name in self._case.inputs
        if is_input and self._guess is _Guess.KNOWN and not self._lost_in(leaf).any():
            return False  # made-up inputs and pixels are often whole, and what is computed from them is no id
        self._whole.add(name)
        if _has_several_numbers(leaf) or (self._guess is _Guess.GIVEN and is_input) or name in self._case.states:
            self._counted.add(name)
        return name in self._counted

    def _run(self, step: Step) -> None:
        operands = {name: self.values[name] for name in _read_by(step) if isinstance(self.values[name], torch.Tensor)}
        integers = {name: operand for name, operand in operands.items() if operand.dtype in _COUNTS}
        if self._guess is _Guess.DIVIDED:
            if (step.name in _CASTS and len(integers) < len(operands)) or not self._measured.isdisjoint(integers):
                self._measured.update(step.outs)
            divided = integers if _divides(step) and not step.writes and self._measured.isdisjoint(integers) else {}
            self.values.update((name, self._rounded(step.outs[0], operand)) for name, operand in divided.items())
            run_step(step, self.values, call_zeroed)
            self.values.update(divided)
            return
        run_step(step, self.values, call_zeroed)
        for name in step.outs:
            result = self.values[name]
            if not (isinstance(result, torch.Tensor) and result.is_floating_point()):
                continue
            if operands.keys() - integers.keys() <= self._whole and _is_whole(result):
                self._whole.add(name)
                if integers or not self._counted.isdisjoint(operands) or _has_several_numbers(result):
                    self._counted.add(name)
                    self._round_in_place(step, name, torch.tensor(True))
            elif lost := [operand[mask] for operand in integers.values() if (mask := self._lost_in(operand)).any()]:
                # Integers that are stored beside other floats, as `cat([scores, ids])` does.
                self._round_in_place(step, name, torch.isin(result, torch.cat(lost).to(result.dtype)))

    def _round_in_place(self, step: Step, name: str, chosen: torch.Tensor) -> None:
        result = self.values[name]
        is_own = step.writes or (memory_of(result) not in self._stored and 0 not in result.stride())
        if is_own and (self._lost_in(result) & chosen).any():
            result.copy_(self._rounded(name, result, chosen))

    def _rounded(self, name: str, tensor: torch.Tensor, chosen: torch.Tensor | bool = True) -> torch.Tensor:
        lost = self._lost_in(tensor) & chosen
        if not lost.any():
            return tensor
        rounded = self._precision.round(tensor.double())
        self.lost.setdefault(name, f"{tensor[lost][0].item():.0f} becomes {rounded[lost][0].item():.0f}")
        return rounded.to(tensor.dtype).where(lost, tensor)

    def _lost_in(self, tensor: torch.Tensor) -> torch.Tensor:
        """A large negative number is a mask, and one past the range is an overflow."""
        large = (tensor > 2 ** (self._precision.bits + 1)) & (tensor <= self._precision.largest)
        return large & (self._precision.round(tensor.double()) != tensor) if large.any() else large


def _read_by(step: Step) -> Iterator[str]:
    """The operands whose values the step uses, and not only their shape or dtype."""
    if step.name.endswith("_like") or step.name.startswith("new_"):
        return iter(())
    return iter(step.operands[:1] if step.name.endswith("_as") or step.name == "to" else step.operands)


def _divides(step: Step) -> bool:
    return step.name.removesuffix("_") in _DIVISIONS


def _is_whole(tensor: torch.Tensor) -> bool:
    """The first element settles it for nearly every weight, which is then not read."""
    if not tensor.is_floating_point() or not tensor.numel() or tensor[(0,) * tensor.dim()].frac() != 0:
        return False
    return tensor.equal(tensor.round())


def _has_few_columns(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() and tensor.dim() > 0 and tensor.numel() > 0 and tensor.shape[-1] <= _FEW_COLUMNS


def _has_several_numbers(tensor: torch.Tensor) -> bool:
    positive = tensor[tensor > 0]
    return bool(positive.numel()) and bool(positive.min() < positive.max())
