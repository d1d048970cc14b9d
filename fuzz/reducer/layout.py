"""A pass that makes tensors contiguous, so that the strides which remain are needed for the failure."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from fuzz.case.model import Case
from fuzz.eager.run import Run


def fewer_strides(case: Case, eager: Run) -> Iterator[Case]:
    if not case.has_strides:
        return
    yield without_strides(case)
    for name in case.tensors:
        yield without_strides(case, [name])


def without_strides(case: Case, names: Collection[str] | None = None) -> Case:
    """The case with these tensors, or all, contiguous in every call."""
    names = case.tensors if names is None else names
    tensors = {
        name: replace(tensor, strides=None) if name in names else tensor for name, tensor in case.tensors.items()
    }
    calls = [
        {name: replace(array, strides=None) if name in names else array for name, array in call.items()}
        for call in case.calls
    ]
    return replace(case, tensors=tensors, calls=calls)
