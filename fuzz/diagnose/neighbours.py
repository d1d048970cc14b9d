"""The programs that differ from a reduced case in one respect. Those that pass say what its fault needs."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Case, CaseError, Role, Step, Tensor
from fuzz.eager.arrays import to_torch
from fuzz.eager.operators import find_operator, is_axis, named_arguments, optional_arguments, with_arguments
from fuzz.eager.run import Run, run_case
from fuzz.findings.facts import Condition, Need
from fuzz.reducer import arguments, calls, shapes
from fuzz.reducer.edits import keep_steps, with_step, with_tensors, with_values, without_unused
from fuzz.reducer.layout import without_strides

_WEIGHTS = frozenset({"weight", "bias", "running_mean", "running_var", "params"})
_SCALARS = ("number", "Optional[number]")


def neighbours(case: Case, eager: Run) -> Iterator[tuple[Need, list[Case]]]:
    """Each thing that is notable about the case, with the ways to take it away that eager accepts, if any."""
    for need, candidates in _edits(case, eager):
        others = (other for other in map(without_unused, candidates) if other != case and _is_held_alike(other, case))
        yield need, list(filter(runs, others))
    for condition, other in (
        (Condition.LAYOUT, without_strides(case)),
        (Condition.NAME, _map_leaves(case, lambda tensor: replace(tensor, name=None))),
        (Condition.PARAMETER, _map_leaves(case, lambda tensor: replace(tensor, parameter=False))),
    ):
        yield Need(condition), [other] if other != case and runs(other) else []


def _is_held_alike(other: Case, case: Case) -> bool:
    """A leaf loses its layout with its rank, and its name with its role. That alone could end the fault."""

    def marks(tensor: Tensor) -> tuple[bool, str | None, bool]:
        return tensor.strides is None, tensor.name, tensor.parameter

    return all(marks(other.tensors[name]) == marks(case.tensors[name]) for name in other.tensors.keys() & case.tensors)


def _edits(case: Case, eager: Run) -> Iterator[tuple[Need, list[Case]]]:
    last, leaves = case.steps[-1], case.tensors
    types = [eager.types[name] for name in last.operands if name in eager.types]
    if any(array.size == 0 for array in eager.types.values()):
        yield Need(Condition.EMPTY), list(shapes.no_empty_axes(case, eager))[:1]
    if any(not array.shape for array in types[:1]):
        alone = keep_steps(case, eager, [len(case.steps) - 1])
        yield Need(Condition.RANK_0), [_map_leaves(alone, lambda tensor: replace(tensor, shape=tensor.shape or [1]))]
    if not all(eager.values[name].isfinite().all() for name in leaves):
        yield Need(Condition.NONFINITE), [_map_leaves(case, _finite)]
    yield Need(Condition.BROADCAST), [_narrowed(case, eager) if len(case.steps) > 1 else _expanded(case)]
    yield Need(Condition.NEGATIVE_AXIS), list(arguments.positive_axes(case, eager))[-1:]
    unusual = {tensor.dtype for tensor in leaves.values() if kind(tensor.dtype) != "complex"} - {"float32"}
    if unusual or not any(kind(tensor.dtype) == "complex" for tensor in leaves.values()):
        yield (
            Need(Condition.HALF if unusual == {"float16"} else Condition.DTYPE),
            [next(arguments.plain_dtypes(case, eager))],
        )
    yield Need(Condition.WHOLE_NUMBER), [replace(case, steps=list(map(_with_floats, case.steps)))]
    given = optional_arguments(last)
    for name in sorted(given, key=lambda name: not isinstance(given[name], bool)):  # boolean arguments first
        without = arguments.without_arguments(last, [name])
        yield Need(Condition.ARGUMENT, name), [with_step(case, len(case.steps) - 1, without)]
    if len(case.steps) == 1 and leaves and all(array.shape for array in types):
        yield Need(Condition.RANK), _higher_ranks(case)
    if last.operands and case.constants.issuperset(last.operands):
        first = next(iter(leaves), "")
        fed = {first: leaves[first].as_input()} if first else {}
        yield Need(Condition.CONSTANT), [with_tensors(case, fed)]
    weights = {name: replace(leaves[name], role=Role.CONSTANT) for name in run_time_weights(case)}
    yield Need(Condition.RUN_TIME_WEIGHT), [with_tensors(case, weights)]
    yield Need(Condition.STATE), list(calls.no_state(case, eager))[:1]
    if any(tensor.varies() for tensor in leaves.values()):
        fixed = _map_leaves(case, lambda tensor: replace(tensor, dynamic={}, flexible={}))
        yield Need(Condition.DYNAMIC_SHAPE), [replace(fixed, calls=[])]
    elif all(tensor.size for tensor in leaves.values()) and not case.calls:
        numbers = {name for step in filter(is_pointwise, case.steps) for name in step.operands} & case.constants
        grown = {name: _without_ones(leaf) for name, leaf in leaves.items() if name not in numbers or leaf.size > 1}
        yield Need(Condition.SIZE_1), [with_tensors(case, grown)]


def run_time_weights(case: Case) -> list[str]:
    """The inputs that are passed as a layer's weights. Those that need a gradient do not count: they must be inputs."""
    return [
        name
        for step in case.steps
        for parameter, value in named_arguments(step).items()
        for name in step.operands
        if parameter in _WEIGHTS and f"%{name}" in (value if isinstance(value, list) else [value])
        if name in case.inputs and name not in case.tracked
    ]


def is_pointwise(step: Step) -> bool:
    return torch.Tag.pointwise in getattr(find_operator(step.op).call, "tags", ())


def runs(case: Case) -> bool:
    try:
        run_case(case)
    except CaseError:
        return False
    return True


def _map_leaves(case: Case, change: Callable[[Tensor], Tensor]) -> Case:
    return with_tensors(case, {name: change(tensor) for name, tensor in case.tensors.items()})


def _finite(tensor: Tensor) -> Tensor:
    return with_values(tensor, to_torch(tensor).nan_to_num(2, 3, -3)) if kind(tensor.dtype) == "float" else tensor


def _without_ones(tensor: Tensor) -> Tensor:
    return with_values(tensor, to_torch(tensor).expand([max(size, 2) for size in tensor.shape]).contiguous())


def _expanded(case: Case) -> Case:
    """Every leaf with the shape that they all broadcast to."""
    try:
        shape = torch.broadcast_shapes(*(tuple(tensor.shape) for tensor in case.tensors.values()))
    except RuntimeError:
        return case
    if len(case.tensors) < 2 or case.calls or _WEIGHTS & named_arguments(case.steps[0]).keys():
        return case

    def expand(tensor: Tensor) -> Tensor:
        return tensor if tensor.shape == [*shape] else with_values(tensor, to_torch(tensor).expand(shape).clone())

    return _map_leaves(case, expand)


def _narrowed(case: Case, eager: Run) -> Case:
    """Every constant of an elementwise step is cut, so that the result has the shape of the other operand."""
    constants = case.constants
    for step in filter(is_pointwise, case.steps):
        computed = [eager.types[name].shape for name in step.operands if name in eager.types and name not in constants]
        if not computed or eager.types[step.outs[0]].shape in computed:
            continue
        leaves = constants & case.tensors.keys() & set(step.operands)
        cut = {name: _cut(case.tensors[name], computed[0]) for name in leaves}
        if runs(narrower := with_tensors(case, cut)):
            case, eager = narrower, run_case(narrower)
    return case


def _cut(tensor: Tensor, shape: list[int]) -> Tensor:
    if not tensor.size:
        return tensor
    values = to_torch(tensor)[(0,) * (len(tensor.shape) - len(shape))]
    return with_values(tensor, values[tuple(slice(size) for size in shape[len(shape) - values.dim() :])])


def _with_floats(step: Step) -> Step:
    """The step with floats for its integer scalars, including those that come from the schema's defaults."""
    given = named_arguments(step)
    floats = {
        parameter.name: float(value)
        for parameter in find_operator(step.op).parameters
        if type(value := given.get(parameter.name, parameter.default)) is int
        if parameter.type in _SCALARS or (parameter.type == "Tensor" and parameter.name in given)
        if parameter.name in given or parameter.name != "alpha" or not {"other", "mat1", "batch1"} & given.keys()
    }
    return with_arguments(step, given | floats) if floats else step


def _higher_ranks(case: Case) -> list[Case]:
    """A batch axis for the first operand, or else a second axis for each vector."""
    first = case.steps[0].operands[0]
    if case.calls or any(tensor.varies() for tensor in case.tensors.values()):
        return []
    batched = with_tensors(case, {first: case.tensors[first].reshaped([1, *case.tensors[first].shape])})
    matrices = _map_leaves(case, lambda leaf: leaf.reshaped([1, *leaf.shape]) if len(leaf.shape) == 1 else leaf)
    others = [batched] if matrices == batched else [batched, matrices]
    return [other if other.tensors[first] == case.tensors[first] else _with_axes_moved(other) for other in others]


def _with_axes_moved(case: Case) -> Case:
    """For a step whose operand has gained a first axis: each argument still means the axis that it meant."""

    def moved(axis: Any) -> Any:
        return (
            list(map(moved, axis)) if isinstance(axis, list) else axis + 1 if type(axis) is int and axis >= 0 else axis
        )

    given = named_arguments(case.steps[0])
    changed = {name: moved(value) if is_axis(name) else value for name, value in given.items()}
    other = with_step(case, 0, with_arguments(case.steps[0], changed))
    return other if runs(other) else case
