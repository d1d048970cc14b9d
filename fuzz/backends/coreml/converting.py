"""How a fix's script converts. It is copied into the script, so it imports only what `remedies.source` can copy."""

import copy
from typing import Any

import coremltools as ct
import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from fuzz.backends.coreml.arguments import CONVERT_ARGUMENTS
from fuzz.backends.coreml.first_state import store_first_values
from fuzz.remedies.capturing import Flat, export_module, flat_module, nested_for, trace_module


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


def converted(program: Any, flat: Flat, arguments: dict[str, Any]) -> Any:
    settings = {key: value for key, value in arguments.items() if key in CONVERT_ARGUMENTS}
    if any(flat.call.output_names) and not settings.get("outputs") and not settings.get("classifier_config"):
        settings["outputs"] = [ct.TensorType(name=name or None) for name in flat.call.output_names]
    model = ct.convert(program, **settings)
    model = arguments["after"](model) if arguments.get("after") else model
    if arguments.get("first_state"):
        store_first_values(model, dict(flat.call.model.named_buffers()))
    return model


def convert_by_trace(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    flat, target = flat_module(model, inputs, arguments), arguments.get("minimum_deployment_target")
    program = model if isinstance(model, torch.jit.ScriptModule) else trace_module(flat)
    described = tree_leaves(arguments.get("inputs") or []) or [
        ct.TensorType(name, tensor.shape, input_dtype(str(tensor.dtype).removeprefix("torch."), target))
        for name, tensor in zip(flat.call.input_names, flat.call.example_inputs(), strict=True)
    ]
    return converted(program, flat, arguments | {"inputs": list(nested_for(program, described))})


def convert_by_export(model: Any, inputs: Any, arguments: dict[str, Any]) -> Any:
    flat = flat_module(model, inputs, arguments)
    if not isinstance(model, torch.export.ExportedProgram):
        described = tree_leaves(arguments.get("inputs") or [])
        axes = [dict.fromkeys(symbolic_axes(item.shape), torch.export.Dim.AUTO) for item in described]
        model, arguments = export_module(flat, axes), arguments | {"inputs": described or None}
    return converted(model.run_decompositions({}) if model.dialect == "TRAINING" else model, flat, arguments)


def symbolic_axes(shape: Any) -> list[int]:
    sizes = getattr(shape, "symbolic_shape", ())
    return [axis for axis, size in enumerate(sizes) if ct.converters.mil.mil.types.symbolic.is_symbolic(size)]
