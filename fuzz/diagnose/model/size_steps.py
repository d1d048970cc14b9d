"""Finds how a step's numbers follow from the sizes of tensors, and makes the steps that compute them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from fuzz.case.model import Step
from fuzz.eager.arrays import to_torch
from fuzz.eager.models import FlatModule
from fuzz.eager.operators import find_operator, is_axis
from fuzz.eager.recording import Recording
from fuzz.eager.run import Run
from fuzz.eager.size_reads import Computed, Read, numbers_by_site, origin_of

#: One number, as it is in each call.
Versions = Sequence[Any]

_DIVISORS = (2, 3, 4, 8, 16, 32)


def numbers_given(module: FlatModule, recordings: Sequence[Recording]) -> dict[str, list[Versions]]:
    """For each recorded result, the numbers that the model gave to its call. Empty if they cannot be followed."""
    try:
        calls = [numbers_by_site(module, list(map(to_torch, one.case.inputs.values()))) for one in recordings]
    except Exception:  # the model may insist on plain ints, or compile a part of itself
        return {}
    return {
        name: list(zip(*(numbers.get(site.call, ()) for numbers in calls), strict=False))
        for name, site in recordings[0].sites.items()
    }


class SizeSteps:
    """For one step. A number is computed as the model computed it, if that was seen, or else by a formula that fits."""

    def __init__(
        self, runs: Sequence[Run], sources: Sequence[str], stem: str, op: str, given: Sequence[Versions] = ()
    ) -> None:
        """`sources` are the tensors whose sizes may be read, with `op`. `given` are the numbers in the model's call."""
        self._runs, self._sources, self._stem, self._op = runs, sources, stem, op
        self._given = list(given)
        self._steps: list[Step] = []

    def computing(self, versions: Sequence[Step]) -> list[Step]:
        """The step, after those that compute its numbers. Raises `LookupError` or `ValueError` if that cannot be."""
        step = versions[0]
        names = [parameter.name for parameter in find_operator(step.op).parameters]
        by_position = zip(names, zip(*(version.args for version in versions), strict=True), strict=False)
        args = [self._argument(name, values) for name, values in by_position]
        kwargs = {name: self._argument(name, [version.kwargs[name] for version in versions]) for name in step.kwargs}
        return [*self._steps, replace(step, args=args, kwargs=kwargs)]

    def _argument(self, name: str, versions: Versions) -> Any:
        if isinstance(versions[0], list):
            return [self._argument(name, items) for items in zip(*versions, strict=True)]
        if type(versions[0]) in (int, float) and not is_axis(name):
            index = next((index for index, given in enumerate(self._given) if list(given) == list(versions)), None)
            if index is not None and (value := self._as_computed(self._given.pop(index))):
                return value
        return versions[0] if _is_constant(versions) else self._by_formula(list(versions))

    def _as_computed(self, versions: Versions) -> str | None:
        """The name of the number, computed as in the model. None if it does not follow from a dynamic size."""
        origins: list[Any] = list(map(origin_of, versions))
        if all(isinstance(origin, Read) for origin in origins) and not _is_constant(versions):
            shapes = [list(origin.shape) for origin in origins]
            name = next((name for name in self._sources if self._shapes(name) == shapes), None)
            return name and self._add(self._op, f"%{name}", origins[0].axis)
        if not all(isinstance(origin, Computed) and origin.op == origins[0].op for origin in origins):
            return None
        operands = list(zip(*(origin.operands for origin in origins), strict=True))
        names = list(map(self._as_computed, operands))
        if not any(names):
            return None
        return self._add(
            origins[0].op, *(name or self._plain(values) for name, values in zip(names, operands, strict=True))
        )

    def _plain(self, versions: Versions) -> Any:
        numbers = [int(value) if isinstance(value, int) else float(value) for value in versions]
        return numbers[0] if _is_constant(numbers) else self._by_formula(numbers)

    def _by_formula(self, versions: list[Any]) -> str:
        if not all(isinstance(value, (int, float)) and float(value).is_integer() for value in versions):
            raise LookupError
        axes = list(self._axes())
        for name, axis, sizes in axes:
            if sizes == versions:
                return self._add(self._op, f"%{name}", axis)
        for name, axis, sizes in axes:
            for operations in _formulas(sizes, list(map(int, versions))):
                value = self._add(self._op, f"%{name}", axis)
                for operation, number in operations:
                    value = self._add(f"operator.{operation}", value, number)
                return value
        raise LookupError

    def _shapes(self, name: str) -> list[list[int]]:
        return [list(run.types[name].shape) for run in self._runs if name in run.types]

    def _axes(self) -> Iterator[tuple[str, int, list[int]]]:
        for name in self._sources:
            for axis, sizes in enumerate(zip(*self._shapes(name), strict=False)):
                if not _is_constant(sizes):
                    yield name, axis, list(sizes)

    def _add(self, op: str, *args: Any) -> str:
        """The name of this step's result. A step that is there already is used again."""
        step = next((step for step in self._steps if (step.op, step.args) == (op, list(args))), None)
        if step is None:
            step = Step(f"{self._stem}_{len(self._steps)}", op, list(args))
            self._steps.append(step)
        return f"%{step.out}"


def _is_constant(versions: Versions) -> bool:
    return all(value == versions[0] for value in versions)


def _formulas(sizes: list[int], wanted: list[int]) -> Iterator[list[tuple[str, int]]]:
    """The sequences of operations that turn each of `sizes` into its `wanted` number."""
    other = next(index for index, size in enumerate(sizes) if size != sizes[0])
    factor = (wanted[other] - wanted[0]) // (sizes[other] - sizes[0])
    shift = wanted[0] - factor * sizes[0]
    if [factor * size + shift for size in sizes] == wanted:
        operations = []
        if factor != 1:
            operations.append(("mul", factor))
        if shift != 0:
            operations.append(("add", shift))
        yield operations
    for divisor in _DIVISORS:
        if [size // divisor for size in sizes] == wanted:
            yield [("floordiv", divisor)]
