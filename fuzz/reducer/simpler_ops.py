"""Puts plain ops in the place of steps that only produce, consume or write, so that one cause ends at one form."""

from collections.abc import Iterator
from dataclasses import replace

from fuzz.case import stand_ins
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Step
from fuzz.eager.arrays import leaf
from fuzz.eager.run import Run
from fuzz.reducer.edits import fresh_name, with_step, with_tensors


def out_of_place(case: Case, eager: Run) -> Iterator[Case]:
    for place, step in enumerate(case.steps):
        if step.writes and not step.name.endswith("__"):
            yield with_step(case, place, replace(step, op=step.op.replace("_.", ".", 1)))


def plain_ops(case: Case, eager: Run) -> Iterator[Case]:
    if len(case.steps) < 2:
        return
    for place, step in reversed(list(enumerate(case.steps))):
        if len(step.outs) == 1 and step.outs[0] in eager.types:
            computed = [name for name in step.operands if name not in case.tensors and name in eager.types]
            yield from _consumers(case, eager, place, computed[0]) if computed else _producers(case, eager, place)


def _consumers(case: Case, eager: Run, place: int, operand: str) -> Iterator[Case]:
    step, is_bool = case.steps[place], eager.types[operand].dtype == "bool"
    family = stand_ins.IN_PLACE if step.writes else stand_ins.ELEMENTWISE
    for op in family[-1:] if is_bool else family[:-1]:
        if op == step.op:
            return
        yield with_step(case, place, Step(step.outs[0], op, [f"%{operand}"]))
    is_view = eager.values[step.outs[0]]._base is not None and any(each.writes for each in case.steps[place + 1 :])
    if is_view and not step.writes:
        yield with_step(case, place, Step(step.outs[0], stand_ins.VIEW, [f"%{operand}", 0, 0]))


def _producers(case: Case, eager: Run, place: int) -> Iterator[Case]:
    """Each gives the value that the step gave, from a new leaf."""
    step, name = case.steps[place], fresh_name(case)
    value = eager.values[step.outs[0]]
    is_bool = kind(eager.types[step.outs[0]].dtype) == "bool"
    role = "constant" if step.outs[0] in case.constants else "input"
    options = [(stand_ins.ELEMENTWISE[-is_bool], ~value if is_bool else -value)]
    if not value.dim():
        options.append((stand_ins.TO_RANK_0[is_bool], value.reshape(1)))
    for op, source in options:
        if op == step.op:
            return
        tensors = {name: leaf(source, role, value.requires_grad)}
        yield with_step(with_tensors(case, tensors), place, Step(step.outs[0], op, [f"%{name}"]))
