"""The arguments of `ct.convert`: the user's own, overridden by the backend options where they differ."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import coremltools as ct
import numpy as np

from fuzz.backends.coreml.arguments import CONVERT_ARGUMENTS
from fuzz.backends.coreml.interface import NEURAL_NETWORK, flattened, options_of
from fuzz.backends.dynamic_shapes import DynamicAxes
from fuzz.case.model import Array, Tensor

_UNBOUNDED = 2**16  # an ML program's range must end somewhere
_MOST_SHAPES = 128  # the most that Core ML lets one input enumerate
_COMPRESSING = "compression::"


def input_types(inputs: Sequence[Array], dynamic: DynamicAxes, names: Sequence[str] = ()) -> list[Any]:
    """The `inputs` argument, as a user would write it. Only one input may list its shapes before iOS18."""
    described, ranges = [], dict[str, Any]()  # axes that vary together share one object
    for index, (array, axes) in enumerate(zip(inputs, dynamic, strict=True)):
        choices = [axes[dim].sizes if dim in axes else [size] for dim, size in enumerate(array.shape)]
        listed = all(isinstance(sizes, list) for sizes in choices) and sum(map(bool, dynamic)) == 1
        shape: Any = list(array.shape)
        if listed and 1 < math.prod(map(len, choices)) <= _MOST_SHAPES:
            shape = ct.EnumeratedShapes(list(itertools.product(*choices)), default=array.shape)
        else:
            for dim, axis in axes.items():
                if axis.name not in ranges:
                    ranges[axis.name] = ct.RangeDim(axis.least, axis.most or _UNBOUNDED, shape[dim], axis.name)
                shape[dim] = ranges[axis.name]
        described.append(
            ct.TensorType(names[index] if names else f"input{index}", shape, dtype=np.dtype(array.dtype).type)
        )
    return described


def state_types(states: Mapping[str, Tensor]) -> list[Any]:
    """The `states` argument, from each buffer's name and tensor. Core ML's states are fp16."""
    return [
        ct.StateType(ct.TensorType(shape=state.shape, dtype=np.float16), name=name) for name, state in states.items()
    ]


def settings_for(options: Mapping[str, str], own: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy, since `ct.convert` changes its arguments. With it, nothing is loaded or saved elsewhere."""
    settings = {key: value for key, value in own.items() if key in CONVERT_ARGUMENTS and key != "package_dir"}
    settings.update((key, _copied(settings[key])) for key in ("inputs", "outputs", "states") if settings.get(key))
    implied = options_of(own)
    if options.get("format") == NEURAL_NETWORK:
        settings["convert_to"] = NEURAL_NETWORK
    else:
        if options["target"] != implied["target"]:
            settings["minimum_deployment_target"] = getattr(ct.target, options["target"])
        if options["precision"] != implied["precision"]:
            settings["compute_precision"] = (
                ct.precision.FLOAT16 if options["precision"] == "fp16" else ct.precision.FLOAT32
            )
    if options.get("skip") or settings.get("pass_pipeline"):
        settings["pass_pipeline"] = _pipeline(settings.get("pass_pipeline") or ct.PassPipeline.DEFAULT)
        settings["pass_pipeline"].remove_passes({f"common::{name}" for name in options.get("skip", "").split("+")})
    return settings | {"skip_model_load": True}


def compressing_passes(settings: Mapping[str, Any]) -> list[str]:
    return [name for name in getattr(settings.get("pass_pipeline"), "passes", ()) if name.startswith(_COMPRESSING)]


def uncompressed(settings: Mapping[str, Any]) -> dict[str, Any]:
    plain = dict(settings)
    if passes := compressing_passes(settings):
        plain["pass_pipeline"] = _pipeline(settings["pass_pipeline"])
        plain["pass_pipeline"].remove_passes(set(passes))
        for name in passes:
            plain["pass_pipeline"]._pass_options.pop(name, None)
    return plain


def in_fp32(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with fp32 throughout, for inputs and outputs too, so that only states are rounded."""
    exact = dict(settings) | {"compute_precision": ct.precision.FLOAT32}
    for key in ("inputs", "outputs"):
        exact[key] = _copied(settings.get(key))
        for described in flattened(exact[key]):
            if isinstance(described, ct.TensorType) and described.dtype is ct.converters.mil.mil.types.fp16:
                described.dtype = ct.converters.mil.mil.types.fp32
    exact["states"] = _copied(settings.get("states"))
    for state in exact["states"] or ():  # one without a dtype would follow the precision, and fp32 is refused
        state.dtype = state.dtype or ct.converters.mil.mil.types.fp16
    return exact


def _copied(described: Any) -> Any:
    if isinstance(described, (list, tuple)):
        return type(described)(map(_copied, described))
    return copy.copy(described)


def _pipeline(pipeline: Any) -> Any:
    fresh = copy.copy(pipeline)
    vars(fresh).update((key, copy.copy(value)) for key, value in vars(pipeline).items())
    return fresh
