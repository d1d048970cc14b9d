"""A request as an exported program and the calls to make of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.export.graph_signature import InputKind, TensorArgument

from fuzz.backends import capture
from fuzz.backends.attribution import EAGER, running
from fuzz.backends.calls import flexible_of, torch_calls
from fuzz.backends.dynamic_shapes import Ranges
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, Request
from fuzz.eager.arrays import from_torch
from fuzz.eager.models import load_model
from fuzz.eager.module import CaseModule
from fuzz.eager.recording import state_name

STEP = "step"  # in a node's custom metadata: the place of the case's step that it comes from


@dataclass
class Job:
    request: Request
    program: Any
    buffers: Mapping[str, str] = field(default_factory=dict)  # by the case's name for each state, if it is a case
    as_given: bool = False  # the user has exported it
    captured: capture.CallResults | None = None  # what each call gives once torch has done its part

    def calls(self) -> list[list[torch.Tensor]]:
        return torch_calls(self.request)

    def note_decomposed(self, program: Any) -> None:
        """Decompositions are torch's work too. Export may also have narrowed the sizes that the program takes."""
        if self.captured is None and (self.request.diagnose or self.request.calls):
            self.captured = self.on_torch(program)

    def on_torch(self, program: Any) -> capture.CallResults | None:
        """Its buffers are put back as they were. None for a user's own program, whose arguments need not be flat."""
        if self.as_given:
            return None
        written = [(buffer, buffer.clone()) for buffer in written_buffers(program).values()]
        results = capture.run_captured(program, self.calls())
        for buffer, values in written:
            buffer.detach().copy_(values)
        return results

    def observation(self, outputs: Sequence[Any], kept: Mapping[str, torch.Tensor]) -> Observation:
        """`kept` has each buffer that the program writes into. Any other is one of its constants."""
        states = self.request.case.states
        if self.request.model:
            after = {state_name(name): from_torch(each) for name, each in kept.items() if state_name(name) in states}
        else:
            after = {name: from_torch(kept[it]) if it in kept else states[name] for name, it in self.buffers.items()}
        return Observation([from_torch(each) for each in outputs if isinstance(each, torch.Tensor)], states=after)


def written_buffers(program: Any) -> dict[str, torch.Tensor]:
    """In the order in which the program takes them. It must be functional."""
    signature, held = program.graph_signature, dict(program.named_buffers())
    written = set(signature.buffers_to_mutate.values())
    return {name: held[name] for name in signature.inputs_to_buffers.values() if name in written}


@running(EAGER)
def job_of(request: Request) -> Job:
    """Raises `Stopped`."""
    try:
        return _for_model(request) if request.model else _for_case(request)
    except Stopped:
        raise
    except Exception as error:
        raise Stopped(capture.not_captured(error)) from None


def _for_case(request: Request) -> Job:
    module = CaseModule(request.case)
    module.around_step = lambda place: torch.fx.traceback.annotate({STEP: place})
    with torch.fx.traceback.preserve_node_meta():  # without which export drops the annotations
        program = _exported(module, request)
    return Job(request, program, {name: module.buffer_names[name] for name in request.case.states})


def _for_model(request: Request) -> Job:
    model = load_model(request.model)
    if isinstance(model.captured, torch.export.ExportedProgram):
        fed = (each.arg for each in model.captured.graph_signature.input_specs if each.kind == InputKind.USER_INPUT)
        if all(isinstance(each, TensorArgument) for each in fed):
            return Job(request, model.captured, as_given=True)
    with capture.ready_to_capture(model.module, torch_calls(request)[0], request.bypass):
        return Job(request, _exported(model.module, request))


def _exported(module: torch.nn.Module, request: Request) -> Any:
    first, *later = torch_calls(request)
    return capture.export(module, first, flexible_of(request), later=later, ranges=Ranges.BOUNDED, functional=False)
