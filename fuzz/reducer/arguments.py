"""Passes that remove unusual arguments, dtypes and values, so that those which remain are needed for the failure."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from fuzz.case.dtypes import DTYPES
from fuzz.case.model import Case, Step, Tensor
from fuzz.eager.arrays import to_torch
from fuzz.eager.operators import find_operator, is_axis, named_arguments, optional_arguments, with_arguments
from fuzz.eager.run import Run
from fuzz.reducer.edits import with_step, with_tensors, with_values

#: Arguments that select elements. Their dtype is kept: torch allows any for an empty one, but nobody writes that.
_SELECTORS = ("index", "indices", "mask", "condition")


def fewer_arguments(case: Case, eager: Run) -> Iterator[Case]:
    for index, step in enumerate(case.steps):
        optional = list(optional_arguments(step))
        if len(optional) > 1:
            yield with_step(case, index, without_arguments(step, optional))
        for name in reversed(optional):
            yield with_step(case, index, without_arguments(step, [name]))


def no_defaults(case: Case, eager: Run) -> Iterator[Case]:
    """Leaves out arguments that only repeat their default."""
    steps = []
    for step in case.steps:
        optional = {parameter.name for parameter in find_operator(step.op).parameters if not parameter.required}
        steps.append(without_arguments(step, list(optional - set(optional_arguments(step)))))
    yield replace(case, steps=steps)


def without_arguments(step: Step, names: list[str]) -> Step:
    required = {parameter.name for parameter in find_operator(step.op).parameters if parameter.required}
    given = named_arguments(step).items()
    kept = {name: None if name in names else value for name, value in given if name not in names or name in required}
    return with_arguments(step, kept)


def positive_axes(case: Case, eager: Run) -> Iterator[Case]:
    for index, step in enumerate(case.steps):
        ranks = [len(eager.types[name].shape) for name in step.operands[:1] + step.outs[:1] if name in eager.types]
        if not ranks:
            continue
        rank = max(1, ranks[-1] if step.name in ("unsqueeze", "stack") else ranks[0])
        given = named_arguments(step)
        changed = {name: _positive(value, rank) if is_axis(name) else value for name, value in given.items()}
        if changed != given:
            yield with_step(case, index, with_arguments(step, changed))


def _positive(axis: Any, rank: int) -> Any:
    if isinstance(axis, list):
        return [_positive(item, rank) for item in axis]
    return axis % rank if type(axis) is int else axis


def plain_dtypes(case: Case, eager: Run) -> Iterator[Case]:
    selectors = {
        name
        for step in case.steps
        for argument, value in named_arguments(step).items()
        for name in step.operands
        if argument in _SELECTORS and f"%{name}" in (value if isinstance(value, list) else [value])
    }
    data = {name: tensor for name, tensor in case.tensors.items() if name not in selectors}
    for dtype, others in (("float32", set(DTYPES) - {"float32"}), ("int32", {"bool", "int8", "uint8", "int16"})):
        casts = {name: _cast(tensor, dtype) for name, tensor in data.items() if tensor.dtype in others}
        yield from _together_then_singly(case, casts)
    for index, step in enumerate(case.steps):
        given = named_arguments(step)
        if given.get("dtype") not in (None, "torch.float32"):
            yield with_step(case, index, with_arguments(step, given | {"dtype": "torch.float32"}))


def _cast(tensor: Tensor, dtype: str) -> Tensor:
    return with_values(tensor, to_torch(tensor).real.to(getattr(torch, dtype)))


def plain_leaves(case: Case, eager: Run) -> Iterator[Case]:
    """Tries static sizes, finite values, no gradients, rank 1 for rank 0, and inputs for foldable constants."""
    tensors, constant = case.tensors.items(), case.constants
    yield with_tensors(case, {name: replace(tensor, dynamic={}) for name, tensor in tensors})
    yield with_tensors(
        case, {name: _finite(tensor) for name, tensor in tensors if not eager.values[name].isfinite().all()}
    )
    yield from _together_then_singly(
        case, {name: replace(tensor, requires_grad=False) for name, tensor in tensors if tensor.requires_grad}
    )
    yield from _together_then_singly(
        case, {name: replace(tensor, shape=[1]) for name, tensor in tensors if not tensor.shape}
    )
    for step in case.steps:
        first = step.operands[0] if step.operands else ""
        if first in case.tensors and constant.issuperset(step.operands):
            yield with_tensors(case, {first: case.tensors[first].as_input().reshaped(case.tensors[first].shape or [1])})


def _finite(tensor: Tensor) -> Tensor:
    return with_values(tensor, to_torch(tensor).nan_to_num(2, 3, -3))


def _together_then_singly(case: Case, changes: dict[str, Tensor]) -> Iterator[Case]:
    yield with_tensors(case, changes)
    for name, tensor in changes.items():
        yield with_tensors(case, {name: tensor})
