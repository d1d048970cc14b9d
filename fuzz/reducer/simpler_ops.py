"""Passes that replace incidental steps by standard ops, so that cases with one cause reduce to the same form."""

from collections.abc import Iterator
from dataclasses import replace

from fuzz.case import stand_ins
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Step, Tensor
from fuzz.eager.arrays import leaf
from fuzz.eager.run import Run
from fuzz.reducer.edits import fresh_name, with_step, with_tensors


def out_of_place(case: Case, eager: Run) -> Iterator[Case]:
    for index, step in enumerate(case.steps):
        if step.writes and not step.name.endswith("__"):
            yield with_step(case, index, replace(step, op=step.op.replace("_.", ".", 1)))


def plain_ops(case: Case, eager: Run) -> Iterator[Case]:
    needed = {name for step in case.steps for name in step.operands} | set(case.outputs)
    for index, step in reversed(list(enumerate(case.steps))):
        outs = [name for name in step.outs if name in needed] or step.outs
        if len(outs) != 1 or outs[0] not in eager.types:
            continue
        single = with_step(case, index, replace(step, out=outs[0]))
        computed = [name for name in step.operands if name not in case.tensors and name in eager.types]
        if computed:
            yield from _consumers(single, eager, index, computed[0])
        elif len(case.steps) > 1:
            yield from _producers(single, eager, index)
        elif step.op not in stand_ins.ELEMENTWISE:  # perhaps any op would do, and a leaf is at fault
            for name in _unusual_leaves(case, eager):
                op = stand_ins.ELEMENTWISE[-1 if case.tensors[name].dtype == "bool" else 0]
                yield with_step(case, index, Step(outs[0], op, [f"%{name}"]))


def _unusual_leaves(case: Case, eager: Run) -> list[str]:
    """One leaf of each unusual kind. The worker's trivial case has already shown that a usual leaf works."""

    def kind_of(name: str, tensor: Tensor) -> tuple[str, bool, bool, bool, bool]:
        is_finite = bool(eager.values[name].isfinite().all())
        return tensor.dtype, bool(tensor.size), 0 < len(tensor.shape) < 5, is_finite, tensor.strides is None

    usual = ("float32", True, True, True, True)
    kinds = {kind_of(name, tensor): name for name, tensor in reversed(case.tensors.items())}
    return [name for key, name in kinds.items() if key != usual]


def computed_scalars(case: Case, eager: Run) -> Iterator[Case]:
    """Replaces a 0-dim constant by a reduction of an input, which a converter cannot fold away."""
    constants = case.constants
    for step in case.steps:
        name, source = step.operands[0] if step.operands else "", fresh_name(case)
        if name in case.tensors and not case.tensors[name].shape and constants.issuperset(step.operands):
            tensors = {key: tensor for key, tensor in case.tensors.items() if key != name}
            tensors[source] = case.tensors[name].as_input().reshaped([1])
            total = Step(name, stand_ins.TO_RANK_0[case.tensors[name].dtype == "bool"], [f"%{source}"])
            yield replace(case, tensors=tensors, steps=[total, *case.steps])


def _consumers(case: Case, eager: Run, index: int, operand: str) -> Iterator[Case]:
    """Candidates in which a standard op consumes `operand` instead of the step at `index`."""
    step, is_bool = case.steps[index], eager.types[operand].dtype == "bool"
    standard_ops = stand_ins.IN_PLACE if step.writes else stand_ins.ELEMENTWISE
    for op in standard_ops[-1:] if is_bool else standard_ops[:-1]:
        if op == step.op:
            return
        yield with_step(case, index, Step(step.outs[0], op, [f"%{operand}"]))
    is_view = eager.values[step.outs[0]]._base is not None and any(later.writes for later in case.steps[index + 1 :])
    if is_view and not step.writes:
        yield with_step(case, index, Step(step.outs[0], stand_ins.VIEW, [f"%{operand}", 0, 0]))


def _producers(case: Case, eager: Run, index: int) -> Iterator[Case]:
    """Candidates in which a standard op on a new leaf replaces the step at `index`, with the same value if possible."""
    step, name = case.steps[index], fresh_name(case)
    value = eager.values[step.outs[0]]
    is_bool = kind(eager.types[step.outs[0]].dtype) == "bool"
    role = "constant" if step.outs[0] in case.constants else "input"
    options = [(stand_ins.ELEMENTWISE[-1 if is_bool else 0], ~value if is_bool else -value)]
    if not is_bool and not value.any():  # zeros would hide most writes
        options.append((stand_ins.ELEMENTWISE[0], value + 2))
    if not value.dim():
        options.append((stand_ins.TO_RANK_0[is_bool], value.reshape(1)))
    for op, source in options:
        if op == step.op:
            return
        tensors = {name: leaf(source, role, value.requires_grad)}
        yield with_step(with_tensors(case, tensors), index, Step(step.outs[0], op, [f"%{name}"]))
