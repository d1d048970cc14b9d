"""Runs the reducer's passes in order."""

import itertools

from fuzz.case.model import Case
from fuzz.eager.run import Run
from fuzz.reducer import arguments, bodies, calls, layout, names, numbers, shapes, simpler_ops, steps
from fuzz.reducer.engine import Pass, Predicate, Reducer

_STRUCTURE = (
    steps.drop_outputs,
    steps.drop_steps,
    steps.bypass_steps,
    simpler_ops.out_of_place,
    bodies.inlined,
    bodies.smaller_bodies,
)
_TRAITS = (
    names.fewer_names,
    layout.fewer_strides,
    calls.fewer_calls,
    calls.fixed_axes,
    calls.no_state,
    shapes.no_empty_axes,
    arguments.plain_leaves,
    arguments.plain_dtypes,
    arguments.fewer_arguments,
    arguments.positive_axes,
)
_SIMPLER_OPS = (simpler_ops.computed_scalars, simpler_ops.plain_ops)
_COSMETIC = (arguments.no_defaults, calls.small_calls, shapes.smaller_sizes, shapes.lower_ranks)
_COSTLY_TRIES = 5  # the most shapes to try on a backend that compiles a kernel for each
_BULKY = 2**14  # elements in one value; generated cases are seldom this large


def minimise(case: Case, holds: Predicate, subject: str = "", shapes_last: bool = False) -> Case:
    """A smaller case for which `holds` is still true, with its names unchanged. `subject` is an output that differs.

    Steps and traits decide the signature, so they are reduced until nothing changes. Sizes and values only make the
    case easier to read, and get one round. `shapes_last` is for backends that compile a kernel for each new shape: that
    round is then short, and no shape changes before it.
    """
    reducer = Reducer(case, holds)
    steps.cut_to_the_fault(reducer, subject)
    reducer.exhaust(*_STRUCTURE)
    simplified = _try_all_at_once(reducer, *_TRAITS, *(() if shapes_last else _COSMETIC))
    while (reducer.exhaust(*_TRAITS, *_SIMPLER_OPS) or simplified) and reducer.exhaust(*_STRUCTURE):
        simplified = False
    if _try_all_at_once(reducer, *_COSMETIC):
        return reducer.case
    tries = itertools.count()
    cosmetic = reducer
    if shapes_last:
        cosmetic = Reducer(reducer.case, lambda candidate: next(tries) < _COSTLY_TRIES and holds(candidate))
    cosmetic.exhaust(*_COSMETIC)
    reducer.offer(cosmetic.case)
    _plain_values(reducer)
    return reducer.case


def is_bulky(eager: Run) -> bool:
    return any(array.size > _BULKY for array in eager.types.values())


def cut_down(case: Case, holds: Predicate, subject: str = "") -> Case:
    """A rough first reduction of a real model, where each run takes seconds. It shrinks tensors and cuts steps."""
    reducer = Reducer(case, holds)
    reducer.exhaust(shapes.short_axes)
    steps.cut_to_the_fault(reducer, subject)
    reducer.exhaust(shapes.short_axes)
    return reducer.case


def _try_all_at_once(reducer: Reducer, *passes: Pass) -> bool:
    """Applies every edit of these passes that eager accepts, then asks the backend once. That usually succeeds."""
    unchecked = Reducer(reducer.case, lambda case: True)
    unchecked.exhaust(*passes)
    _plain_values(unchecked)
    return unchecked.case == reducer.case or reducer.offer(unchecked.case)


def _plain_values(reducer: Reducer) -> None:
    for candidate in numbers.plain_values(reducer.case, reducer.eager):
        if candidate == reducer.case or reducer.offer(candidate):
            return
