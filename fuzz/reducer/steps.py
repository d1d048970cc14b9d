"""Removes steps and outputs."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import replace

from fuzz.case.model import Case
from fuzz.eager.dependencies import dependencies_of
from fuzz.eager.run import Run
from fuzz.reducer.edits import keep_steps
from fuzz.reducer.engine import Reducer


def cut_to_the_fault(reducer: Reducer, subject: str) -> None:
    """Bisects for the first failing step, then keeps the few before it that matter. Takes O(log steps) runs."""
    case, eager = reducer.case, reducer.eager
    if subject in case.outputs:
        alone = replace(case, outputs=[subject])
        reducer.offer(replace(keep_steps(alone, eager, dependencies_of(case, eager, [subject])), outputs=[subject]))
    case, eager = reducer.case, reducer.eager
    # The reducer keeps each prefix that fails, so the search leaves it with the shortest one.
    lengths = range(len(case.steps) - 1, 0, -1)
    bisect_left(lengths, True, key=lambda length: not reducer.offer(keep_steps(case, eager, range(length))))
    case, eager = reducer.case, reducer.eager
    if not case.steps:
        return
    nearest = _nearest_first(case, eager)
    count = 1
    while not reducer.offer(keep_steps(case, eager, set(nearest[:count]))) and count < len(nearest):
        count *= 2


def _nearest_first(case: Case, eager: Run) -> list[int]:
    """The indices of the steps that the last step depends on, nearest first."""
    last = len(case.steps) - 1
    producers = {name: index for index, step in enumerate(case.steps) for name in step.outs}
    queue = [last]
    for index in queue:
        found = {producers[name] for name in case.steps[index].operands if name in producers} - set(queue)
        queue += sorted(found, reverse=True)
    return queue + sorted(dependencies_of(case, eager, case.steps[last].outs) - set(queue), reverse=True)


def drop_steps(case: Case, eager: Run) -> Iterator[Case]:
    count = len(case.steps)
    size = count // 2 if count > 6 else 1
    while size and count > 1:
        for start in range(0, count, size):
            yield keep_steps(case, eager, set(range(count)) - set(range(start, start + size)))
        size //= 2


def drop_outputs(case: Case, eager: Run) -> Iterator[Case]:
    if len(case.outputs) < 2:
        return
    singles = [[name] for name in reversed(case.outputs)]
    others = [[other for other in case.outputs if other != name] for name in case.outputs] if len(singles) > 2 else []
    for outputs in singles + others:
        indices = dependencies_of(case, eager, outputs)
        yield replace(case, steps=[step for index, step in enumerate(case.steps) if index in indices], outputs=outputs)


def bypass_steps(case: Case, eager: Run) -> Iterator[Case]:
    """Removes a step, and passes its operand straight to its consumers."""
    for index, step in enumerate(case.steps):
        computed = [name for name in step.operands if name not in case.tensors and name in eager.types]
        if len(step.outs) != 1 or not computed:
            continue
        old, new = step.outs[0], computed[0]
        rest = case.steps[:index] + case.steps[index + 1 :]
        steps = [other.substitute({old: f"%{new}"}) for other in rest]
        yield replace(case, steps=steps, outputs=list(dict.fromkeys(new if n == old else n for n in case.outputs)))
