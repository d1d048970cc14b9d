"""A case as a `torch.nn.Module`, for backends that capture one."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any

import torch

from fuzz.case.model import Case, Role, Tensor
from fuzz.case.names import module_names
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import run_step

SIZE_OP = "aten.sym_size.int"
#: The modules that hold torch's Python bindings of its ops, which take the arguments of the ops' schemas.
_BINDINGS = ("_VF", "_C._nn", "_C._fft", "_C._linalg", "_C._special")


class CaseModule(torch.nn.Module):
    """Takes the case's inputs in order and returns its outputs. Other tensors are its parameters and buffers."""

    def __init__(self, case: Case) -> None:
        super().__init__()
        self.case = case
        held = [name for name, tensor in case.tensors.items() if tensor.role != Role.INPUT]
        #: For each constant and state, its dotted name in this module.
        self.buffer_names = module_names(case, {name: f"constant{index}" for index, name in enumerate(held)})
        #: Takes the index of a step, and returns a context manager in which that step runs.
        self.around_step: Callable[[int], Any] = contextlib.nullcontext
        for name, path in self.buffer_names.items():
            self._hold(path, case.tensors[name])
        self.eval()

    def _hold(self, path: str, tensor: Tensor) -> None:
        owner: torch.nn.Module = self
        *submodules, attribute = path.split(".")
        for name in submodules:
            if name not in dict(owner.named_children()):
                owner.add_module(name, torch.nn.Module())
            owner = owner.get_submodule(name)
        if tensor.parameter:
            owner.register_parameter(attribute, torch.nn.Parameter(to_torch(tensor), requires_grad=False))
        else:
            owner.register_buffer(attribute, to_torch(tensor))

    def held_tensors(self) -> dict[str, torch.Tensor]:
        """Its constants and states, by their names in the case."""
        return {name: operator.attrgetter(path)(self) for name, path in self.buffer_names.items()}

    def example_inputs(self) -> tuple[torch.Tensor, ...]:
        """Fresh tensors each time, since a case may write into its inputs."""
        return tuple(to_torch(tensor).requires_grad_(tensor.requires_grad) for tensor in self.case.inputs.values())

    def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
        values: dict[str, Any] = dict(zip(self.case.inputs, inputs, strict=True))
        values.update(self.held_tensors())
        sizes: set[str] = set()
        for index, step in enumerate(self.case.steps):
            on_sizes = step.op == SIZE_OP or (step.op.startswith("aten.") and not sizes.isdisjoint(step.operands))
            with self.around_step(index):
                run_step(step, values, _call_python_function if on_sizes and torch.jit.is_tracing() else None)
            if step.op == SIZE_OP or step.op.startswith("operator."):
                sizes.update(step.outs)
        return tuple(values[name] for name in self.case.outputs)


def is_free_name(path: str) -> bool:
    """Whether a `CaseModule` can hold a tensor under this dotted name, beside its own attributes."""
    first = path.partition(".")[0]
    return (
        path.isprintable() and first not in ("case", "buffer_names", "around_step") and not hasattr(CaseModule, first)
    )


def python_binding(name: str) -> str | None:
    """Where torch has the function for the op of this name, such as `_C._nn.im2col`."""
    return next((f"{module}.{name}" for module in _BINDINGS if hasattr(operator.attrgetter(module)(torch), name)), None)


def _call_python_function(op: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Calls an op through torch's Python API. The tracer follows sizes there; `torch.ops` would bake them in."""
    name = op.__name__.partition(".")[0].replace("sym_size", "size")
    if name == "slice" and not kwargs:
        tensor, dim, *bounds = args
        return tensor[(slice(None),) * (dim % tensor.dim()) + (slice(*[*bounds, None, None][:3]),)]
    is_method = args and isinstance(args[0], torch.Tensor) and op._schema.arguments[0].name == "self"
    if is_method and hasattr(torch.Tensor, name) and name != "stft":  # that method has other arguments than the op
        return getattr(torch.Tensor, name)(*args, **kwargs)
    binding = python_binding(name)
    return (operator.attrgetter(binding)(torch) if binding else op)(*args, **kwargs)
