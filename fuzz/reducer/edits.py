"""Edits that keep a case well formed."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace

import torch

from fuzz.case.calls import fitted
from fuzz.case.dtypes import DTYPES
from fuzz.case.model import PROFILER_OPS, Array, Case, Role, Step, Tensor
from fuzz.case.stand_ins import VIEW
from fuzz.case.strides import is_channels_last, restrided
from fuzz.eager.aliasing import memory_of
from fuzz.eager.arrays import encode_number, from_torch, leaf
from fuzz.eager.run import Run
from fuzz.eager.strides import laid_out, strides_of


def keep_steps(case: Case, eager: Run, indices: Collection[int]) -> Case:
    """The case with only the steps at these indices.

    A value that a removed step computed becomes a leaf. A value that a removed step read becomes an output.
    A step stays if a kept one needs its result, and that has a dtype which no leaf can have, such as quint8.
    """
    indices = _with_producers_of_odd_dtypes(case, eager, indices)
    kept = [step for index, step in enumerate(case.steps) if index in indices]
    defined = {name for step in kept for name in step.outs}
    read_elsewhere = {name for index, step in enumerate(case.steps) if index not in indices for name in step.operands}
    tensors, constant, steps = dict(case.tensors), case.constants, []
    calls = [dict(call) for call in case.calls]
    for step in kept:
        for name in step.operands:
            if name not in defined and name not in tensors and name in eager.types:
                tensors[name] = recorded(eager.values[name], Role.CONSTANT if name in constant else Role.INPUT)
                tensors[name] = replace(tensors[name], strides=_inherited_strides(case, eager.values[name]))
                for call, run in zip(calls, eager.later, strict=False):
                    call[name] = from_torch(run.values[name])
                tensors[name] = with_dynamic_axes(tensors[name], [call[name] for call in calls if name in call])
        sizes = (name for name in step.operands if name not in defined and name not in tensors)
        steps.append(step.substitute({name: _number(eager, name) for name in sizes}))
    read = {name for step in steps for name in step.operands}
    wanted = read_elsewhere | set(case.outputs)
    outputs = []
    for step in steps:
        shown = [name for name in step.outs if name in wanted]
        outputs += shown or (step.outs if read.isdisjoint(step.outs) and not step.writes else [])
    outputs = [name for name in outputs if name in eager.types] or [name for step in steps[-1:] for name in step.outs]
    return without_unused(Case(tensors, steps, outputs, calls=calls, origin=case.origin))


def _with_producers_of_odd_dtypes(case: Case, eager: Run, indices: Collection[int]) -> Collection[int]:
    odd = {name for name, array in eager.types.items() if array.dtype not in DTYPES}
    kept, needed = set(indices), set[str]()
    for index, step in reversed(list(enumerate(case.steps))) if odd else ():
        if index in kept or not needed.isdisjoint(step.outs):
            kept.add(index)
            needed.update(odd.intersection(step.operands))
    return kept


def _inherited_strides(case: Case, value: torch.Tensor) -> list[int] | None:
    """A value that is cut loose stays channels-last if a leaf made it so. A backend lays out any other as it likes."""
    has_such_a_leaf = any(is_channels_last(tensor.shape, tensor.strides) for tensor in case.tensors.values())
    return strides_of(value) if has_such_a_leaf and is_channels_last(value.shape, value.stride()) else None


def with_dynamic_axes(tensor: Tensor, later: list[Array]) -> Tensor:
    """Marks as dynamic each axis of a recorded value whose size differs in later calls."""
    seen = zip(tensor.shape, *(array.shape for array in later if len(array.shape) == len(tensor.shape)), strict=True)
    ranges = {str(axis): {"min": min(sizes), "max": max(sizes)} for axis, sizes in enumerate(seen)}
    return replace(tensor, flexible={axis: sizes for axis, sizes in ranges.items() if 0 < sizes["min"] < sizes["max"]})


def without_steps(case: Case, eager: Run, indices: Collection[int]) -> Case | None:
    """The case without the steps at these indices, or None if nothing is left. Their results become leaves.

    A new leaf that is written to, or is 0-dim, is passed through an extra step, because backends treat such inputs
    differently from the computed values that they replace.
    """
    markers = {name for index in indices for name in case.steps[index].outs if case.steps[index].op in PROFILER_OPS}
    kept = {
        index for index, step in enumerate(case.steps) if index not in indices and markers.isdisjoint(step.operands)
    }
    rest = keep_steps(case, eager, kept)
    written = {memory_of(eager.values[step.operands[0]]) for step in rest.steps if step.writes and step.operands}
    tensors, first, calls = dict(rest.tensors), [], [dict(call) for call in rest.calls]
    for name in [name for name in rest.tensors if name not in case.tensors]:
        tensor, source = tensors[name], f"{name}_recorded"
        if not tensor.shape and tensor.role == Role.INPUT:
            tensors[source] = replace(tensors.pop(name), shape=[1])
            first.append(Step(name, VIEW, [f"%{source}", 0, 0]))
        elif memory_of(eager.values[name]) in written:
            tensors[source] = tensors.pop(name)
            first.append(Step(name, "aten.clone.default", [f"%{source}"]))
        for call in calls:
            if source in tensors and name in call:
                call[source] = call.pop(name)
    if not rest.outputs or not rest.steps:
        return None
    return fitted(replace(rest, tensors=tensors, steps=first + rest.steps, calls=calls))


def _number(eager: Run, name: str) -> object:
    value = eager.values[name]
    return encode_number(value) if isinstance(value, (int, float)) else None


def recorded(value: torch.Tensor, role: str) -> Tensor:
    """A leaf with the values that eager computed."""
    return leaf(value, role, value.requires_grad)


def with_values(tensor: Tensor, values: torch.Tensor) -> Tensor:
    """The same leaf with other values, which may have another shape or dtype. It keeps its name and its layout."""
    strides = restrided(tensor.shape, tensor.strides, values.shape)
    new = leaf(values if strides is None else laid_out(values, strides), tensor.role, tensor.requires_grad)
    return replace(
        new,
        strides=strides,
        dynamic=tensor.dynamic,
        flexible=tensor.flexible,
        name=tensor.name,
        parameter=tensor.parameter,
    )


def with_step(case: Case, index: int, step: Step) -> Case:
    return replace(case, steps=[*case.steps[:index], step, *case.steps[index + 1 :]])


def with_tensors(case: Case, tensors: dict[str, Tensor]) -> Case:
    return replace(case, tensors=case.tensors | tensors)


def without_unused(case: Case) -> Case:
    used = {name for step in case.steps for name in step.operands} | set(case.outputs)
    return fitted(replace(case, tensors={name: tensor for name, tensor in case.tensors.items() if name in used}))


def fresh_name(case: Case) -> str:
    taken = set(case.tensors) | {name for step in case.steps for name in step.outs}
    return next(name for number in itertools.count() if (name := f"v{number}") not in taken)


def renamed(case: Case) -> Case:
    """Inputs are x, y, z, constants a, b, c, states s0, s1 and results t0, t1, each in order of first use."""
    pools: dict[str, Iterator[str]] = {
        Role.INPUT: _names("xyz", "x"),
        Role.CONSTANT: _names("abcd", "c"),
        Role.STATE: _names("", "s"),
    }
    results = _names("", "t")
    new: dict[str, str] = {}
    for name in [*(name for step in case.steps for name in step.operands + step.outs), *case.outputs, *case.tensors]:
        if name not in new:
            new[name] = next(pools[case.tensors[name].role] if name in case.tensors else results)
    return replace(
        case,
        tensors={new[name]: case.tensors[name] for name in new if name in case.tensors},
        steps=[step.renamed(new) for step in case.steps],
        outputs=[new[name] for name in case.outputs],
        calls=[{new[name]: array for name, array in call.items()} for call in case.calls],
    )


def _names(first: str, stem: str) -> Iterator[str]:
    return itertools.chain(first, (f"{stem}{number}" for number in itertools.count(len(first))))
