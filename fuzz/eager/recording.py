"""One call of a model as a case, with what ties each step and tensor to the module. `recorder.py` makes it."""

import re
from dataclasses import dataclass, field, replace

import torch

from fuzz.case.model import Case, Role
from fuzz.eager.bypass import Site
from fuzz.eager.control_flow import ControlFlow

COPY = "aten.copy_.default"


@dataclass(frozen=True)
class Recording:
    case: Case
    places: dict[str, str]  # for each step's result: the user's file, line and module
    notes: list[str]  # warnings about behaviour that both the recording and a capture of the model miss
    outputs: list[torch.Tensor]  # the module's outputs, then its states
    lines: dict[str, str] = field(default_factory=dict)  # for each step's result: the user's file and line
    sites: dict[str, Site] = field(default_factory=dict)  # for each step's result: the call that made it
    foreign: dict[str, list[str]] = field(default_factory=dict)  # for each op that was left out: where it is called
    states: dict[str, str] = field(default_factory=dict)  # for each state of the case: the buffer's name
    forgotten: list[str] = field(default_factory=list)  # buffers that the run changed but that are not states
    control_flow: list[ControlFlow] = field(default_factory=list)  # in the order in which the calls ended
    #: For each constant that the module holds: its name there, and whether it is a parameter. The case has neither.
    names: dict[str, tuple[str, bool]] = field(default_factory=dict)
    #: The case with its custom ops as steps, so that the oracle follows rounding through them. Never saved.
    with_custom_ops: Case | None = None

    @property
    def limits(self) -> list[str]:
        """What goes unchecked when the recording is run instead of the model."""
        foreign = (f"{op} at {places[0]}, which a case cannot hold" for op, places in self.foreign.items())
        return [*self.notes, *foreign]

    @property
    def unfollowed(self) -> dict[str, list[str]]:
        """The part of `foreign` through which the oracle cannot follow rounding."""
        steps = self.with_custom_ops.steps if self.with_custom_ops else []
        followed = {step.op.rpartition(".")[0] for step in steps if not step.op.startswith("aten.")}
        return {op: places for op, places in self.foreign.items() if op not in followed}

    @property
    def assigned(self) -> dict[str, str]:
        """For each state's buffer to which the module assigned a new tensor: the name of that value."""
        copies = {step.out: step for step in self.case.steps if step.op == COPY and isinstance(step.out, str)}
        names = ((f"{name}_new", buffer) for name, buffer in self.states.items())
        return {buffer: copies[name].operands[1] for name, buffer in names if name in copies}

    def named(self, program: Case) -> Case:
        """The recording, or a part of it, with the module's names. The same object if it has none of those tensors."""
        tensors = {
            key: replace(program.tensors[key], name=name, parameter=is_parameter)
            for key, (name, is_parameter) in self.names.items()
            if key in program.tensors and program.tensors[key].role == Role.CONSTANT
        }
        return replace(program, tensors=program.tensors | tensors) if tensors else program


def state_name(buffer: str) -> str:
    return "state_" + re.sub(r"\W", "_", buffer, flags=re.ASCII)
