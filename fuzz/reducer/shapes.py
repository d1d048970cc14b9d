"""Passes that lower sizes and ranks. Axes of equal size change together, since most ops need them to stay equal."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import torch

from fuzz.case.model import USER_MODEL, Case, Step, Tensor
from fuzz.case.strides import unless_row_major
from fuzz.eager.arrays import to_torch
from fuzz.eager.operators import is_axis, named_arguments, with_arguments
from fuzz.eager.run import Run
from fuzz.reducer.edits import with_values

_SIZE_PARAMETERS = frozenset("size shape sizes normalized_shape output_size groups num_groups length end k n m".split())
_SHORT = 7


def no_empty_axes(case: Case, eager: Run) -> Iterator[Case]:
    yield _resized(case, {0: 1})
    yield _resized(case, {0: 2})


def short_axes(case: Case, eager: Run) -> Iterator[Case]:
    """Shortens every long axis at once. Kernel sizes and colour channels are already short, and stay."""
    long = {size for tensor in case.tensors.values() for size in tensor.shape if size > _SHORT}
    for target in (2, _SHORT) if long else ():
        yield _resized(case, dict.fromkeys(long, target))


def smaller_sizes(case: Case, eager: Run) -> Iterator[Case]:
    sizes = sorted({size for tensor in case.tensors.values() for size in tensor.shape if size > 1}, reverse=True)
    for target in (1, 2):
        yield _resized(case, dict.fromkeys(sizes, target))
    for size in sizes:
        targets = {1, 2}
        if size > 6:
            targets.add(3)
        if size > 16:
            targets.add(size // 2)
        for target in sorted(targets - {size}):
            yield _resized(case, {size: target})
        if size > 2:
            yield _resized(case, {size: 2}, from_end=True)
        if case.origin == USER_MODEL:  # one element among a user's thousands may be what overflows
            yield from (_resized(case, {size: (size + 1) // 2}, from_end) for from_end in (False, True))


def _resized(case: Case, sizes: Mapping[int, int], from_end: bool = False) -> Case:
    def cut(tensor: Tensor) -> Tensor:
        shape = [size if tensor.varies(axis) else sizes.get(size, size) for axis, size in enumerate(tensor.shape)]
        if shape == tensor.shape:
            return tensor
        values = to_torch(tensor)
        if not tensor.size:
            return with_values(tensor, torch.ones(shape, dtype=values.dtype))
        values = values[tuple(slice(-size, None) if from_end else slice(size) for size in shape)]
        return with_values(tensor, values.clamp(max=min(sizes.values()) - 1) if tensor.dtype == "int64" else values)

    tensors = {name: cut(tensor) for name, tensor in case.tensors.items()}
    return with_sizes_in_arguments(replace(case, tensors=tensors), sizes)


def with_sizes_in_arguments(case: Case, sizes: Mapping[int, int]) -> Case:
    """Each argument that gives a size, such as `groups`, has the new size in place of an old one."""

    def resize(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(resize, value))
        return sizes.get(value, value) if type(value) is int else value

    return replace(case, steps=[_changed(step, _SIZE_PARAMETERS.__contains__, resize) for step in case.steps])


def lower_ranks(case: Case, eager: Run) -> Iterator[Case]:
    """Removes axes of size 1: first from all leaves of the highest rank, then the leading axis of single leaves."""
    highest = max((len(tensor.shape) for tensor in case.tensors.values()), default=0)
    top = [name for name, tensor in case.tensors.items() if len(tensor.shape) == highest]
    if highest > 2:
        yield _without_axes(case, top, list(range(highest - 1)))
    for axis in dict.fromkeys([0, highest - 1] if highest > 1 else []):
        yield _without_axes(case, top, [axis])
    for name, tensor in case.tensors.items():
        if len(tensor.shape) > 1 and len(case.tensors) > 1 and tensor.shape[0] == 1 and not tensor.varies():
            yield replace(case, tensors=case.tensors | {name: _without_leaf_axes(tensor, [0])})


def _without_axes(case: Case, names: list[str], axes: list[int]) -> Case:
    if any(case.tensors[name].varies() or case.tensors[name].shape[axis] != 1 for name in names for axis in axes):
        return case

    def renumber(value: Any) -> Any:
        if isinstance(value, list):
            return [renumber(axis) for axis in value if axis not in axes] or [0]
        return value - sum(axis < value for axis in axes) if type(value) is int and value > 0 else value

    tensors = case.tensors | {name: _without_leaf_axes(case.tensors[name], axes) for name in names}
    return replace(case, tensors=tensors, steps=[_changed(step, is_axis, renumber) for step in case.steps])


def _without_leaf_axes(tensor: Tensor, axes: list[int]) -> Tensor:
    kept = [axis for axis in range(len(tensor.shape)) if axis not in axes]
    shape, strides = [tensor.shape[axis] for axis in kept], tensor.strides
    return replace(tensor, shape=shape, strides=strides and unless_row_major(shape, [strides[axis] for axis in kept]))


def _changed(step: Step, applies: Callable[[str], bool], change: Callable[[Any], Any]) -> Step:
    given = named_arguments(step)
    changed = {name: change(value) if applies(name) else value for name, value in given.items()}
    return step if changed == given else with_arguments(step, changed)
