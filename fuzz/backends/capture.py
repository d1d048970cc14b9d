"""Captures a module by tracing or by export, for every backend that starts from one of them."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch.export import exported_program

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.dynamic_shapes import DynamicAxes, DynamicShapes, Ranges
from fuzz.backends.messages import Observation, Shortfall
from fuzz.eager.bypass import Bypassing
from fuzz.eager.models import FlatModule

_COLLECT = exported_program._collect_all_valid_cia_ops
_composite_ops = functools.cache(_COLLECT)

Inputs = Sequence[torch.Tensor]
#: For each call, its outputs or the exception that it raised.
CallResults = list[Sequence[torch.Tensor] | Exception]


@running(EAGER)
def trace(module: torch.nn.Module, inputs: Inputs, axes: DynamicAxes = ()) -> Any:
    """A trace accepts any size, so it ignores `axes`. Tracing runs the module, so its buffers are then restored."""
    before = [(buffer, buffer._version, buffer.clone()) for buffer in module.buffers()]
    program = torch.jit.trace(module, tuple(inputs), check_trace=False)
    for buffer, version, values in before:
        if buffer._version != version:
            buffer.copy_(values)
    return program


@running(EAGER)
def export(
    module: torch.nn.Module,
    inputs: Inputs,
    axes: DynamicAxes = (),
    *,
    later: Sequence[Inputs] = (),
    ranges: Ranges = Ranges.EXACT,
    functional: bool = True,
) -> Any:
    """Exports the module for `inputs`, and for the further calls in `later`.

    With `functional`, the program has been through `run_decompositions({})`. A stack that decomposes programs itself
    takes them without that.
    """
    calls = [inputs, *later]
    shapes = DynamicShapes([[tensor.shape for tensor in call] for call in calls], axes, ranges)
    example = tuple(calls[shapes.example])
    # `strict=False` is the default from torch 2.8 on.
    program = torch.export.export(module, example, dynamic_shapes=shapes.argument(example), strict=False)
    return _functional(program) if functional else program


@contextlib.contextmanager
def ready_to_capture(module: FlatModule, inputs: Inputs, bypass: Sequence[tuple[str, str]]) -> Iterator[None]:
    """Makes a user's module skip the calls in `bypass`, and undoes what the block writes into the module."""
    if bypass:
        module.around_each_run = contextlib.nullcontext  # `Bypassing` first runs the module with nothing skipped
        module.around_each_run = Bypassing(module, inputs, bypass).replay
    with module.unchanged():
        yield


@running(EAGER)
def run_captured(program: Any, calls: Sequence[Inputs]) -> CallResults:
    """Runs the captured program on torch. A trace can no longer be converted after this."""
    module = program if isinstance(program, torch.jit.ScriptModule) else program.module()
    results: CallResults = []
    with torch.no_grad(), torch.jit.optimized_execution(False):
        for inputs in calls:
            try:
                results.append([output.clone() for output in module(*inputs)])
            except Exception as error:
                results.append(error)
    return results


def not_captured(error: Exception) -> Observation:
    cause = (str(error).strip().splitlines() or [""])[0][:200]
    gap = f"torch cannot capture the program: {type(error).__name__}: {cause}"
    return Observation(gap=gap, shortfall=Shortfall.CAPTURE)


def _functional(program: Any) -> Any:
    """The same as `run_decompositions({})`, and usually three times as fast.

    Torch overrides the kernels of every composite op, to keep it from being decomposed. Only the ops in the graph need
    that. If the shortcut changes any op, the full version is run instead.
    """
    before = operators(program)
    if not any(op._schema.is_mutable for op in before):
        needed = _composite_ops() & set(before)
        with mock.patch.object(exported_program, _COLLECT.__name__, lambda: set(needed)):
            quick = program.run_decompositions({})
        if operators(quick) == before:
            return quick
    with mock.patch.object(exported_program, _COLLECT.__name__, lambda: set(_composite_ops())):
        return program.run_decompositions({})


def operators(program: Any) -> list[Any]:
    return [node.target for node in program.graph.nodes if isinstance(node.target, torch._ops.OpOverload)]
