"""Joins the recordings of several calls into one program that reads its sizes as it runs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import torch

from fuzz.backends.interface import Interface
from fuzz.case.model import USER_MODEL, Array, Case, Role, Step
from fuzz.diagnose.model.size_steps import SizeSteps, Versions
from fuzz.eager.arrays import from_torch, leaf, to_torch
from fuzz.eager.operators import SIZE_OP
from fuzz.eager.run import run_once
from fuzz.reducer.edits import with_dynamic_axes, without_unused

#: Reads a size as `len()` and `int()` do: a trace keeps the number, and forgets where it came from.
FIXED_SIZE_OP = "aten.size.int"


def with_dynamic_inputs(case: Case, interface: Interface) -> Case:
    """Gives the inputs the dynamic axes that the user declared to the converter."""
    tensors = dict(case.tensors)
    for (name, tensor), port in zip(case.inputs.items(), interface.inputs, strict=False):
        axes = {str(index): axis.sizes for index, axis in port.axes.items() if index < len(tensor.shape)}
        tensors[name] = replace(tensor, flexible=axes)
    return replace(case, tensors=tensors)


def run_same_ops(cases: Sequence[Case]) -> bool:
    """Whether the model ran the same ops in every call."""
    outlines = [(list(case.tensors), [(step.op, step.out, step.operands) for step in case.steps]) for case in cases]
    return all(outline == outlines[0] for outline in outlines)


def joined(
    cases: Sequence[Case],
    interface: Interface,
    fixed: Collection[int] = (),
    given: Mapping[str, Sequence[Versions]] | None = None,
) -> Case:
    """The `cases` must run the same ops. An argument that differs between them is computed from a tensor's size.

    The steps at the indices in `fixed` read that size with `FIXED_SIZE_OP`. Any other difference becomes an input.
    `given` is as `numbers_given` returns it. With it, a number is computed as the model computed it.
    """
    first, runs = with_dynamic_inputs(cases[0], interface), [run_once(case) for case in cases]
    tensors, steps = dict(first.tensors), list[Step]()
    calls: list[dict[str, Array]] = [{} for _ in cases[1:]]

    def feed(name: str, values: list[torch.Tensor]) -> None:
        later = list(map(from_torch, values[1:]))
        tensors[name] = first.inputs.get(name) or with_dynamic_axes(leaf(values[0], Role.INPUT), later)
        for call, array in zip(calls, later, strict=True):
            call[name] = array

    for name, tensor in first.tensors.items():
        values = [to_torch(case.tensors[name]) for case in cases]
        if tensor.role == Role.INPUT or (tensor.role == Role.CONSTANT and not all(map(values[0].equal, values[1:]))):
            feed(name, values)
    for index, versions in enumerate(zip(*(case.steps for case in cases), strict=True)):
        sources = [*versions[0].operands, *first.inputs, *(name for step in steps[::-1] for name in step.outs)]
        numbers = [number for name in versions[0].outs[:1] for number in (given or {}).get(name, ())]
        sized = SizeSteps(runs, sources, f"size{index}", FIXED_SIZE_OP if index in fixed else SIZE_OP, numbers)
        try:
            steps += sized.computing(versions)
        except (LookupError, ValueError):
            for name in versions[0].outs:
                feed(name, [run.values[name] for run in runs])
    return without_unused(Case(tensors, steps, first.outputs, calls=calls, origin=USER_MODEL))
