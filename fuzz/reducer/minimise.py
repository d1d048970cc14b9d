"""The order of the passes."""

import itertools

from fuzz.case.model import Case
from fuzz.eager.run import Run
from fuzz.reducer import arguments, calls, numbers, shapes, simpler_ops, steps
from fuzz.reducer.engine import Pass, Predicate, Reducer

_STRUCTURE = (steps.drop_outputs, steps.drop_steps, steps.bypass_steps, simpler_ops.out_of_place)
_TRAITS = (
    calls.fewer_calls,
    calls.fixed_axes,
    calls.no_state,
    shapes.no_empty_axes,
    arguments.plain_leaves,
    arguments.plain_dtypes,
    arguments.fewer_arguments,
    arguments.positive_axes,
)
_STAND_INS = (simpler_ops.computed_scalars, simpler_ops.plain_ops)
_LOOKS = (arguments.no_defaults, calls.small_calls, shapes.smaller_sizes, shapes.lower_ranks)
_COSTLY_TRIES = 5  # at other shapes, where each needs a new kernel
_BULKY = 2**14  # elements in one value; a generated case seldom has as many


def minimise(case: Case, holds: Predicate, subject: str = "", shapes_last: bool = False) -> Case:
    """A smaller case for which `holds` is still true, with its names unchanged. `subject` is an output that differs.

    Steps and traits decide the signature, so they are reduced until nothing changes. Sizes and values only make the
    case easier to read, and get one round. With `shapes_last`, where each new shape costs a kernel, that round is short
    and no shape changes before it.
    """
    reducer = Reducer(case, holds)
    steps.cut_to_the_fault(reducer, subject)
    reducer.exhaust(*_STRUCTURE)
    leapt = _leap(reducer, *_TRAITS, *(() if shapes_last else _LOOKS))
    while (reducer.exhaust(*_TRAITS, *_STAND_INS) or leapt) and reducer.exhaust(*_STRUCTURE):
        leapt = False
    if _leap(reducer, *_LOOKS):
        return reducer.case
    tries = itertools.count()
    looks = Reducer(reducer.case, lambda each: next(tries) < _COSTLY_TRIES and holds(each)) if shapes_last else reducer
    looks.exhaust(*_LOOKS)
    reducer.offer(looks.case)
    _plain_values(reducer)
    return reducer.case


def is_bulky(eager: Run) -> bool:
    return any(each.size > _BULKY for each in eager.types.values())


def cut_down(case: Case, holds: Predicate, subject: str = "") -> Case:
    """A first, rough cut of a real model, on which every run costs seconds: its tensors, else its steps first."""
    reducer = Reducer(case, holds)
    reducer.exhaust(shapes.short_axes)
    steps.cut_to_the_fault(reducer, subject)
    reducer.exhaust(shapes.short_axes)
    return reducer.case


def _leap(reducer: Reducer, *passes: Pass) -> bool:
    """Takes all that eager accepts of these passes, and asks the backend once. Most faults need none of it."""
    can_continue = Reducer(reducer.case, lambda case: True)
    can_continue.exhaust(*passes)
    _plain_values(can_continue)
    return can_continue.case == reducer.case or reducer.offer(can_continue.case)


def _plain_values(reducer: Reducer) -> None:
    for candidate in numbers.plain_values(reducer.case, reducer.eager):
        if candidate == reducer.case or reducer.offer(candidate):
            return
