"""Removes further calls, flexible axes and state, so that those which stay matter."""

from collections.abc import Iterator
from dataclasses import replace

from fuzz.case.model import Array, Case, Role, Sizes, Step, Tensor
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import Run
from fuzz.reducer.edits import fresh_name, refilled, with_tensors

_SMALLEST = 2  # torch.export takes a size of 1 for a fixed one


def fewer_calls(case: Case, eager: Run) -> Iterator[Case]:
    if case.calls:
        yield replace(case, calls=[])
    for place in range(len(case.calls)) if len(case.calls) > 1 else ():
        yield replace(case, calls=[case.calls[place]])
        yield replace(case, calls=case.calls[:place] + case.calls[place + 1 :])


def fixed_axes(case: Case, eager: Run) -> Iterator[Case]:
    flexible = {name: tensor for name, tensor in case.tensors.items() if tensor.flexible}
    if flexible:
        yield with_tensors(case, {name: replace(tensor, flexible={}) for name, tensor in flexible.items()})
    for name, tensor in flexible.items():
        for axis in tensor.flexible:
            rest = {other: sizes for other, sizes in tensor.flexible.items() if other != axis}
            yield with_tensors(case, {name: replace(tensor, flexible=rest)})


def no_state(case: Case, eager: Run) -> Iterator[Case]:
    """A state becomes an input, which is copied first if the program writes into it."""
    for name, tensor in case.states.items():
        plain = replace(tensor, role=Role.INPUT)
        if not eager.values[name]._version:
            yield with_tensors(case, {name: plain})
            continue
        source = fresh_name(case)
        tensors = {key: it for key, it in case.tensors.items() if key != name} | {source: plain}
        yield replace(case, tensors=tensors, steps=[Step(name, "aten.clone.default", [f"%{source}"]), *case.steps])


def small_calls(case: Case, eager: Run) -> Iterator[Case]:
    """Further calls repeat the first one's values, and flexible axes take the smallest sizes in the same order."""
    if any(array.has_values for call in case.calls for array in call.values()):
        bare = [{name: Array(dtype=it.dtype, shape=it.shape) for name, it in call.items()} for call in case.calls]
        yield replace(case, calls=bare)
    flexible = {name: tensor for name, tensor in case.tensors.items() if tensor.flexible}
    arrays: list[tuple[str, Array]] = list(flexible.items())
    arrays += [(name, it) for call in case.calls for name, it in call.items() if name in flexible]
    used = sorted({it.shape[int(axis)] for name, it in arrays for axis in flexible[name].flexible})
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
        return replace(refilled(tensor, values), flexible={axis: allowed(it) for axis, it in tensor.flexible.items()})

    calls = [
        {name: Array(dtype=it.dtype, shape=shape(it, case.tensors[name])) for name, it in call.items()}
        for call in case.calls
    ]
    yield replace(with_tensors(case, {name: cut(tensor) for name, tensor in flexible.items()}), calls=calls)
