"""Passes that remove extra calls, dynamic axes and state, so that those which remain are needed for the failure."""

from collections.abc import Iterator
from dataclasses import replace

from fuzz.case.model import Array, Case, Role, Sizes, Step, Tensor
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import Run
from fuzz.reducer.edits import fresh_name, with_tensors, with_values

_SMALLEST = 2  # torch.export treats a size of 1 as static


def fewer_calls(case: Case, eager: Run) -> Iterator[Case]:
    if case.calls:
        yield replace(case, calls=[])
    if len(case.calls) > 1:
        for index, call in enumerate(case.calls):
            yield replace(case, calls=[call])
            yield replace(case, calls=case.calls[:index] + case.calls[index + 1 :])


def fixed_axes(case: Case, eager: Run) -> Iterator[Case]:
    dynamic = {name: tensor for name, tensor in case.tensors.items() if tensor.flexible}
    if dynamic:
        yield with_tensors(case, {name: replace(tensor, flexible={}) for name, tensor in dynamic.items()})
    for name, tensor in dynamic.items():
        for axis in tensor.flexible:
            rest = {other: sizes for other, sizes in tensor.flexible.items() if other != axis}
            yield with_tensors(case, {name: replace(tensor, flexible=rest)})


def no_state(case: Case, eager: Run) -> Iterator[Case]:
    """Turns a state into an input, which is cloned first if the program writes to it."""
    for name, tensor in case.states.items():
        plain = replace(tensor, role=Role.INPUT)
        if not eager.values[name]._version:
            yield with_tensors(case, {name: plain})
            continue
        source = fresh_name(case)
        tensors = {key: other for key, other in case.tensors.items() if key != name} | {source: plain}
        yield replace(case, tensors=tensors, steps=[Step(name, "aten.clone.default", [f"%{source}"]), *case.steps])


def small_calls(case: Case, eager: Run) -> Iterator[Case]:
    """Makes later calls reuse the first call's values, and shrinks dynamic sizes while keeping their order."""
    if any(array.has_values for call in case.calls for array in call.values()):
        without_values = [
            {name: Array(dtype=array.dtype, shape=array.shape) for name, array in call.items()} for call in case.calls
        ]
        yield replace(case, calls=without_values)
    dynamic = {name: tensor for name, tensor in case.tensors.items() if tensor.flexible}
    arrays: list[tuple[str, Array]] = list(dynamic.items())
    arrays += [(name, array) for call in case.calls for name, array in call.items() if name in dynamic]
    used = sorted({array.shape[int(axis)] for name, array in arrays for axis in dynamic[name].flexible})
    smaller = {size: rank + min(used[0], _SMALLEST) for rank, size in enumerate(used)}
    if all(new == old for old, new in smaller.items()):
        return

    def shape(array: Array, tensor: Tensor) -> list[int]:
        return [smaller[size] if str(axis) in tensor.flexible else size for axis, size in enumerate(array.shape)]

    def allowed(sizes: Sizes) -> Sizes:
        new = sorted({*smaller.values(), _SMALLEST, _SMALLEST + 1})
        return new if isinstance(sizes, list) else {"min": new[0], "max": new[-1]}

    def cut(tensor: Tensor) -> Tensor:
        values = to_torch(tensor)[tuple(map(slice, shape(tensor, tensor)))]
        return replace(
            with_values(tensor, values), flexible={axis: allowed(sizes) for axis, sizes in tensor.flexible.items()}
        )

    calls = [
        {name: Array(dtype=array.dtype, shape=shape(array, case.tensors[name])) for name, array in call.items()}
        for call in case.calls
    ]
    yield replace(with_tensors(case, {name: cut(tensor) for name, tensor in dynamic.items()}), calls=calls)
