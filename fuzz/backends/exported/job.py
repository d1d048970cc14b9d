"""A request as an exported program and the calls to make of it."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from fuzz.backends import capture
from fuzz.backends.attribution import EAGER, running
from fuzz.backends.calls import dynamic_axes_of, torch_calls
from fuzz.backends.cutting.apply import cut_as_requested
from fuzz.backends.dynamic_shapes import Ranges
from fuzz.backends.exported.converting import export_as_given
from fuzz.backends.exported.inputs import flat_inputs
from fuzz.backends.failures import Stopped
from fuzz.backends.interface import EXPORT
from fuzz.backends.messages import Observation, Request
from fuzz.backends.quantised_program import as_a_case
from fuzz.case.document import to_document
from fuzz.eager.arrays import from_torch
from fuzz.eager.models import Model, load_model
from fuzz.eager.module import CaseModule
from fuzz.eager.recording import state_name
from fuzz.eager.structures import output_tensors

STEP = "step"  # in a node's custom metadata: the index of the case's step that the node comes from
_ONE_TENSOR = (
    "Your example passes one tensor for several inputs, and export then reads only one of those. "
    "Give each input a tensor of its own, as with .clone()."
)


class Job:
    def __init__(self, request: Request, marks_steps: bool = False, tensors_only: bool = False) -> None:
        """With `marks_steps`, each node of a case's program has its `STEP`. That needs torch 2.10 or later.

        `tensors_only` is for a converter that takes no other input or output.
        """
        self.request, self._marks_steps, self._tensors_only = request, marks_steps, tensors_only
        self.captured: capture.CallResults | None = None  # each call's results on torch, after decomposition
        self.added: list[str] = []  # for `Observation.added`
        #: If set, it takes a case's exported program and its inputs, and gives the module to export in its place.
        self.quantise: Callable[[Any, Sequence[torch.Tensor]], torch.nn.Module] | None = None
        self.quantised: dict[str, Any] | None = None  # for `Observation.quantised`
        self._buffers: Mapping[str, str] = {}  # for a case: each state's buffer name in the module
        self._is_flat = True  # whether the program takes just the tensors of a call

    @functools.cached_property
    def model(self) -> Model:
        with running(EAGER):
            return load_model(self.request.model)

    @functools.cached_property
    def program(self) -> Any:
        """Exported on first use, since a finished package may need none. Raises `Stopped` if torch cannot."""
        try:
            with running(EAGER):
                if not self.request.model:
                    return self._case_program()
                return cut_as_requested(self._model_program, self.request, self._inputs_of)
        except Stopped:
            raise
        except Exception as error:
            raise Stopped(capture.not_captured(error)) from None

    @property
    def as_given(self) -> bool:
        """Whether the program is the user's own `ExportedProgram`."""
        is_exported = bool(self.request.model) and isinstance(self.model.captured, torch.export.ExportedProgram)
        return is_exported and not self.request.bypass

    def calls(self) -> list[list[torch.Tensor]]:
        return torch_calls(self.request)

    def inputs_for(self, call: Sequence[torch.Tensor]) -> list[Any]:
        """The program's inputs for a call's tensors. A user's program also takes the module's other arguments."""
        return self._inputs_of(self.program, call)

    def note_decomposed(self, program: Any) -> None:
        """Runs the decomposed program on torch, so that torch's faults and narrowed ranges are not the stack's."""
        if self.captured is None and not self.as_given and (self.request.diagnose or self.request.calls):
            self.captured = self.on_torch(program)

    def on_torch(self, program: Any) -> capture.CallResults:
        """Runs the calls and restores the buffers."""
        written = [(buffer, buffer.clone()) for buffer in written_buffers(program).values()]
        results = capture.run_captured(program, list(map(self.inputs_for, self.calls())))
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
                for name, buffer in self._buffers.items()
            }
        return Observation(list(map(from_torch, output_tensors(list(outputs)))), states=after)

    def _inputs_of(self, program: Any, call: Sequence[torch.Tensor]) -> list[Any]:
        return list(call) if self._is_flat else flat_inputs(program.call_spec.in_spec, self.model.module, call)

    def _case_program(self) -> Any:
        module = CaseModule(self.request.case)
        self._buffers = {name: module.buffer_names[name] for name in self.request.case.states}
        if not self._marks_steps:
            return self._exported_case(module)
        module.around_step = lambda index: torch.fx.traceback.annotate({STEP: index})
        with torch.fx.traceback.preserve_node_meta():  # otherwise export drops the annotations
            return self._exported_case(module)

    def _exported_case(self, module: CaseModule) -> Any:
        program = self._exported_flat(module)
        if self.quantise is None:
            return program
        quantised = self.quantise(program, self.calls()[0])
        self.quantised = to_document(as_a_case(quantised, self.request.case))
        return self._exported_flat(quantised)

    def _model_program(self) -> Any:
        model = self.model
        if self.request.bypass:
            with capture.ready_to_capture(model.module, self.calls()[0], self.request.bypass):
                return self._exported_flat(model.module)
        if self.as_given:
            self._is_flat = False
            return model.captured
        program, self._is_flat = export_as_given(model.module, model.settings, self._tensors_only)
        if self._is_flat:
            self.added = capture.additions(model.module, EXPORT)
        elif len(set(map(id, model.module.call.tensors.values()))) < len(model.module.call.tensors):
            self.added = [_ONE_TENSOR]
        return program

    def _exported_flat(self, module: torch.nn.Module) -> Any:
        (first, *later), axes = self.calls(), dynamic_axes_of(self.request)
        return capture.export(module, first, axes, later=later, ranges=Ranges.BOUNDED, functional=False)


def written_buffers(program: Any) -> dict[str, torch.Tensor]:
    """The buffers that a functional program writes, in the order of its inputs."""
    signature, held = program.graph_signature, dict(program.named_buffers())
    written = set(signature.buffers_to_mutate.values())
    return {name: held[name] for name in signature.inputs_to_buffers.values() if name in written}
