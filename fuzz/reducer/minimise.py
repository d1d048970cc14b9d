"""The order of the passes."""

from fuzz.case.model import Case
from fuzz.reducer import arguments, numbers, shapes, simpler_ops, steps
from fuzz.reducer.engine import Predicate, Reducer

_STRUCTURE = (steps.drop_outputs, steps.drop_steps, steps.bypass_steps, simpler_ops.out_of_place)
_TRAITS = (
    shapes.no_empty_axes,
    arguments.plain_leaves,
    simpler_ops.computed_scalars,
    arguments.plain_dtypes,
    arguments.fewer_arguments,
    arguments.positive_axes,
    simpler_ops.plain_ops,
)


def minimise(case: Case, holds: Predicate, subject: str = "") -> Case:
    """A smaller case for which `holds` is still true, with its names unchanged. `subject` is an output that differs.

    Steps and traits decide the signature, so they are reduced until nothing changes. Sizes and values only make the
    case easier to read, and get one round.
    """
    reducer = Reducer(case, holds)
    steps.cut_to_the_fault(reducer, subject)
    reducer.exhaust(*_STRUCTURE)
    while reducer.exhaust(*_TRAITS) and reducer.exhaust(*_STRUCTURE):
        pass
    reducer.exhaust(arguments.no_defaults, shapes.smaller_sizes, shapes.lower_ranks)
    for candidate in numbers.plain_values(reducer.case, reducer.eager):
        if candidate == reducer.case or reducer.offer(candidate):
            break
    return reducer.case
