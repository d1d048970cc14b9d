"""A case as a `torch.nn.Module`, for backends that capture one."""

from typing import Any

import torch

from fuzz.case.model import Case
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import run_step


class CaseModule(torch.nn.Module):
    """Takes the case's inputs in order and returns its outputs. Constants are buffers."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case = case
        constants = (name for name, tensor in case.tensors.items() if tensor.role == "constant")
        self.buffer_names = {name: f"constant{index}" for index, name in enumerate(constants)}
        for name, buffer in self.buffer_names.items():
            self.register_buffer(buffer, to_torch(case.tensors[name]))
        self.eval()

    def example_inputs(self) -> tuple[torch.Tensor, ...]:
        """Fresh tensors each time, since a case may write into its inputs."""
        return tuple(to_torch(tensor).requires_grad_(tensor.requires_grad) for tensor in self.case.inputs.values())

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values: dict[str, Any] = dict(zip(self.case.inputs, inputs, strict=True))
        values.update((name, getattr(self, buffer)) for name, buffer in self.buffer_names.items())
        for step in self.case.steps:
            run_step(step, values)
        return tuple(values[name] for name in self.case.outputs)
