"""Does what `Request.cut` asks for, to a TorchScript module or an exported program."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any
from unittest import mock

import torch
from torch.fx.proxy import TracerBase

from fuzz.backends.attribution import EAGER, running
from fuzz.backends.calls import torch_calls
from fuzz.backends.capture import not_captured
from fuzz.backends.cutting.exported import ExportedGraph
from fuzz.backends.cutting.request import Cut
from fuzz.backends.cutting.script import ScriptGraph
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, Request
from fuzz.eager.arrays import from_torch

#: Takes a program and the tensors of a call, and returns the program's inputs, in its own order.
InputsOf = Callable[[Any, Sequence[torch.Tensor]], Sequence[Any]]


def cut_as_requested(
    capture: Callable[[], Any], request: Request, inputs_of: InputsOf = lambda program, call: call
) -> Any:
    """The captured program, cut in place. Raises `Stopped` with the reply, if the request asks for no conversion."""
    if request.cut is None:
        return capture()
    # Export notes only the frames of `forward` methods for a node, and the user's line may be in any function.
    with mock.patch.object(TracerBase, "_filter_traceback_frames", lambda tracer, frames: frames, create=True):
        program = capture()
    try:
        reply = _apply(request.cut, program, request, inputs_of)
    except Exception as error:
        reply = not_captured(error)
    if reply is not None:
        raise Stopped(reply)
    return program


@running(EAGER)
def _apply(cut: Cut, program: Any, request: Request, inputs_of: InputsOf) -> Observation | None:
    is_script = isinstance(program, torch.jit.ScriptModule)
    if is_script and cut.inlined:
        return Observation(gap="a body of TorchScript, which cannot be inlined")
    graph = ScriptGraph(program) if is_script else ExportedGraph(program, cut.inlined)
    ops = graph.ops()
    if cut.ops is None:
        return Observation(ops=ops)
    producers = graph.keep_first(cut.ops)
    if cut.on_torch is None:
        return None
    function = graph.on_torch()
    with torch.no_grad(), torch.jit.optimized_execution(False):
        for inputs in torch_calls(request)[: cut.on_torch + 1]:  # the earlier calls may leave a state
            outputs = function(*filter(torch.is_tensor, inputs_of(program, inputs)))
    kept = [
        replace(op, outputs=[output for output, producer in enumerate(producers) if producer == index])
        for index, op in enumerate(ops[: cut.ops])
    ]
    return Observation(ops=kept, captured=list(map(from_torch, outputs)))
