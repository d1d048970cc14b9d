"""A real model says the same thing in every layer. Its digest says each thing once."""

from collections.abc import Hashable, Iterator
from typing import Any

from fuzz.case.model import Case, Step, is_reference
from fuzz.eager.run import Run
from fuzz.reducer.edits import without_steps

_CONTEXT = 2  # steps before each that count as part of it, since a pass looks for short chains
_HEAVY = 2**21  # elements; an embedding or a last layer costs more to send than all other steps together


def digests(case: Case, eager: Run) -> Iterator[Case]:
    """Shorter programs that probably fail as the whole does, cheapest first."""
    producers = {name: place for place, step in enumerate(case.steps) for name in step.outs}
    before = [[producers[name] for name in step.operands if name in producers] for step in case.steps]
    constants = case.constants
    kinds: list[Hashable] = [use_of(step, eager, constants) for step in case.steps]
    for _ in range(_CONTEXT):
        kinds = [hash((kind, *(kinds[each] for each in places))) for kind, places in zip(kinds, before, strict=True)]
    kept = set({kind: place for place, kind in reversed(list(enumerate(kinds)))}.values())
    for _ in range(_CONTEXT):
        kept |= {each for place in kept for each in before[place]}
    heavy = {place for place in kept if _is_heavy(case.steps[place], eager)}
    for places in [kept - heavy, heavy] if heavy else [kept]:
        if len(places) < len(case.steps) and (part := only(case, eager, places)):
            yield part


def only(case: Case, eager: Run, places: set[int]) -> Case | None:
    return without_steps(case, eager, set(range(len(case.steps))) - places)


def use_of(step: Step, eager: Run, constants: set[str]) -> str:
    """Equal for two steps that differ in their operands' values alone."""

    def described(argument: Any) -> Any:
        if isinstance(argument, list):
            return list(map(described, argument))
        return (eager.types.get(argument[1:]), argument[1:] in constants) if is_reference(argument) else argument

    return repr((step.op, described(step.args), {key: described(each) for key, each in step.kwargs.items()}))


def _is_heavy(step: Step, eager: Run) -> bool:
    return any(eager.types[name].size > _HEAVY for name in step.operands if name in eager.types)
