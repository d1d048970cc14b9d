"""A case as a `torch.nn.Module`, for backends that capture one."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch

from fuzz.case.model import Case, Role
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import run_step

SIZE_OP = "aten.sym_size.int"


class CaseModule(torch.nn.Module):
    """Takes the case's inputs in order and returns its outputs. Constants and states are buffers."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case = case
        constants = (name for name, tensor in case.tensors.items() if tensor.role != Role.INPUT)
        self.buffer_names = {name: f"constant{index}" for index, name in enumerate(constants)}
        for name, buffer in self.buffer_names.items():
            self.register_buffer(buffer, to_torch(case.tensors[name]))
        #: Takes the index of a step, and returns a context manager in which that step runs.
        self.around_step: Callable[[int], Any] = contextlib.nullcontext
        self.eval()

    def example_inputs(self) -> tuple[torch.Tensor, ...]:
        """Fresh tensors each time, since a case may write into its inputs."""
        return tuple(to_torch(tensor).requires_grad_(tensor.requires_grad) for tensor in self.case.inputs.values())

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values: dict[str, Any] = dict(zip(self.case.inputs, inputs, strict=True))
        values.update((name, getattr(self, buffer)) for name, buffer in self.buffer_names.items())
        sizes: set[str] = set()
        for index, step in enumerate(self.case.steps):
            on_sizes = step.op == SIZE_OP or (step.op.startswith("aten.") and not sizes.isdisjoint(step.operands))
            with self.around_step(index):
                run_step(step, values, _call_python_function if on_sizes and torch.jit.is_tracing() else None)
            if step.op == SIZE_OP or step.op.startswith("operator."):
                sizes.update(step.outs)
        return tuple(values[name] for name in self.case.outputs)


def _call_python_function(operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Calls an op through torch's Python API. The tracer follows sizes there; `torch.ops` would bake them in."""
    name = operator.__name__.partition(".")[0].replace("sym_size", "size")
    owners: list[Any] = [torch, torch._C._nn]
    if args and isinstance(args[0], torch.Tensor):
        owners.insert(0, torch.Tensor)
    if name == "slice" and not kwargs:
        tensor, dim, *bounds = args
        return tensor[(slice(None),) * (dim % tensor.dim()) + (slice(*[*bounds, None, None][:3]),)]
    return next((getattr(owner, name) for owner in owners if hasattr(owner, name)), operator)(*args, **kwargs)
