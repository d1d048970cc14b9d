"""A case as a `torch.nn.Module`, for backends that capture one."""

import contextlib
import operator
from collections.abc import Callable
from typing import Any

import torch

from fuzz.case.model import COND, Body, Case, Role, Step, Tensor
from fuzz.case.names import module_names
from fuzz.eager.arrays import to_torch
from fuzz.eager.bodies import run_body
from fuzz.eager.operators import SIZE_OP, bind, find_operator, python_binding
from fuzz.eager.run import run_step
from fuzz.eager.source import run_source
from fuzz.eager.spelling import function_stem, functions_source


class CaseModule(torch.nn.Module):
    """Takes the case's inputs in order and returns its outputs. Other tensors are its parameters and buffers.

    Control flow is torch's higher-order ops, which export captures. With `scripted`, it is TorchScript, for a trace.
    """

    def __init__(self, case: Case, scripted: bool = False) -> None:
        super().__init__()
        self.case = case
        self.run_control_flow = _as_torchscript(case) if scripted and case.has_control_flow else _run_for_export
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
                if step.bodies:
                    self.run_control_flow(step, values)
                else:
                    run_step(step, values, _call_python_function if on_sizes and torch.jit.is_tracing() else None)
            if step.op == SIZE_OP or step.op.startswith("operator."):
                sizes.update(step.outs)
        return tuple(values[name] for name in self.case.outputs)


def is_free_name(path: str) -> bool:
    """Whether a `CaseModule` can hold a tensor under this dotted name, beside its own attributes."""
    first = path.partition(".")[0]
    own = ("case", "buffer_names", "around_step", "run_control_flow")
    return path.isprintable() and first not in own and not hasattr(CaseModule, first)


def _run_for_export(step: Step, values: dict[str, Any]) -> None:
    """Calls the op that `torch.cond` or `torch.while_loop` ends in, once Dynamo has lifted what a body closes over."""
    if not step.bodies:
        run_step(step, values)
        return

    def function(body: Body) -> Callable[..., Any]:
        def call(*operands: torch.Tensor) -> Any:
            inner = run_body(body, operands, _run_for_export)
            outputs = tuple(inner[name] for name in body.outputs)
            if step.op == COND or body is not step.bodies[0]:
                return outputs
            if outputs[0].dim():  # Dynamo would have checked this; only a scripted loop takes any one element
                raise ValueError("torch.while_loop needs a condition that gives a 0-dim tensor")
            return outputs[0]

        return call

    (first, second), functions = bind(step, values)[0], map(function, step.bodies)
    args = (first, *functions, tuple(second)) if step.op == COND else (*functions, tuple(first), tuple(second))
    values.update(zip(step.outs, find_operator(step.op).call(*args), strict=True))


def _as_torchscript(case: Case) -> Callable[[Step, dict[str, Any]], None]:
    """Runs a step through the very function that a reproducer has for it."""
    scope = {"torch": torch, "F": torch.nn.functional, "__name__": "control_flow"}
    functions = run_source(functions_source(case, scripted=True), "control_flow.py", scope)

    def run(step: Step, values: dict[str, Any]) -> None:
        results = functions[function_stem(step)](*(values[name] for name in step.operands))
        values.update(zip(step.outs, results if len(step.outs) > 1 else [results], strict=True))

    return run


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
