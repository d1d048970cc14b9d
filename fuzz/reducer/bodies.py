"""Passes that remove control flow, or else make its bodies small."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fuzz.case.bodies import body_operands, carried_count, inner_name, plainly_named, without_dead_steps
from fuzz.case.model import COND, Body, Case, Step
from fuzz.case.stand_ins import ELEMENTWISE
from fuzz.eager.run import Run
from fuzz.reducer.edits import with_step

_TURNS = (1, 2, 4)  # how far a loop is unrolled; a fault that needs neither the loop nor its last turn shows by then


def inlined(case: Case, eager: Run) -> Iterator[Case]:
    """Puts the steps of a branch in place of a `cond`, and those of a few turns or of the condition for a loop."""
    for index, step in _with_bodies(case):
        choices = [[0], [1]] if step.op == COND else [*([1] * turns for turns in _TURNS), [1, 0]]
        for calls in choices:
            yield _with_calls_inlined(case, index, calls)


def _with_calls_inlined(case: Case, index: int, calls: Sequence[int]) -> Case:
    step, taken = case.steps[index], {*case.tensors, *(name for step in case.steps for name in step.outs)}
    unused = (name for name in map("v{}".format, itertools.count()) if name not in taken)
    operands, steps, results, shown = body_operands(step), list[Step](), list[str](), list[str]()
    for call in calls:
        body = step.bodies[call]
        names = dict(zip(body.inputs, operands, strict=True))
        names |= {name: next(unused) for inner in body.steps for name in inner.outs}
        steps += [inner.renamed(names) for inner in body.steps]
        if step.op != COND and call == 0:
            shown = [names[body.outputs[0]]]
        else:
            results = [names[name] for name in body.outputs]
            operands = [*results, *operands[len(results) :]]
    as_before = dict(zip(results, step.outs, strict=True))
    steps = [inner.renamed(as_before) for inner in steps]
    read = _read(case)
    unread = [name for name in step.outs if name not in read]  # a body computed those too
    outputs = [*case.outputs, *shown, *unread]
    return replace(case, steps=[*case.steps[:index], *steps, *case.steps[index + 1 :]], outputs=outputs)


def smaller_bodies(case: Case, eager: Run) -> Iterator[Case]:
    for index, step in _with_bodies(case):
        for smaller in itertools.chain(_fewer_results(case, step), _plainer_bodies(step, eager.types.get)):
            yield with_step(case, index, _without_unused_operands(smaller))


def _with_bodies(case: Case) -> list[tuple[int, Step]]:
    return [(index, step) for index, step in enumerate(case.steps) if step.bodies]


def _fewer_results(case: Case, step: Step) -> Iterator[Step]:
    """Drops a result that nothing reads. A loop then takes that value as an operand which stays as it is."""
    read = _read(case)
    for place in (place for place, name in enumerate(step.outs) if name not in read and len(step.outs) > 1):
        outs = _without(step.outs, place)
        if step.op == COND:
            bodies = [replace(body, outputs=_without(body.outputs, place)) for body in step.bodies]
            yield replace(step, out=outs, bodies=bodies)
            continue
        condition, turn = (
            replace(body, inputs=[*_without(body.inputs, place), body.inputs[place]]) for body in step.bodies
        )
        args = [_without(step.args[0], place), [*step.args[1], step.args[0][place]]]
        yield replace(
            step, out=outs, args=args, bodies=[condition, replace(turn, outputs=_without(turn.outputs, place))]
        )


def _plainer_bodies(step: Step, type_of: Callable[[str], object]) -> Iterator[Step]:
    """`type_of` takes the names that hold where the step is, and gives None for a value that is no tensor."""
    for index, body in enumerate(step.bodies):
        for other in _plainer(body, functools.partial(_type_inside, step, index, type_of)):
            yield replace(step, bodies=[other if at == index else own for at, own in enumerate(step.bodies)])


def _type_inside(step: Step, index: int, type_of: Callable[[str], object], name: str) -> object:
    outer = dict(zip(step.bodies[index].inputs, body_operands(step), strict=True))
    return type_of(outer.get(name) or inner_name(step, index, name))


def _plainer(body: Body, type_of: Callable[[str], object]) -> Iterator[Body]:
    """Bypasses one step, replaces it by a plain op on one of its operands, or makes its own bodies plainer."""
    for place, inner in reversed(list(enumerate(body.steps))):
        before, after, result = body.steps[:place], body.steps[place + 1 :], inner.outs[0] if inner.outs else ""
        for operand in (name for name in inner.operands if type_of(name) and type_of(name) == type_of(result)):
            outputs = [operand if name == result else name for name in body.outputs]
            bypassed = Body(body.inputs, [*before, *(later.renamed({result: operand}) for later in after)], outputs)
            plain = [Step(result, op, [f"%{operand}"]) for op in ELEMENTWISE if inner.op not in ELEMENTWISE]
            yield from filter(_is_closed, [bypassed, *(replace(body, steps=[*before, new, *after]) for new in plain)])
        for smaller in _plainer_bodies(inner, type_of):
            yield replace(body, steps=[*before, _without_unused_operands(smaller), *after])


def _without_unused_operands(step: Step) -> Step:
    """A loop keeps all that it carries, and a `cond` one operand."""
    bodies = list(map(without_dead_steps, step.bodies))
    first = 0 if step.op == COND else carried_count(step)

    def is_read(place: int) -> bool:
        return any(body.inputs[place] in _read(body) for body in bodies)

    kept = [place for place in range(len(bodies[0].inputs)) if place < first or is_read(place)] or [0]
    bodies = [plainly_named(replace(body, inputs=[body.inputs[place] for place in kept])) for body in bodies]
    return replace(step, args=[step.args[0], [step.args[1][place - first] for place in kept[first:]]], bodies=bodies)


def _names(body: Body) -> list[str]:
    return [*body.inputs, *(name for step in body.steps for name in step.outs)]


def _is_closed(body: Body) -> bool:
    """False if it uses a further result of a step that is gone."""
    return _read(body) <= {*_names(body)}


def _read(program: Case | Body) -> set[str]:
    return {*program.outputs, *(name for step in program.steps for name in step.operands)}


def _without(items: Sequence[str], place: int) -> list[str]:
    return [*items[:place], *items[place + 1 :]]
