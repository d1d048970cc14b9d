"""The input shapes at which a remedy must work. A reduced case often has a dynamic range but only one call."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace

from fuzz.case.model import Array, Case, CaseError, Sizes
from fuzz.eager.run import Run, run_case

Shapes = dict[str, list[int]]  # of every input, by name
Axis = tuple[str, int]  # an input's name, and the index of one of its axes

_FEW_SIZES = 16  # a range with no more than this is tried at every size
_UNBOUNDED = 257  # the upper end for a range that has none: odd, and above the usual block sizes
_MOST_GROUPS = 4  # with at most this many independent sizes, every combination of their ends is tried
#: Sizes stop growing once a call holds this many elements. Judging a backend's run costs far more than eager.
EAGER_ELEMENTS, _BACKEND_ELEMENTS = 2**22, 2**15


def at_every_size(case: Case) -> Case:
    """The case with extra calls at the sizes in its dynamic ranges that eager accepts."""
    added = [shapes for shapes in other_shapes(case, _BACKEND_ELEMENTS) if _run_at(case, shapes)]
    calls = [call for shapes in added if (call := _call(case, shapes)) not in case.calls]
    return replace(case, calls=[*case.calls, *calls]) if calls else case


def other_shapes(case: Case, most_elements: int) -> list[Shapes]:
    """Both ends of each range, sizes between, and every listed size. Eager may reject some of them."""
    allowed = {
        (name, int(axis)): sizes for name, tensor in case.inputs.items() for axis, sizes in tensor.flexible.items()
    }
    if not allowed:
        return []
    limit = _size_limit(case, allowed, most_elements)
    sizes = {axis: _sizes_to_try(allowed[axis], _example(case, axis), limit) for axis in allowed}
    found = [_shapes(case, {})]
    for choice in _choices(case, sizes):
        if (shapes := _shapes(case, choice)) not in found:
            found.append(shapes)
    return found[1:]


def _choices(case: Case, sizes: dict[Axis, list[int]]) -> Iterator[dict[Axis, int]]:
    """Axes with equal sizes and ranges vary together, since the program may need that, and also one at a time."""
    groups: dict[tuple[int, tuple[int, ...]], list[Axis]] = {}
    for axis, tried in sizes.items():
        groups.setdefault((_example(case, axis), tuple(tried)), []).append(axis)
    for end in (min, max):
        yield {axis: end(tried) for axis, tried in sizes.items()}
    for axes in groups.values():
        yield from (dict.fromkeys(axes, size) for size in sizes[axes[0]])
    if len(groups) <= _MOST_GROUPS:
        for ends in itertools.product((min, max), repeat=len(groups)):
            yield {axis: end(sizes[axis]) for end, axes in zip(ends, groups.values(), strict=True) for axis in axes}
    for axis, tried in sizes.items():
        yield from ({axis: min(tried)}, {axis: max(tried)})


def _sizes_to_try(allowed: Sizes, example: int, limit: int) -> list[int]:
    if isinstance(allowed, list):
        return sorted(size for size in allowed if size <= limit)
    low, high = allowed["min"], min(_upper_end(allowed, example), limit)
    if high - low < _FEW_SIZES:
        return list(range(low, high + 1))
    between = (low + 1, low + 2, example - 1, example + 1, (low + high) // 2 | 1, high - 1)
    return sorted({low, high, *(size for size in between if low < size < high)})


def _upper_end(allowed: Sizes, example: int) -> int:
    return max(allowed) if isinstance(allowed, list) else allowed.get("max", max(_UNBOUNDED, 4 * example + 1))


def _size_limit(case: Case, allowed: dict[Axis, Sizes], most_elements: int) -> int:
    """The largest size to try. It is found by doubling, since a step such as attention grows faster than its input."""
    ends = {axis: _upper_end(sizes, _example(case, axis)) for axis, sizes in allowed.items()}
    limit = max(_FEW_SIZES, *(2 * _example(case, axis) for axis in allowed))
    while limit < max(ends.values()):
        shapes = _shapes(case, {axis: min(end, limit) for axis, end in ends.items()})
        run = _run_at(case, shapes)
        elements = sum(array.size for array in run.types.values()) if run else sum(map(math.prod, shapes.values()))
        if elements > most_elements:
            break
        limit *= 2
    return limit


def _example(case: Case, axis: Axis) -> int:
    name, index = axis
    return case.tensors[name].shape[index]


def _shapes(case: Case, choice: dict[Axis, int]) -> Shapes:
    return {
        name: [choice.get((name, index), size) for index, size in enumerate(tensor.shape)]
        for name, tensor in case.inputs.items()
    }


def _call(case: Case, shapes: Shapes) -> dict[str, Array]:
    inputs = case.inputs
    return {
        name: Array(dtype=inputs[name].dtype, shape=shape)
        for name, shape in shapes.items()
        if shape != inputs[name].shape
    }


def _run_at(case: Case, shapes: Shapes) -> Run | None:
    """None if eager rejects these shapes."""
    try:
        return run_case(with_one_call_at(case, shapes)).later[0]
    except CaseError:
        return None


def with_one_call_at(case: Case, shapes: Shapes) -> Case:
    """The case with one call at these shapes instead of its own later calls."""
    return replace(case, calls=[_call(case, shapes)])
