"""Which steps of a case a value is computed from."""

from collections.abc import Iterable

from fuzz.case.model import Case
from fuzz.eager.aliasing import memory_of
from fuzz.eager.run import Run


def dependencies_of(case: Case, eager: Run, names: Iterable[str]) -> set[int]:
    """The indices of the steps that these values depend on, including in-place writes to their memory."""
    needed, indices = set(names), set()
    memory = {name: memory_of(eager.values[name]) for name in eager.types}
    for index, step in reversed(list(enumerate(case.steps))):
        written = memory.get(step.operands[0]) if step.writes and step.operands else None
        if not needed.isdisjoint(step.outs) or (written and any(memory.get(name) == written for name in needed)):
            indices.add(index)
            needed.update(step.operands)
    return indices
