"""How a written fix converts. It is copied into the script, so it imports only what `fuzz.remedies.source` can copy."""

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
    """fp16, but for the ops of these names, and any that the arguments keep already."""
    own = getattr(arguments.get("compute_precision"), "op_selector", None) or (lambda op: True)
    return ct.transform.FP16ComputePrecision(op_selector=lambda op: op.name not in names and own(op))


def input_names(arguments: dict[str, Any]) -> list[str]:
    return [getattr(each, "name", "") for each in arguments.get("inputs") or ()]


def example_tensors(model: Any, inputs: Any, arguments: dict[str, Any]) -> tuple[torch.Tensor, ...]:
    given = model.example_inputs if inputs is None else call_with(inputs, input_names(arguments))
    return tuple(each.detach().clone() for each in tensors_in(given))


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
        described = [(f"input{place}", it.shape, it.numpy().dtype.type) for place, it in enumerate(examples)]
        arguments = arguments | {"inputs": [ct.TensorType(*each) for each in described]}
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
        for place, described in enumerate(tree_leaves(arguments.get("inputs") or [None] * len(examples))):
            axes = flexible_axes(getattr(described, "shape", None))
            for axis in axes:  # export takes a size of 1 for a fixed one
                if examples[place].size(axis) == 1:
                    examples[place] = torch.cat([examples[place]] * 2, axis)
            shapes.append(dict.fromkeys(axes, torch.export.Dim.AUTO))
        module = flat_module(model, inputs, arguments)
        model = torch.export.export(
            module, tuple(examples), dynamic_shapes=(tuple(shapes),) if any(shapes) else None, strict=False
        )
    return converted(model.run_decompositions({}) if model.dialect == "TRAINING" else model, arguments)


def flexible_axes(shape: Any) -> list[int]:
    sizes = getattr(shape, "symbolic_shape", ())
    return [axis for axis, size in enumerate(sizes) if ct.converters.mil.mil.types.symbolic.is_symbolic(size)]
