"""A finished `.mlpackage`, and what it says about its inputs."""

from typing import Any

import coremltools as ct
import numpy as np

from fuzz.backends.coreml import mil
from fuzz.backends.coreml.interface import NEURAL_NETWORK, TARGET_NAMES, between, listed
from fuzz.backends.interface import Axis, Interface, Pixels, Port
from fuzz.case.model import CaseError


def open_package(path: str) -> Any:
    try:
        return ct.models.MLModel(path, skip_model_load=True)
    except Exception as error:
        raise CaseError(f"{path} is not a Core ML model ({type(error).__name__}: {error})") from None


def described(path: str) -> Interface:
    model = open_package(path)
    spec = model._spec
    if spec.WhichOneof("Type") != "mlProgram":
        return Interface([_port(each, None) for each in spec.description.input], options={"format": NEURAL_NETWORK})
    try:
        main = mil.load(model).functions["main"]
    except (mil.NotCovered, mil.InvalidProgram):
        return Interface()
    fp16 = ct.converters.mil.mil.types.fp16
    half = any(each.dtype is fp16 for op in main.operations if op.op_type != "read_state" for each in op.outputs)
    options = {"target": TARGET_NAMES.get(spec.specificationVersion, "iOS15"), "precision": "fp16" if half else "fp32"}
    states = [each.name for each in getattr(spec.description, "state", ())]
    return Interface([_port(each, main) for each in spec.description.input], states, options=options)


def _port(feature: Any, main: Any) -> Port:
    name = feature.name
    if feature.type.HasField("imageType"):
        image = feature.type.imageType
        first = list(map(int, main.inputs[name].shape[:-2])) if main else []
        shapes = [[*first, each.height, each.width] for each in image.enumeratedSizes.sizes]
        sides = [image.imageSizeRange.heightRange, image.imageSizeRange.widthRange]
        ranges = dict(enumerate(sides, len(first))) if image.HasField("imageSizeRange") else {}
        default, pixels = [*first, image.height, image.width], _pixels(name, main)
    else:
        array = feature.type.multiArrayType
        shapes = [list(each.shape) for each in array.enumeratedShapes.shapes]
        ranges, default, pixels = dict(enumerate(array.shapeRange.sizeRanges)), list(array.shape), None
    axes = {
        place: Axis(f"{name}_{place}", between(it.lowerBound, it.upperBound), default[place])
        for place, it in ranges.items()
        if it.lowerBound != it.upperBound
    }
    return Port(name, (), axes, pixels) if axes else listed(name, shapes or [default], pixels)


def _pixels(name: str, main: Any) -> Pixels:
    """The converter puts a scale and a bias at the start of the program, under these names."""
    found = {
        op.outputs[0].name: op.inputs["y"].val
        for op in (main.operations if main else ())
        if op.op_type in ("mul", "add")
    }
    scale, bias = found.get(f"{name}__scaled__", 1), found.get(f"{name}__biased__", 0)
    return Pixels(float(scale), np.ravel(bias).tolist())
