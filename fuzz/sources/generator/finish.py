"""Chooses the outputs of a built program, and checks the finished case."""

from dataclasses import replace

from fuzz.case.bodies import without_dead_steps
from fuzz.case.calls import fitted
from fuzz.case.model import Body, Case, CaseError
from fuzz.eager.aliasing import memory_of
from fuzz.eager.run import run_case
from fuzz.sources.generator.builder import Builder
from fuzz.sources.generator.held import with_names_and_layouts
from fuzz.sources.generator.themes.complex_numbers import as_real
from fuzz.sources.generator.values import NONZERO

_MOST_OUTPUTS = 4


def finished(b: Builder) -> Case | None:
    if not b.results or (b.profile.focus and b.profile.focus.isdisjoint(step.op for step in b.steps)):
        return None
    used = {name for step in b.steps for name in step.operands}
    written = {name for step in b.steps if step.writes and b.kept for name in step.outs}  # the base shows the write
    outputs = [value for value in b.results if value.name not in used | written or value.name in b.kept]
    if b.chance(0.12):  # a second consumer
        outputs.insert(0, b.pick(b.results))
    outputs = list({value.name: value for value in outputs}.values())[-_MOST_OUTPUTS:]
    states = {memory_of(value.tensor) for value in b.leaves if b.tensors[value.name].role == "state"}
    outputs = [value for value in outputs if not states or memory_of(value.tensor) not in states]
    for index, output in enumerate(outputs):
        with b.attempt():
            outputs[index] = as_real(b, output) if output.kind == "complex" else output
    if b.gradients:
        outputs = [value for value in outputs if value.tensor.requires_grad]
        for index, output in enumerate(outputs):
            with b.attempt():  # weights each output, since all ones would hide a transposed gradient
                if output.tensor.numel() > 1 or b.flag():
                    outputs[index] = b.add("mul.Tensor", output, b.tensor(output.shape, output.dtype, 1, NONZERO))
    case = fitted(_without_dead_steps(b.case([value.name for value in outputs])))
    if b.profile.picture and next(iter(case.inputs), "") != b.leaves[0].name:
        return None
    return with_names_and_layouts(b, case, b.profile) if case.outputs and _other_runs_work(case) else None


def _without_dead_steps(case: Case) -> Case:
    steps = without_dead_steps(Body([], case.steps, case.outputs)).steps
    needed = {*case.outputs, *(name for step in steps for name in step.operands)}
    return replace(case, tensors={name: tensor for name, tensor in case.tensors.items() if name in needed}, steps=steps)


def _other_runs_work(case: Case) -> bool:
    """Checks the runs that the builder has not made: the backward pass, and the later calls."""
    try:
        if case.states or any(tensor.dynamic for tensor in case.tensors.values()):
            return all(
                output.isfinite().all() and output.numel() for run in run_case(case).later for output in run.outputs
            )
        if case.tracked:
            found = run_case(case).gradients.values()
            return all(gradient is None or gradient.isfinite().all() for gradient in found)
    except CaseError:
        return False
    return True
