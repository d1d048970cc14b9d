"""How a fix's script converts. It is copied into the script, so it imports only what `remedies.source` can copy."""

import copy
from typing import Any

import coremltools as ct
import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten

from fuzz.backends.coreml.arguments import CONVERT_ARGUMENTS
from fuzz.backends.coreml.first_state import store_first_values
from fuzz.remedies.calls import tensors_in
from fuzz.remedies.capturing import buffers_restored, call_with, module_and_call, nested_for


def without_passes(arguments: dict[str, Any], names: list[str]) -> Any:
    pipeline = copy.deepcopy(arguments.get("pass_pipeline") or ct.PassPipeline.DEFAULT)
    pipeline.remove_passes({f"common::{name}" for name in names})
    return pipeline


def keeping_fp32(arguments: dict[str, Any], names: list[str]) -> Any:
    """Computes in fp16, except for the named ops and those that the arguments already keep in fp32."""
    own = getattr(arguments.get("compute_precision"), "op_selector", None) or (lambda op: True)
    return ct.transform.FP16ComputePrecision(op_selector=lambda op: op.name not in names and own(op))


def input_dtype(dtype: str, target: Any) -> Any:
    """The dtype to declare for an example input. Core ML has no uint8 or int16 inputs, and fp16 ones from iOS16."""
    if dtype == "float16" and (target is None or target < ct.target.iOS16):
        return np.float32
    return np.int32 if dtype in ("uint8", "int16") else np.dtype(dtype).type


def converted(program: Any, module: Any, arguments: dict[str, Any]) -> Any:
    settings = {key: value for key, value in arguments.items() if key in CONVERT_ARGUMENTS}
    if "output_names" in arguments and not settings.get("outputs") and not settings.get("classifier_config"):
        settings["outputs"] = [ct.TensorType(name=name or None) for name in arguments["output_names"]]
    model = ct.convert(program, **settings)
    model = arguments["after"](model) if arguments.get("after") else model
    if arguments.get("first_state"):
        store_first_values(model, dict(module.named_buffers()))
    return model


def convert_by_trace(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    module, args, kwargs = module_and_call(model, inputs, arguments)
    program, examples = module, tree_map_only(torch.Tensor, torch.clone, (*args, *kwargs.values()))
    if not isinstance(module, torch.jit.ScriptModule):
        with buffers_restored(module):  # tracing runs the model, which may write into its state
            program = torch.jit.trace(module, examples, check_trace=False)
    target = arguments.get("minimum_deployment_target")
    described = tree_leaves(arguments.get("inputs") or []) or [
        ct.TensorType(name, tensor.shape, input_dtype(str(tensor.dtype).removeprefix("torch."), target))
        for name, tensor in zip(arguments["input_names"], tensors_in(examples), strict=True)
    ]
    return converted(program, module, arguments | {"inputs": list(nested_for(program, described))})


def convert_by_export(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    program = model
    if not isinstance(model, torch.export.ExportedProgram):
        examples, layout = tree_flatten(tree_map_only(torch.Tensor, torch.clone, call_with(inputs, arguments)))
        described = tree_leaves(arguments.get("inputs") or [])
        shapes: Any = torch.export.ShapesCollection()
        for index, axes in enumerate(symbolic_axes(item.shape) for item in described):
            for axis in axes:  # export would make an axis of size 1 static
                if examples[index].size(axis) == 1:
                    examples[index] = torch.cat([examples[index]] * 2, axis)
            shapes[examples[index]] = dict.fromkeys(axes, torch.export.Dim.AUTO)
        args, kwargs = tree_unflatten(examples, layout)
        program = torch.export.export(model, args, kwargs, dynamic_shapes=shapes or None, strict=False)
        named = [ct.TensorType(name) for name in arguments.get("input_names", ())]
        arguments = arguments | {"inputs": described or named or None}
    return converted(program.run_decompositions({}) if program.dialect == "TRAINING" else program, model, arguments)


def symbolic_axes(shape: Any) -> list[int]:
    sizes = getattr(shape, "symbolic_shape", ())
    return [axis for axis, size in enumerate(sizes) if ct.converters.mil.mil.types.symbolic.is_symbolic(size)]
