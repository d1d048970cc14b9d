"""The programs that differ from a reduced case in one respect. Those that pass say what its fault needs."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Case, CaseError, Role, Step, Tensor
from fuzz.eager.arrays import to_torch
from fuzz.eager.operators import find_operator, named_arguments, optional_arguments, with_arguments
from fuzz.eager.run import Run, run_case
from fuzz.findings.facts import Condition, Need
from fuzz.reducer import arguments, calls, shapes
from fuzz.reducer.edits import keeping, refilled, with_step, with_tensors, without_unused

_WEIGHTS = frozenset({"weight", "bias", "running_mean", "running_var", "params"})
_SCALARS = ("number", "Optional[number]")


def neighbours(case: Case, eager: Run) -> Iterator[tuple[Need, list[Case]]]:
    """Each thing that is notable about the case, with the ways to take it away that eager accepts, if any."""
    for need, candidates in _edits(case, eager):
        yield need, [each for each in map(without_unused, candidates) if each != case and runs(each)]


def _edits(case: Case, eager: Run) -> Iterator[tuple[Need, list[Case]]]:
    last, leaves = case.steps[-1], case.tensors
    types = [eager.types[name] for name in last.operands if name in eager.types]
    if any(each.size == 0 for each in eager.types.values()):
        yield Need(Condition.EMPTY), list(shapes.no_empty_axes(case, eager))[:1]
    if any(not each.shape for each in types[:1]):
        alone = keeping(case, eager, [len(case.steps) - 1])
        yield Need(Condition.RANK_0), [_each_leaf(alone, lambda it: replace(it, shape=it.shape or [1]))]
    if not all(eager.values[name].isfinite().all() for name in leaves):
        yield Need(Condition.NONFINITE), [_each_leaf(case, _finite)]
    yield Need(Condition.BROADCAST), [_narrowed(case, eager) if len(case.steps) > 1 else _expanded(case)]
    yield Need(Condition.NEGATIVE_AXIS), list(arguments.positive_axes(case, eager))[-1:]
    odd = {each.dtype for each in leaves.values() if kind(each.dtype) != "complex"} - {"float32"}
    if odd or not any(kind(each.dtype) == "complex" for each in leaves.values()):
        yield (
            Need(Condition.HALF if odd == {"float16"} else Condition.DTYPE),
            [next(arguments.plain_dtypes(case, eager))],
        )
    yield Need(Condition.WHOLE_NUMBER), [replace(case, steps=list(map(_with_floats, case.steps)))]
    given = optional_arguments(last)
    for name in sorted(given, key=lambda name: not isinstance(given[name], bool)):  # a switch says most
        without = arguments.without_arguments(last, [name])
        yield Need(Condition.ARGUMENT, name), [with_step(case, len(case.steps) - 1, without)]
    if len(case.steps) == 1 and leaves and all(each.shape for each in types):
        yield Need(Condition.RANK), _higher_ranks(case)
    if last.operands and case.constants.issuperset(last.operands):
        first = next(iter(leaves), "")
        fed = {first: replace(leaves[first], role=Role.INPUT)} if first else {}
        yield Need(Condition.CONSTANT), [with_tensors(case, fed)]
    weights = {name: replace(leaves[name], role=Role.CONSTANT) for name in run_time_weights(case)}
    yield Need(Condition.RUN_TIME_WEIGHT), [with_tensors(case, weights)]
    yield Need(Condition.STATE), list(calls.no_state(case, eager))[:1]
    if any(each.varies() for each in leaves.values()):
        fixed = _each_leaf(case, lambda it: replace(it, dynamic={}, flexible={}))
        yield Need(Condition.FLEXIBLE), [replace(fixed, calls=[])]
    elif all(each.size for each in leaves.values()) and not case.calls:
        numbers = {name for step in filter(is_pointwise, case.steps) for name in step.operands} & case.constants
        grown = {name: _without_ones(it) for name, it in leaves.items() if name not in numbers or it.size > 1}
        yield Need(Condition.SIZE_1), [with_tensors(case, grown)]


def run_time_weights(case: Case) -> list[str]:
    """The inputs that stand where a layer has its parameters. One that is differentiated has to be an input."""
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


def _each_leaf(case: Case, change: Callable[[Tensor], Tensor]) -> Case:
    return with_tensors(case, {name: change(tensor) for name, tensor in case.tensors.items()})


def _finite(tensor: Tensor) -> Tensor:
    return refilled(tensor, to_torch(tensor).nan_to_num(2, 3, -3)) if kind(tensor.dtype) == "float" else tensor


def _without_ones(tensor: Tensor) -> Tensor:
    return refilled(tensor, to_torch(tensor).expand([max(size, 2) for size in tensor.shape]).contiguous())


def _expanded(case: Case) -> Case:
    """Every leaf with the shape that they all broadcast to."""
    try:
        shape = torch.broadcast_shapes(*(tuple(each.shape) for each in case.tensors.values()))
    except RuntimeError:
        return case
    if len(case.tensors) < 2 or case.calls or _WEIGHTS & named_arguments(case.steps[0]).keys():
        return case
    return _each_leaf(case, lambda it: it if it.shape == [*shape] else refilled(it, to_torch(it).expand(shape).clone()))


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
    return refilled(tensor, values[tuple(slice(size) for size in shape[len(shape) - values.dim() :])])


def _with_floats(step: Step) -> Step:
    """Scalars that are left to a default of the schema are written out, since those are integers too."""
    given = named_arguments(step)
    floats = {
        each.name: float(value)
        for each in find_operator(step.op).parameters
        if type(value := given.get(each.name, each.default)) is int
        if each.type in _SCALARS or (each.type == "Tensor" and each.name in given)
        if each.name in given or each.name != "alpha" or not {"other", "mat1", "batch1"} & given.keys()
    }
    return with_arguments(step, given | floats) if floats else step


def _higher_ranks(case: Case) -> list[Case]:
    """A batch axis for the first operand, or else a second axis for each vector."""
    first = case.steps[0].operands[0]
    if case.calls or any(each.varies() for each in case.tensors.values()):
        return []
    batched = with_tensors(case, {first: replace(case.tensors[first], shape=[1, *case.tensors[first].shape])})
    matrices = _each_leaf(case, lambda it: replace(it, shape=[1, *it.shape]) if len(it.shape) == 1 else it)
    return [batched] + [matrices] * (matrices != batched)
