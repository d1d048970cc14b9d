"""Chooses a built program's outputs, and checks the whole."""

from dataclasses import replace

from fuzz.case.calls import fitted
from fuzz.case.model import Case, CaseError
from fuzz.eager.aliasing import memory_of
from fuzz.eager.run import run_case
from fuzz.sources.generator.builder import Builder
from fuzz.sources.generator.themes.spectra import as_real
from fuzz.sources.generator.values import NONZERO

_MOST_OUTPUTS = 4


def finished(b: Builder) -> Case | None:
    if not b.results or (b.profile.focus and b.profile.focus.isdisjoint(step.op for step in b.steps)):
        return None
    used = {name for step in b.steps for name in step.operands}
    written = {name for step in b.steps if step.writes and b.kept for name in step.outs}  # the base shows the write
    outputs = [each for each in b.results if each.name not in used | written or each.name in b.kept]
    if b.chance(0.12):  # a second consumer
        outputs.insert(0, b.pick(b.results))
    outputs = list({each.name: each for each in outputs}.values())[-_MOST_OUTPUTS:]
    states = {memory_of(each.tensor) for each in b.leaves if b.tensors[each.name].role == "state"}
    outputs = [each for each in outputs if not states or memory_of(each.tensor) not in states]
    for index, output in enumerate(outputs):
        with b.attempt():
            outputs[index] = as_real(b, output) if output.kind == "complex" else output
    if b.gradients:
        outputs = [each for each in outputs if each.tensor.requires_grad]
        for index, output in enumerate(outputs):
            with b.attempt():  # all-ones would hide a gradient that is transposed
                if output.tensor.numel() > 1 or b.flag():
                    outputs[index] = b.add("mul.Tensor", output, b.tensor(output.shape, output.dtype, 1, NONZERO))
    case = fitted(_without_dead_steps(b.case([each.name for each in outputs])))
    if b.profile.picture and next(iter(case.inputs), "") != b.leaves[0].name:
        return None
    return case if case.outputs and _holds(case) else None


def _without_dead_steps(case: Case) -> Case:
    if any(step.writes for step in case.steps):
        return case
    needed, steps = set(case.outputs), []
    for step in reversed(case.steps):
        if not needed.isdisjoint(step.outs):
            steps.append(step)
            needed.update(step.operands)
    return replace(case, tensors={name: it for name, it in case.tensors.items() if name in needed}, steps=steps[::-1])


def _holds(case: Case) -> bool:
    """Whether the runs that the builder has not made work too: the backward pass, and the further calls."""
    try:
        if case.states or any(tensor.dynamic for tensor in case.tensors.values()):
            return all(each.isfinite().all() and each.numel() for run in run_case(case).later for each in run.outputs)
        if case.tracked:
            found = run_case(case).gradients.values()
            return all(each is None or each.isfinite().all() for each in found)
    except CaseError:
        return False
    return True
