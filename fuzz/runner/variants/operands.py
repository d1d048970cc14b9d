"""Edits of a case that keep its ops: other sizes, ranks, dtypes, roles, operand orders and arguments.

Each makes one random edit, which eager may reject. One that does not apply returns the case as it is.
"""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from torch.utils._pytree import tree_map

from fuzz.case.model import Case, Role, is_reference
from fuzz.eager.operators import Parameter, find_operator, is_axis, named_arguments, with_arguments
from fuzz.eager.positions import structural_values
from fuzz.eager.run import run_once
from fuzz.reducer.edits import with_step, with_tensors
from fuzz.reducer.shapes import with_sizes_in_arguments
from fuzz.runner.variants.fitting import cast, refilled

_SIZES = (1, 2, 2, 3, 3, 4, 5, 8, 17)
_SCALARS = (-2, -1, 0, 1, 2, 3, 5, -1.5, 0.5, 2.5)


def other_size(case: Case, rng: random.Random) -> Case:
    """Ops need some axes to stay equal, so one of several guesses says which others change with the chosen one."""
    axes = [(name, axis) for name, leaf in case.tensors.items() for axis in range(-len(leaf.shape), 0)]
    if not axes:
        return case
    name, axis = rng.choice(axes)
    old = case.tensors[name].shape[axis]
    new = rng.choice([size for size in _SIZES if size != old])
    equal = [(other, place) for other, place in axes if case.tensors[other].shape[place] == old]
    aligned = [(other, place) for other, place in equal if place == axis]
    chosen = rng.choice((equal, aligned, [(name, axis)], [(name, axis), rng.choice(equal)]))
    leaves = {}
    for other, leaf in case.tensors.items():
        shape = [new if (other, place) in chosen else size for place, size in enumerate(leaf.shape, -len(leaf.shape))]
        leaves[other] = refilled(leaf, shape, rng)
    case = with_tensors(case, leaves)
    return with_sizes_in_arguments(case, {old: new}) if rng.random() < 0.5 else case


def other_rank(case: Case, rng: random.Random) -> Case:
    """One leaf, or each leaf of its rank, gains or loses its first or its last axis."""
    if not case.tensors:
        return case
    name, size, way = rng.choice(list(case.tensors)), rng.choice(_SIZES[:4]), rng.choice((0, 0, 1, 2, 3))
    alike = [other for other, leaf in case.tensors.items() if len(leaf.shape) == len(case.tensors[name].shape)]
    leaves = {}
    for other in rng.choice(([name], alike)):
        shape = case.tensors[other].shape
        leaves[other] = refilled(case.tensors[other], ([size, *shape], [*shape, size], shape[1:], shape[:-1])[way], rng)
    return with_tensors(case, leaves)


def other_dtype(case: Case, rng: random.Random, dtypes: Sequence[str]) -> Case:
    data = _data_leaves(case)
    if not data:
        return case
    name, dtype = rng.choice(data), rng.choice(dtypes)
    alike = [other for other in data if case.tensors[other].dtype == case.tensors[name].dtype]
    return with_tensors(case, {other: cast(case.tensors[other], dtype) for other in rng.choice(([name], alike, alike))})


def other_role(case: Case, rng: random.Random) -> Case:
    """A constant becomes an input, or an input a constant."""
    names = [name for name in _data_leaves(case) if name not in case.states]
    if not names:
        return case
    leaf = case.tensors[name := rng.choice(names)]
    return with_tensors(case, {name: replace(leaf, role=Role.CONSTANT) if name in case.inputs else leaf.as_input()})


def other_order(case: Case, rng: random.Random) -> Case:
    """The first two operands of a step change places."""
    index = rng.randrange(len(case.steps))
    step = case.steps[index]
    if len(step.args) < 2 or not all(map(is_reference, step.args[:2])):
        return case
    return with_step(case, index, replace(step, args=[step.args[1], step.args[0], *step.args[2:]]))


def other_argument(case: Case, rng: random.Random) -> Case:
    """One argument, given or left out, gets another value."""
    index = rng.randrange(len(case.steps))
    step = case.steps[index]
    parameter, given = rng.choice(find_operator(step.op).parameters), named_arguments(step)
    main = run_once(case).types.get(step.operands[0]) if step.operands else None
    value = given.get(parameter.name, parameter.default)
    other = _other_value(parameter, value, len(main.shape) if main else 0, rng)
    return case if other is value else with_step(case, index, with_arguments(step, given | {parameter.name: other}))


def other_count(case: Case, rng: random.Random) -> Case:
    """A count such as `groups` changes, and with it an axis of each operand whose size is a multiple of it."""
    counts = [
        (index, name, value)
        for index, step in enumerate(case.steps)
        for name, value in named_arguments(step).items()
        if type(value) is int and value > 1 and not is_axis(name)
    ]
    if not counts:
        return case
    index, name, old = rng.choice(counts)
    step, new, leaves = case.steps[index], rng.choice([size for size in _SIZES if size not in (1, old)]), {}
    for operand in (operand for operand in step.operands if operand in case.tensors):
        shape = list(case.tensors[operand].shape)
        if axes := [axis for axis, size in enumerate(shape) if size % old == 0]:
            axis = rng.choice(axes)
            shape[axis] = shape[axis] // old * new
            leaves[operand] = refilled(case.tensors[operand], shape, rng)
    return with_step(with_tensors(case, leaves), index, with_arguments(step, named_arguments(step) | {name: new}))


def magnified(case: Case, rng: random.Random) -> Case:
    """A step's whole numbers grow by one factor, as do the leaves. So a slice that ends at an edge still does."""
    index, factor = rng.randrange(len(case.steps)), rng.choice((2, 3, 3, 5))
    step, given = case.steps[index], named_arguments(case.steps[index])
    lengths = {name: value for name, value in given.items() if not is_axis(name)}
    grown = tree_map(lambda value: value * factor if type(value) is int else value, lengths)
    if grown == lengths or not case.tensors:
        return case
    ranks = [len(leaf.shape) for leaf in case.tensors.values()]
    axes, leaves = {-rng.randint(1, max(*ranks, 1)) for _ in range(rng.randint(1, 3))}, {}
    for name, leaf in case.tensors.items():
        shape = [size * factor if axis in axes else size for axis, size in enumerate(leaf.shape, -len(leaf.shape))]
        leaves[name] = refilled(leaf, shape, rng)
    return with_step(with_tensors(case, leaves), index, with_arguments(step, given | grown))


def _other_value(parameter: Parameter, value: Any, rank: int, rng: random.Random) -> Any:
    if is_axis(parameter.name):
        axes = rng.sample(range(max(rank, 1)), rng.randint(1, max(rank, 1)))
        axes = [axis - rng.choice((0, max(rank, 1))) for axis in axes]
        return axes if "List" in parameter.type else axes[0]
    if isinstance(value, list):
        return [_other_value(parameter, item, rank, rng) if rng.random() < 0.6 else item for item in value]
    if isinstance(value, bool):
        return not value
    if not isinstance(value, (int, float)):
        return value
    if "number" in parameter.type or parameter.type == "Tensor":
        return rng.choice(_SCALARS)
    return value * rng.choice((0.1, 2, 10)) if isinstance(value, float) else value + rng.choice((-1, 1, 2))


def _data_leaves(case: Case) -> list[str]:
    structural = structural_values(case)
    return [name for name in case.tensors if name not in structural]
