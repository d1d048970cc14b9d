"""Adds real `torch.nn` modules to a case. Each is recorded, so its ops, arguments and names are torch's own."""

from dataclasses import replace

from torch import nn

from fuzz.case.model import CaseError, Tensor
from fuzz.eager.arrays import to_torch
from fuzz.eager.dependencies import dependencies_of
from fuzz.eager.models import FlatModule
from fuzz.eager.recorder import record_model
from fuzz.eager.run import run_case
from fuzz.sources.generator.builder import Builder, Rejected, Value
from fuzz.sources.generator.names import layer_paths
from fuzz.sources.generator.values import ANY, POSITIVE


class Network:
    """The layers of one case. A module that is called again shares its weights with its first call."""

    def __init__(self, b: Builder) -> None:
        self.b, self._next_path = b, layer_paths(b)
        self._paths: dict[nn.Module, str] = {}
        self._weights: dict[str, Value] = {}  # by dotted name

    def call(self, module: nn.Module, *operands: Value) -> list[Value]:
        """The module's results in evaluation mode. Raises `Rejected`, and then the steps added so far stay."""
        if module not in self._paths:
            self._paths[module] = self._next_path(type(module).__name__.strip("_"))
        floats = next((x.tensor.dtype for x in operands if x.kind == "float"), None)
        try:
            flat = FlatModule(module.to(floats).eval(), tuple(x.tensor.detach() for x in operands), {})
            recording = record_model(flat)
            case = recording.named(recording.case)
            needed = dependencies_of(case, run_case(case), case.outputs)
        except CaseError:
            raise Rejected from None
        if recording.foreign:
            raise Rejected
        # The recording starts with a copy of each input that the module writes into. Here it writes into the operand.
        values = {f"x{index}": x for index, x in enumerate(operands)}
        for step in (step for index, step in enumerate(case.steps) if index in needed and step.outs[0] not in values):
            for name in step.operands:
                if name not in values:
                    values[name] = self._constant(case.tensors[name], self._paths[module])
            if step.name == "detach":  # torch calls it on a factory's result, only because the recorder watches
                values[step.outs[0]] = values[step.operands[0]]
                continue
            bound = step.substitute(values)
            results = self.b.add_all(step.op.removeprefix("aten."), *bound.args, **bound.kwargs)
            values.update(zip(step.outs, results, strict=True))
        return [values[name] for name in case.outputs]

    def weight_of(self, module: nn.Module) -> Value:
        """Of a module that has been called."""
        return self._weights[f"{self._paths[module]}.weight"]

    def _constant(self, tensor: Tensor, path: str) -> Value:
        """A weight gets drawn values. A norm starts with ones and zeros, which would hide faults."""
        b = self.b
        if tensor.name is None:
            return b.literal(to_torch(tensor).numpy(), tensor.dtype)
        name = f"{path}.{tensor.name}"
        if name not in self._weights:
            value = b.tensor(tensor.shape, tensor.dtype, 1, POSITIVE if name.endswith("running_var") else ANY)
            b.tensors[value.name] = replace(b.tensors[value.name], name=name, parameter=tensor.parameter)
            self._weights[name] = value
        return self._weights[name]
