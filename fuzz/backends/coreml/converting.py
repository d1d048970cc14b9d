"""How a fix's script converts. It is copied into the script, so it imports only what `remedies.source` can copy."""

import copy
from typing import Any

import coremltools as ct
import torch
from torch.utils._pytree import tree_leaves

from fuzz.remedies.calls import tensors_in
from fuzz.remedies.loading import Flat, call_with


def without_passes(arguments: dict[str, Any], names: list[str]) -> Any:
    pipeline = copy.deepcopy(arguments.get("pass_pipeline") or ct.PassPipeline.DEFAULT)
    pipeline.remove_passes({f"common::{name}" for name in names})
    return pipeline


def keeping_fp32(arguments: dict[str, Any], names: list[str]) -> Any:
    """Computes in fp16, except for the named ops and those that the arguments already keep in fp32."""
    own = getattr(arguments.get("compute_precision"), "op_selector", None) or (lambda op: True)
    return ct.transform.FP16ComputePrecision(op_selector=lambda op: op.name not in names and own(op))


def input_names(arguments: dict[str, Any]) -> list[str]:
    return [getattr(described, "name", "") for described in arguments.get("inputs") or ()]


def example_tensors(model: Any, inputs: Any, arguments: dict[str, Any]) -> tuple[torch.Tensor, ...]:
    given = model.example_inputs if inputs is None else call_with(inputs, input_names(arguments))
    return tuple(tensor.detach().clone() for tensor in tensors_in(given))


def flat_module(model: Any, inputs: Any, arguments: dict[str, Any]) -> torch.nn.Module:
    if isinstance(model, torch.export.ExportedProgram):
        return Flat(model.module(), model.example_inputs if inputs is None else inputs, input_names(arguments)).eval()
    return Flat(model, inputs, input_names(arguments))


def converted(program: Any, arguments: dict[str, Any]) -> Any:
    model = ct.convert(program, **{key: value for key, value in arguments.items() if key != "after"})
    return arguments["after"](model) if arguments.get("after") else model


def convert_by_trace(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    examples = example_tensors(model, inputs, arguments)
    if not arguments.get("inputs"):
        described = [
            (f"input{index}", tensor.shape, tensor.numpy().dtype.type) for index, tensor in enumerate(examples)
        ]
        arguments = arguments | {"inputs": [ct.TensorType(*fields) for fields in described]}
    if isinstance(model, torch.jit.ScriptModule):
        return converted(model, arguments)
    module = flat_module(model, inputs, arguments)
    before = [(buffer, buffer._version, buffer.clone()) for buffer in module.buffers()]
    program = torch.jit.trace(module, examples, check_trace=False)
    for buffer, version, values in before:  # tracing runs the model, which may write into its state
        if buffer._version != version:
            buffer.detach_().copy_(values)
    return converted(program, arguments)


def convert_by_export(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    if not isinstance(model, torch.export.ExportedProgram):
        examples, shapes = list(example_tensors(model, inputs, arguments)), list[Any]()
        for index, described in enumerate(tree_leaves(arguments.get("inputs") or [None] * len(examples))):
            axes = symbolic_axes(getattr(described, "shape", None))
            for axis in axes:  # export would make an axis of size 1 static
                if examples[index].size(axis) == 1:
                    examples[index] = torch.cat([examples[index]] * 2, axis)
            shapes.append(dict.fromkeys(axes, torch.export.Dim.AUTO))
        module = flat_module(model, inputs, arguments)
        model = torch.export.export(
            module, tuple(examples), dynamic_shapes=(tuple(shapes),) if any(shapes) else None, strict=False
        )
    return converted(model.run_decompositions({}) if model.dialect == "TRAINING" else model, arguments)


def symbolic_axes(shape: Any) -> list[int]:
    sizes = getattr(shape, "symbolic_shape", ())
    return [axis for axis, size in enumerate(sizes) if ct.converters.mil.mil.types.symbolic.is_symbolic(size)]
