"""A case is one program and a list of calls: the one with its own data, then any others. Standard library only."""

import base64
import itertools
from dataclasses import replace

from fuzz.case.dtypes import DTYPES
from fuzz.case.model import Array, Case, Role, Tensor


def further_inputs(case: Case) -> list[dict[str, Array]]:
    """Every input of every call but the first, with its values. The second size of `dynamic` is the last call."""
    given = list(case.calls)
    if any(tensor.dynamic for tensor in case.tensors.values()):
        given.append({name: _at_second_size(tensor) for name, tensor in case.inputs.items()})
    return [{name: _filled(call.get(name, it), it) for name, it in case.inputs.items()} for call in given]


def each_call(case: Case) -> list[Case]:
    """For each call, a case to run once, that gives its outputs and then the states after it.

    Where there is state, that case runs the earlier calls first, so that their rounding counts towards its bounds.
    """
    inputs = [{}, *further_inputs(case)]
    if len(inputs) == 1 and not case.states:
        return [case]
    static = [
        replace(case, tensors=case.tensors | {name: _as_input(case, name, it) for name, it in call.items()}, calls=[])
        for call in inputs
    ]
    return [_after(static[:place], each) for place, each in enumerate(static)] if case.states else static


def fitted(case: Case) -> Case:
    """After an edit: further calls keep their own sizes on flexible axes, and their values where those still fit."""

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
    calls = [{name: fit(it, inputs[name]) for name, it in call.items() if name in inputs} for call in case.calls]
    said = [
        {name: it for name, it in call.items() if it.has_values or it.shape != inputs[name].shape} for call in calls
    ]
    return replace(case, calls=said)


def _at_second_size(tensor: Tensor) -> Array:
    return Array(dtype=tensor.dtype, shape=[tensor.dynamic.get(str(axis), it) for axis, it in enumerate(tensor.shape)])


def _filled(array: Array, first: Tensor) -> Array:
    """Without values of its own, it has those of the first call, repeated or cut short."""
    bare = Array(dtype=array.dtype, shape=array.shape)
    if array.has_values:
        return replace(bare, data=array.data, bytes=array.bytes)
    first = first.spelled()
    if first.bytes is None:
        return replace(bare, data=list(itertools.islice(itertools.cycle(first.data or [0]), array.size)))
    raw, count = base64.b64decode(first.bytes) or b"\0", array.size * DTYPES[array.dtype].bits // 8
    return replace(bare, bytes=base64.b64encode((raw * (count // len(raw) + 1))[:count]).decode())


def _as_input(case: Case, name: str, array: Array) -> Tensor:
    return Tensor(role=Role.INPUT, requires_grad=case.tensors[name].requires_grad, **vars(array))


def _after(earlier: list[Case], call: Case) -> Case:
    tensors, steps = dict(call.tensors), []
    for number, each in enumerate(earlier, 1):
        own = [*each.inputs, *(name for step in each.steps for name in step.outs)]
        names = {name: f"{name} of call {number}" for name in own}  # no name in a file has a space
        tensors.update((names[name], tensor) for name, tensor in each.inputs.items())
        steps += [step.renamed(names) for step in each.steps]
    return Case(tensors, steps + call.steps, [*call.outputs, *call.states], origin=call.origin)
