"""Finds the values that may not take any data: positions, counts, sorted edges, and the operands of a division."""

from fuzz.case.model import Case, Step, references
from fuzz.eager.operators import named_arguments

#: Arguments whose values must be positions, counts or in order. Eager does not check all of that, and may crash.
_STRUCTURAL = frozenset(
    """
    index indices offsets repeats target sorted_sequence sorter boundaries bins tensor_indices_or_sections lengths
    batch_sizes
    """.split()
)
#: Ops that size their result by the values of their first operand.
_SIZED_BY_VALUES = frozenset({"bincount", "one_hot"})
_DIVISIONS = frozenset({"div", "divide", "floor_divide", "fmod", "remainder"})


def structural_values(case: Case) -> set[str]:
    """The values that are positions or counts, and all that they are computed from."""
    names: set[str] = set()
    for step in reversed(case.steps):
        if step.name in _SIZED_BY_VALUES or not names.isdisjoint([*step.outs, *step.operands[: step.writes]]):
            names.update(step.operands)
        for parameter, argument in named_arguments(step).items():
            if parameter in _STRUCTURAL:
                names.update(references(argument))
    return names


def divides(step: Step) -> bool:
    """Such a step kills the process if it divides the lowest integer by -1."""
    return step.name.strip("_") in _DIVISIONS
