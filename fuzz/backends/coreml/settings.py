"""The arguments of `ct.convert`: the user's own, with what the options say in the place of any that they contradict."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import coremltools as ct
import numpy as np

from fuzz.backends.coreml.interface import NEURAL_NETWORK, flattened, options_of
from fuzz.backends.dynamic_shapes import DynamicAxes
from fuzz.case.model import Array, Tensor
from fuzz.eager.models import AFTER, PACKAGE

_UNBOUNDED = 2**16  # an ML program's range must end somewhere
_MOST_SHAPES = 128  # that Core ML lets one input list
_COMPRESSING = "compression::"


def input_types(inputs: Sequence[Array], dynamic: DynamicAxes) -> list[Any]:
    """As someone would describe these inputs. Only one input may list its shapes before iOS18."""
    described, ranges = [], dict[str, Any]()  # axes that vary together share one object
    for index, (array, axes) in enumerate(zip(inputs, dynamic, strict=True)):
        choices = [axes[place].sizes if place in axes else [size] for place, size in enumerate(array.shape)]
        listed = all(isinstance(each, list) for each in choices) and sum(map(bool, dynamic)) == 1
        shape: Any = list(array.shape)
        if listed and 1 < math.prod(map(len, choices)) <= _MOST_SHAPES:
            shape = ct.EnumeratedShapes(list(itertools.product(*choices)), default=array.shape)
        else:
            for place, axis in axes.items():
                if axis.name not in ranges:
                    ranges[axis.name] = ct.RangeDim(axis.least, axis.most or _UNBOUNDED, shape[place], axis.name)
                shape[place] = ranges[axis.name]
        described.append(ct.TensorType(f"input{index}", shape, dtype=np.dtype(array.dtype).type))
    return described


def state_types(states: Mapping[str, Tensor]) -> list[Any]:
    """By buffer. Core ML's states are fp16."""
    return [ct.StateType(ct.TensorType(shape=it.shape, dtype=np.float16), name=name) for name, it in states.items()]


def settings_for(options: Mapping[str, str], own: Mapping[str, Any]) -> dict[str, Any]:
    """A copy, since `ct.convert` changes what it is given. Nothing is loaded or written outside our scratch folder."""
    settings = {key: value for key, value in own.items() if key not in (AFTER, PACKAGE, "package_dir")}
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
    """With fp32 at the edges too, so that nothing but a state is rounded."""
    exact = dict(settings) | {"compute_precision": ct.precision.FLOAT32}
    for key in ("inputs", "outputs"):
        exact[key] = _copied(settings.get(key))
        for each in flattened(exact[key]):
            if isinstance(each, ct.TensorType) and each.dtype is ct.converters.mil.mil.types.fp16:
                each.dtype = ct.converters.mil.mil.types.fp32
    return exact


def _copied(described: Any) -> Any:
    if isinstance(described, (list, tuple)):
        return type(described)(map(_copied, described))
    return copy.copy(described)


def _pipeline(pipeline: Any) -> Any:
    fresh = copy.copy(pipeline)
    vars(fresh).update((key, copy.copy(value)) for key, value in vars(pipeline).items())
    return fresh
