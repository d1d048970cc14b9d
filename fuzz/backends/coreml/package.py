"""Opens a converted `.mlpackage`, and reads its description of its inputs."""

from dataclasses import replace
from typing import Any

import coremltools as ct
import numpy as np

from fuzz.backends.coreml import mil
from fuzz.backends.coreml.first_state import state_name_of
from fuzz.backends.coreml.interface import NEURAL_NETWORK, TARGET_NAMES, between, listed
from fuzz.backends.coreml.names import positions_by_name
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
        return Interface(
            [_port(feature, None) for feature in spec.description.input], options={"format": NEURAL_NETWORK}
        )
    try:
        main = mil.load(model).functions["main"]
    except (mil.NotCovered, mil.InvalidProgram):
        return Interface()
    fp16 = ct.converters.mil.mil.types.fp16
    half = any(output.dtype is fp16 for op in main.operations if op.op_type != "read_state" for output in op.outputs)
    options = {"target": TARGET_NAMES.get(spec.specificationVersion, "iOS15"), "precision": "fp16" if half else "fp32"}
    states = [state.name for state in getattr(spec.description, "state", ())]
    return Interface([_port(feature, main) for feature in spec.description.input], states, options=options)


def as_in_module(interface: Interface, model: Any) -> Interface:
    """Puts the inputs into the module's order, and finds the buffer of each state, which the converter may rename."""
    order = positions_by_name(model.module.call.input_names, [port.name for port in interface.inputs])
    buffers = {state_name_of(name): name for name, _ in model.module.wrapped.named_buffers()}
    states = [buffers.get(state, state) for state in interface.states]
    return replace(interface, inputs=[interface.inputs[index] for index in order], states=states)


def _port(feature: Any, main: Any) -> Port:
    name = feature.name
    if feature.type.HasField("imageType"):
        image = feature.type.imageType
        first = list(map(int, main.inputs[name].shape[:-2])) if main else []
        shapes = [[*first, size.height, size.width] for size in image.enumeratedSizes.sizes]
        sides = [image.imageSizeRange.heightRange, image.imageSizeRange.widthRange]
        ranges = dict(enumerate(sides, len(first))) if image.HasField("imageSizeRange") else {}
        default, pixels = [*first, image.height, image.width], _pixels(name, main)
    else:
        array = feature.type.multiArrayType
        shapes = [list(option.shape) for option in array.enumeratedShapes.shapes]
        ranges, default, pixels = dict(enumerate(array.shapeRange.sizeRanges)), list(array.shape), None
    axes = {
        axis: Axis(f"{name}_{axis}", between(bounds.lowerBound, bounds.upperBound), default[axis])
        for axis, bounds in ranges.items()
        if bounds.lowerBound != bounds.upperBound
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
