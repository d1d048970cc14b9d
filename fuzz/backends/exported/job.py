"""A request as an exported program and the calls to make of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export.graph_signature import InputKind, TensorArgument

from fuzz.backends import capture
from fuzz.backends.attribution import EAGER, running
from fuzz.backends.calls import dynamic_axes_of, torch_calls
from fuzz.backends.dynamic_shapes import Ranges
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, Request
from fuzz.eager.arrays import from_torch
from fuzz.eager.models import load_model
from fuzz.eager.module import CaseModule
from fuzz.eager.recording import state_name

STEP = "step"  # in a node's custom metadata: the index of the case's step that the node comes from


@dataclass
class Job:
    request: Request
    program: Any
    buffers: Mapping[str, str] = field(default_factory=dict)  # for a case: each state's buffer name in the module
    as_given: bool = False  # the user has exported it
    captured: capture.CallResults | None = None  # each call's results on torch, after decomposition

    def calls(self) -> list[list[torch.Tensor]]:
        return torch_calls(self.request)

    def note_decomposed(self, program: Any) -> None:
        """Runs the decomposed program on torch, so that torch's faults and narrowed ranges are not the stack's."""
        if self.captured is None and (self.request.diagnose or self.request.calls):
            self.captured = self.on_torch(program)

    def on_torch(self, program: Any) -> capture.CallResults | None:
        """Runs the calls and restores the buffers. None for a user's own program, whose arguments may be nested."""
        if self.as_given:
            return None
        written = [(buffer, buffer.clone()) for buffer in written_buffers(program).values()]
        results = capture.run_captured(program, self.calls())
        for buffer, values in written:
            buffer.detach().copy_(values)
        return results

    def observation(self, outputs: Sequence[Any], kept: Mapping[str, torch.Tensor]) -> Observation:
        """`kept` has each buffer that the program writes into. Other buffers are constants."""
        states = self.request.case.states
        if self.request.model:
            after = {
                state_name(name): from_torch(buffer) for name, buffer in kept.items() if state_name(name) in states
            }
        else:
            after = {
                name: from_torch(kept[buffer]) if buffer in kept else states[name]
                for name, buffer in self.buffers.items()
            }
        return Observation([from_torch(output) for output in outputs if isinstance(output, torch.Tensor)], states=after)


def written_buffers(program: Any) -> dict[str, torch.Tensor]:
    """The buffers that a functional program writes, in the order of its inputs."""
    signature, held = program.graph_signature, dict(program.named_buffers())
    written = set(signature.buffers_to_mutate.values())
    return {name: held[name] for name in signature.inputs_to_buffers.values() if name in written}


@running(EAGER)
def job_of(request: Request) -> Job:
    """Exports the request's case or model. Raises `Stopped` if torch cannot."""
    try:
        return _for_model(request) if request.model else _for_case(request)
    except Stopped:
        raise
    except Exception as error:
        raise Stopped(capture.not_captured(error)) from None


def _for_case(request: Request) -> Job:
    module = CaseModule(request.case)
    module.around_step = lambda index: torch.fx.traceback.annotate({STEP: index})
    with torch.fx.traceback.preserve_node_meta():  # otherwise export drops the annotations
        program = _exported(module, request)
    return Job(request, program, {name: module.buffer_names[name] for name in request.case.states})


def _for_model(request: Request) -> Job:
    model = load_model(request.model)
    if isinstance(model.captured, torch.export.ExportedProgram):
        fed = (spec.arg for spec in model.captured.graph_signature.input_specs if spec.kind == InputKind.USER_INPUT)
        if all(isinstance(argument, TensorArgument) for argument in fed):
            return Job(request, model.captured, as_given=True)
    with capture.ready_to_capture(model.module, torch_calls(request)[0], request.bypass):
        return Job(request, _exported(model.module, request))


def _exported(module: torch.nn.Module, request: Request) -> Any:
    first, *later = torch_calls(request)
    return capture.export(module, first, dynamic_axes_of(request), later=later, ranges=Ranges.BOUNDED, functional=False)
