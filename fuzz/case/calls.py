"""A case is one program and a list of calls: the one with its own data, then any others. Standard library only."""

import base64
import itertools
from dataclasses import replace

from fuzz.case.dtypes import DTYPES
from fuzz.case.model import Array, Case, Role, Tensor
from fuzz.case.strides import restrided, unless_row_major


def further_inputs(case: Case) -> list[dict[str, Array]]:
    """Every input of every call but the first, with its values. The second size of `dynamic` is the last call."""
    given = list(case.calls)
    if any(tensor.dynamic for tensor in case.tensors.values()):
        given.append({name: _at_second_size(tensor) for name, tensor in case.inputs.items()})
    return [{name: _filled(call.get(name, first), first) for name, first in case.inputs.items()} for call in given]


def each_call(case: Case) -> list[Case]:
    """For each call, a case to run once, that gives its outputs and then the states after it.

    Where there is state, that case runs the earlier calls first, so that their rounding counts towards its bounds.
    """
    inputs = [{}, *further_inputs(case)]
    if len(inputs) == 1 and not case.states:
        return [case]
    single = [_with_inputs(case, call) for call in inputs]
    return [_after(single[:index], call) for index, call in enumerate(single)] if case.states else single


def fitted(case: Case) -> Case:
    """Fits the further calls to an edited case. They keep their sizes on dynamic axes, and values that still fit."""

    def fit(array: Array, tensor: Tensor) -> Array:
        same_rank = len(array.shape) == len(tensor.shape)
        shape = [
            array.shape[axis] if same_rank and str(axis) in tensor.flexible else size
            for axis, size in enumerate(tensor.shape)
        ]
        return array if (array.dtype, array.shape) == (tensor.dtype, shape) else Array(dtype=tensor.dtype, shape=shape)

    if not case.calls:
        return case
    inputs = case.inputs
    calls = [{name: fit(array, inputs[name]) for name, array in call.items() if name in inputs} for call in case.calls]
    differences = [
        {
            name: array
            for name, array in call.items()
            if array.has_values or array.strides is not None or array.shape != inputs[name].shape
        }
        for call in calls
    ]
    return replace(case, calls=differences)


def _at_second_size(tensor: Tensor) -> Array:
    shape = [tensor.dynamic.get(str(axis), size) for axis, size in enumerate(tensor.shape)]
    return Array(dtype=tensor.dtype, shape=shape)


def _filled(array: Array, first: Tensor) -> Array:
    """An array without values gets those of the first call, repeated or cut short. One without strides, its layout."""
    if array.strides is None:
        strides = restrided(first.shape, first.strides, array.shape)
    else:
        strides = unless_row_major(array.shape, array.strides)
    bare = Array(dtype=array.dtype, shape=array.shape, strides=strides)
    if array.has_values:
        return replace(bare, data=array.data, bytes=array.bytes)
    first = first.spelled()
    if first.bytes is None:
        return replace(bare, data=list(itertools.islice(itertools.cycle(first.data or [0]), array.size)))
    raw, count = base64.b64decode(first.bytes) or b"\0", array.size * DTYPES[array.dtype].bits // 8
    return replace(bare, bytes=base64.b64encode((raw * (count // len(raw) + 1))[:count]).decode())


def _with_inputs(case: Case, inputs: dict[str, Array]) -> Case:
    """The case with these inputs, and no further calls."""
    tensors = {
        name: Tensor(role=Role.INPUT, requires_grad=case.tensors[name].requires_grad, **vars(array))
        for name, array in inputs.items()
    }
    return replace(case, tensors=case.tensors | tensors, calls=[])


def _after(earlier: list[Case], call: Case) -> Case:
    tensors, steps = dict(call.tensors), []
    for number, previous in enumerate(earlier, 1):
        own = [*previous.inputs, *(name for step in previous.steps for name in step.outs)]
        names = {name: f"{name} of call {number}" for name in own}  # no name in a file has a space
        tensors.update((names[name], tensor) for name, tensor in previous.inputs.items())
        steps += [step.renamed(names) for step in previous.steps]
    return Case(tensors, steps + call.steps, [*call.outputs, *call.states], origin=call.origin)
