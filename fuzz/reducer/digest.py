"""Shortens a real model, whose layers repeat, to a digest that has each distinct kind of step once."""

from collections.abc import Hashable, Iterator
from typing import Any

from fuzz.case.model import Case, Step, is_reference
from fuzz.eager.run import Run
from fuzz.reducer.edits import without_steps

_CONTEXT = 2  # how many producers back count towards a step's kind, since graph passes match short chains
_HEAVY = 2**21  # elements; sending an embedding or a last layer costs more than all other steps together


def digests(case: Case, eager: Run) -> Iterator[Case]:
    """Shorter programs that probably fail in the same way as the whole, cheapest first."""
    producers = {name: index for index, step in enumerate(case.steps) for name in step.outs}
    before = [[producers[name] for name in step.operands if name in producers] for step in case.steps]
    constants = case.constants
    kinds: list[Hashable] = [use_of(step, eager, constants) for step in case.steps]
    for _ in range(_CONTEXT):
        kinds = [
            hash((kind, *(kinds[producer] for producer in indices)))
            for kind, indices in zip(kinds, before, strict=True)
        ]
    kept = set({kind: index for index, kind in reversed(list(enumerate(kinds)))}.values())
    for _ in range(_CONTEXT):
        kept |= {producer for index in kept for producer in before[index]}
    heavy = {index for index in kept if _is_heavy(case.steps[index], eager)}
    for indices in [kept - heavy, heavy] if heavy else [kept]:
        if len(indices) < len(case.steps) and (part := only(case, eager, indices)):
            yield part


def only(case: Case, eager: Run, indices: set[int]) -> Case | None:
    """The case with only the steps at these indices."""
    return without_steps(case, eager, set(range(len(case.steps))) - indices)


def use_of(step: Step, eager: Run, constants: set[str]) -> str:
    """A key that is equal for two steps that differ only in their operands' values."""

    def described(argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(described, argument))
        return (eager.types.get(argument[1:]), argument[1:] in constants) if is_reference(argument) else argument

    return repr((step.op, described(step.args), {key: described(value) for key, value in step.kwargs.items()}))


def _is_heavy(step: Step, eager: Run) -> bool:
    return any(eager.types[name].size > _HEAVY for name in step.operands if name in eager.types)
