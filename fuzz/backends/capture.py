"""Captures a module by tracing or by export, for every backend that starts from one of them."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch.export import exported_program
from torch.utils._pytree import tree_unflatten

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.cpu_account import in_backend
from fuzz.backends.dynamic_shapes import DynamicAxes, DynamicShapes, Ranges
from fuzz.backends.interface import EXPORT, TRACE
from fuzz.backends.messages import Observation, Shortfall
from fuzz.eager.bypass import Bypassing
from fuzz.eager.capturing import nested_for
from fuzz.eager.models import FlatModule
from fuzz.eager.places import line_of_error
from fuzz.eager.structures import output_tensors

_COLLECT = exported_program._collect_all_valid_cia_ops
_composite_ops = functools.cache(_COLLECT)
_NAMES_SHOWN = 8

Inputs = Sequence[torch.Tensor]
#: For each call, its outputs or the exception that it raised.
CallResults = list[Sequence[torch.Tensor] | Exception]


@running(EAGER)
@in_backend()
def trace(module: torch.nn.Module, inputs: Inputs, axes: DynamicAxes = ()) -> Any:
    """A trace accepts any size, so it ignores `axes`. Tracing runs the module, so its buffers are then restored."""
    before = [(buffer, buffer._version, buffer.clone()) for buffer in module.buffers()]
    module, args, _ = _as_written(module, TRACE, inputs)
    program = torch.jit.trace(module, args, check_trace=False)
    for buffer, version, values in before:
        if buffer._version != version:
            buffer.copy_(values)
    return program


@running(EAGER)
@in_backend()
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
    module, args, kwargs = _as_written(module, EXPORT, example)
    # `strict=False` is the default from torch 2.8 on.
    program = torch.export.export(module, args, kwargs, dynamic_shapes=shapes.argument(example), strict=False)
    return _functional(program) if functional else program


def _as_written(module: torch.nn.Module, method: str, inputs: Inputs) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """A user's module is captured with its own signature, unless it needs the wrapper."""
    return module.to_capture(method, inputs) if isinstance(module, FlatModule) else (module, tuple(inputs), {})


@contextlib.contextmanager
def ready_to_capture(module: FlatModule, inputs: Inputs, bypass: Sequence[tuple[str, str]]) -> Iterator[None]:
    """Makes a user's module skip the calls in `bypass`, and undoes what the block writes into the module."""
    if bypass:
        module.around_each_run = contextlib.nullcontext  # `Bypassing` first runs the module with nothing skipped
        module.around_each_run = Bypassing(module, inputs, bypass).replay
    with module.unchanged():
        yield


@running(EAGER)
@in_backend(False)
def run_captured(program: Any, calls: Sequence[Inputs]) -> CallResults:
    """Runs the captured program on torch. A trace can no longer be converted after this."""
    module = program if isinstance(program, torch.jit.ScriptModule) else program.module()
    results: CallResults = []
    with torch.no_grad(), torch.jit.optimized_execution(False):
        for inputs in calls:
            try:
                args, kwargs = _arguments_of(program, inputs)
                results.append([output.clone() for output in output_tensors(module(*args, **kwargs))])
            except Exception as error:
                results.append(error)
    return results


def _arguments_of(program: Any, inputs: Inputs) -> Any:
    if isinstance(program, torch.jit.ScriptModule):
        return nested_for(program, inputs), {}
    return tree_unflatten(inputs, program.call_spec.in_spec)


@running(EAGER)
def additions(module: FlatModule, method: str) -> list[str]:
    """What capturing this module by `TRACE` or `EXPORT` takes beyond a plain call, for `Observation.added`."""
    call, sentences = module.call, []
    if why := module.why_needed(method):
        outputs = [name or f"output{index}" for index, name in enumerate(call.output_names)]
        text = (
            f"{method.capitalize()} needs a wrapper, since your module {why}. The one that was used, and that "
            f"`--fix` writes, takes {_listed(call.input_names)} and returns {_listed(outputs)}."
        )
        fixed = [path for path, leaf in call.leaves.items() if path not in call.tensors and leaf is not None]
        if fixed:
            text += f" It keeps {_listed(call.names_of(fixed))} as in your example."
        if call.left_out:
            text += f" It leaves out {_listed(['.'.join(map(str, path)) for path in call.left_out])}: not a tensor."
        sentences.append(text)
    if method == EXPORT and len(set(map(id, call.tensors.values()))) < len(call.tensors):
        sentences.append(
            "Your example passes one tensor for several inputs, which export may take for one input. "
            "Each was given a copy, as in the script that `--fix` writes."
        )
    return sentences


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return f"({', '.join(names[:_NAMES_SHOWN])}{more})"


def not_captured(error: Exception) -> Observation:
    cause = (str(error).strip().splitlines() or [""])[0][:200]
    where = f", at {line}" if (line := line_of_error(error)) else ""
    gap = f"torch cannot capture the program{where}: {type(error).__name__}: {cause}"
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
