"""Joins the recordings of several calls into one program that reads its sizes as it runs."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from fuzz.backends.interface import Interface
from fuzz.case.model import USER_MODEL, Array, Case, Role, Step
from fuzz.eager.arrays import from_torch, leaf, to_torch
from fuzz.eager.module import SIZE_OP
from fuzz.eager.run import Run, run_once
from fuzz.reducer.edits import with_dynamic_axes, without_unused

#: Reads a size as `len()` and `int()` do: a trace keeps the number, and forgets where it came from.
FIXED_SIZE_OP = "aten.size.int"
_DIVISORS = (2, 3, 4, 8, 16, 32)


def with_dynamic_inputs(case: Case, interface: Interface) -> Case:
    """Gives the inputs the dynamic axes that the user declared to the converter."""
    tensors = dict(case.tensors)
    for (name, tensor), port in zip(case.inputs.items(), interface.inputs, strict=False):
        axes = {str(index): axis.sizes for index, axis in port.axes.items() if index < len(tensor.shape)}
        tensors[name] = replace(tensor, flexible=axes)
    return replace(case, tensors=tensors)


def run_same_ops(cases: Sequence[Case]) -> bool:
    """Whether the model ran the same ops in every call."""
    outlines = [(list(case.tensors), [(step.op, step.out, step.operands) for step in case.steps]) for case in cases]
    return all(outline == outlines[0] for outline in outlines)


def joined(cases: Sequence[Case], interface: Interface, fixed: Collection[int] = ()) -> Case:
    """The `cases` must run the same ops. An argument that differs between them is computed from a tensor's size.

    The steps at the indices in `fixed` read that size with `FIXED_SIZE_OP`. Any other difference becomes an input.
    """
    first, runs = with_dynamic_inputs(cases[0], interface), [run_once(case) for case in cases]
    tensors, steps = dict(first.tensors), list[Step]()
    calls: list[dict[str, Array]] = [{} for _ in cases[1:]]

    def feed(name: str, values: list[torch.Tensor]) -> None:
        later = list(map(from_torch, values[1:]))
        tensors[name] = first.inputs.get(name) or with_dynamic_axes(leaf(values[0], Role.INPUT), later)
        for call, array in zip(calls, later, strict=True):
            call[name] = array

    for name, tensor in first.tensors.items():
        values = [to_torch(case.tensors[name]) for case in cases]
        if tensor.role == Role.INPUT or (tensor.role == Role.CONSTANT and not all(map(values[0].equal, values[1:]))):
            feed(name, values)
    for index, versions in enumerate(zip(*(case.steps for case in cases), strict=True)):
        sources = [*versions[0].operands, *first.inputs, *(name for step in steps[::-1] for name in step.outs)]
        sized = _Sizing(runs, sources, f"size{index}", FIXED_SIZE_OP if index in fixed else SIZE_OP)
        try:
            args = sized.argument([step.args for step in versions])
            kwargs = {key: sized.argument([step.kwargs[key] for step in versions]) for key in versions[0].kwargs}
        except (LookupError, ValueError):
            for name in versions[0].outs:
                feed(name, [run.values[name] for run in runs])
        else:
            steps += [*sized.steps, replace(versions[0], args=args, kwargs=kwargs)]
    return without_unused(Case(tensors, steps, first.outputs, calls=calls, origin=USER_MODEL))


class _Sizing:
    """Finds how a step's numbers follow from sizes, and makes the steps that compute them."""

    def __init__(self, runs: Sequence[Run], sources: Sequence[str], stem: str, op: str) -> None:
        self._runs, self._sources, self._stem, self._op = runs, sources, stem, op
        self.steps: list[Step] = []

    def argument(self, versions: list[Any]) -> Any:
        """Raises `LookupError` if no size explains it."""
        if all(value == versions[0] for value in versions):
            return versions[0]
        if isinstance(versions[0], list):
            return [self.argument(list(items)) for items in zip(*versions, strict=True)]
        if not all(isinstance(value, (int, float)) and value == int(value) for value in versions):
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

    def _axes(self) -> Iterator[tuple[str, int, list[int]]]:
        for name in self._sources:
            shapes = [run.types[name].shape for run in self._runs if name in run.types]
            for axis, sizes in enumerate(zip(*shapes, strict=False)):
                if len(set(sizes)) > 1:
                    yield name, axis, list(sizes)

    def _add(self, op: str, *args: Any) -> str:
        self.steps.append(Step(f"{self._stem}_{len(self.steps)}", op, list(args)))
        return f"%{self.steps[-1].out}"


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
