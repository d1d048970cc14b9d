"""Captures a module by tracing or by export, for every backend that starts from one of them."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any
from unittest import mock

import torch
from torch.export import exported_program

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.interface import Axis
from fuzz.backends.messages import Observation, Shortfall
from fuzz.case.model import Tensor

_COLLECT = exported_program._collect_all_valid_cia_ops
_composite_ops = functools.cache(_COLLECT)


#: For each input, its flexible axes by their place.
Flexible = Sequence[Mapping[int, Axis]]


def flexible_axes(tensor: Tensor, later: Sequence[Sequence[int]]) -> dict[int, Axis]:
    """`later` has the tensor's shape in each further call."""
    ranges = {axis: {"min": 1, "max": max(size, tensor.shape[int(axis)])} for axis, size in tensor.dynamic.items()}
    return {
        int(axis): Axis("s" + "_".join(str(shape[int(axis)]) for shape in (tensor.shape, *later)), sizes)
        for axis, sizes in (ranges | tensor.flexible).items()
    }


@running(EAGER)
def trace(module: torch.nn.Module, inputs: Sequence[torch.Tensor], flexible: Flexible = ()) -> Any:
    """A trace takes any size. Tracing runs the module, so its buffers are put back as they were."""
    before = [(buffer, buffer._version, buffer.clone()) for buffer in module.buffers()]
    program = torch.jit.trace(module, tuple(inputs), check_trace=False)
    for buffer, version, values in before:
        if buffer._version != version:
            buffer.copy_(values)
    return program


@running(EAGER)
def export(
    module: torch.nn.Module, inputs: Sequence[torch.Tensor], flexible: Flexible = (), loosely: bool = False
) -> Any:
    """With `loosely`, export may narrow a range rather than refuse it; the program then refuses the other sizes."""
    shapes: Any = torch.export.ShapesCollection()
    for tensor, axes in zip(inputs, flexible, strict=False):
        if axes:
            shapes[tensor] = {
                place: torch.export.Dim.DYNAMIC if loosely else _dimension(axis) for place, axis in axes.items()
            }
    shapes = shapes if any(flexible) else None
    return _functional(torch.export.export(module, tuple(inputs), dynamic_shapes=shapes, strict=False))  # as from 2.8


@running(EAGER)
def run_captured(program: Any, calls: Sequence[Sequence[torch.Tensor]]) -> list[Sequence[torch.Tensor] | Exception]:
    """What torch's own capture gives for each call, or raises. A trace no longer converts after this."""
    module = program if isinstance(program, torch.jit.ScriptModule) else program.module()
    results: list[Sequence[torch.Tensor] | Exception] = []
    with torch.no_grad(), torch.jit.optimized_execution(False):
        for inputs in calls:
            try:
                results.append([each.clone() for each in module(*inputs)])
            except Exception as error:
                results.append(error)
    return results


def not_captured(error: Exception) -> Observation:
    cause = (str(error).strip().splitlines() or [""])[0][:200]
    gap = f"torch cannot capture the program: {type(error).__name__}: {cause}"
    return Observation(gap=gap, shortfall=Shortfall.CAPTURE)


def _dimension(axis: Axis) -> Any:
    return torch.export.Dim(axis.name, min=axis.least if axis.least > 1 else None, max=axis.most)


def _functional(program: Any) -> Any:
    """`run_decompositions({})`, mostly three times as fast.

    That lists every composite op and overrides each one's kernels, to keep them whole. Only the graph's own need it,
    unless some op is rewritten all the same, and then the work is done in full.
    """
    before = operators(program)
    if not any(each._schema.is_mutable for each in before):
        needed = _composite_ops() & set(before)
        with mock.patch.object(exported_program, _COLLECT.__name__, lambda: set(needed)):
            quick = program.run_decompositions({})
        if operators(quick) == before:
            return quick
    with mock.patch.object(exported_program, _COLLECT.__name__, lambda: set(_composite_ops())):
        return program.run_decompositions({})


def operators(program: Any) -> list[Any]:
    return [node.target for node in program.graph.nodes if isinstance(node.target, torch._ops.OpOverload)]


FRONTENDS = {"trace": trace, "export": export}
