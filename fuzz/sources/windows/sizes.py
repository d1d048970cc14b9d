"""Finds and replaces the sizes in a case, both in shapes and in arguments."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from fuzz.case.model import Case, Step
from fuzz.eager.operators import named_arguments, with_arguments

#: Parameters that count elements along an axis.
_COUNTING = frozenset(
    """
    dilation embed_dim end groups index k kernel_size length n normalized_shape num_classes num_groups output_size pad
    padding repeats shape shifts size sizes split_size split_sizes start step steps stride
    """.split()
)
_NO_END = 2**31  # a slice's end at or above this means "to the end"


def sizes_in(step: Step) -> list[int]:
    found: list[int] = []
    with_sizes(step, lambda size: found.append(abs(size)))
    return found


def with_sizes(step: Step, change: Callable[[int], Any]) -> Step:
    def changed(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(changed, value))
        return change(value) if type(value) is int and abs(value) < _NO_END else value

    return with_arguments(
        step, {key: changed(value) if key in _COUNTING else value for key, value in named_arguments(step).items()}
    )


def resized(case: Case, sizes: Mapping[int, int]) -> Case:
    """Replaces sizes in a case whose leaves have no values yet. Equal sizes stay equal, so it usually still runs."""

    def new(size: int) -> int:
        return sizes.get(size, size) if size >= 0 else size if size == -1 else -new(-size)

    tensors = {name: replace(tensor, shape=list(map(new, tensor.shape))) for name, tensor in case.tensors.items()}
    return replace(case, tensors=tensors, steps=[with_sizes(step, new) for step in case.steps])
