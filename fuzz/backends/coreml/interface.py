"""Reads a user's arguments for `ct.convert`, or their converted package. Only a package needs coremltools."""

from collections.abc import Iterator, Mapping
from typing import Any

from fuzz.backends.interface import EXPORT, Axis, Interface, Pixels, Port
from fuzz.case.model import Sizes

NEURAL_NETWORK = "neuralnetwork"
#: Targets by specification version. The first is the converter's default. Older ones only have neural networks.
TARGET_NAMES = {6: "iOS15", 7: "iOS16", 8: "iOS17", 9: "iOS18", 10: "iOS26"}
_EXACT_NOTE = "the converter is right in fp32, and the range of strict fp16 changes no result"
_OVERFLOW_NOTE = "This is strict fp16. Apple's compute units may keep more range, so a device may not always show it."


def interface_of(settings: Mapping[str, Any]) -> Interface:
    ports = [_port(described) for described in flattened(settings.get("inputs"))]
    states = [state.name for state in settings.get("states") or ()]
    options = options_of(settings)
    if settings.get("package"):
        from fuzz.backends.coreml.package import described  # needs coremltools

        found = described(settings["package"])
        return Interface(ports or found.inputs, states or found.states, options=options | dict(found.options))
    return Interface(
        ports,
        states,
        implies_states=() if states else (EXPORT,),
        options=options,
        exact={"precision": "fp32"},
        exact_note=_EXACT_NOTE,
        overflow_note=_OVERFLOW_NOTE,
    )


def options_of(settings: Mapping[str, Any]) -> dict[str, str]:
    """The backend options that match these arguments, with the converter's own defaults for those not given."""
    version = int(settings.get("minimum_deployment_target") or min(TARGET_NAMES))
    options = {"target": TARGET_NAMES[min(max(version, min(TARGET_NAMES)), max(TARGET_NAMES))]}
    if settings.get("convert_to") == NEURAL_NETWORK or version < min(TARGET_NAMES):
        return options | {"precision": "fp32", "format": NEURAL_NETWORK}
    return options | {
        "precision": "fp32" if getattr(settings.get("compute_precision"), "name", "") == "FLOAT32" else "fp16"
    }


def flattened(described: Any) -> Iterator[Any]:
    if isinstance(described, (list, tuple)):
        for item in described:
            yield from flattened(item)
    elif described is not None:
        yield described


def pixels_of(described: Any) -> Pixels | None:
    if not hasattr(described, "color_layout"):
        return None
    bias = described.bias if hasattr(described.bias, "__len__") else [described.bias or 0]
    return Pixels(float(described.scale), [float(value) for value in bias])


def listed(name: str, shapes: list[list[int]], pixels: Pixels | None) -> Port:
    sizes = [sorted(set(column)) for column in zip(*shapes, strict=False)]
    return Port(
        name,
        shapes,
        {axis: Axis(f"{name}_{axis}", choices) for axis, choices in enumerate(sizes) if len(choices) > 1},
        pixels,
    )


def between(least: int, most: int) -> Sizes:
    """In Core ML a negative upper bound means that there is none, and a range may start axis 0."""
    return {"min": max(1, least)} | ({"max": most} if most > 0 else {})


def _port(described: Any) -> Port:
    name, shape, pixels = getattr(described, "name", "") or "", getattr(described, "shape", None), pixels_of(described)
    if shape is None:
        return Port(name, pixels=pixels)
    if hasattr(shape, "shapes"):
        return listed(name, [list(map(int, option.default)) for option in shape.shapes], pixels)
    axes = {
        axis: Axis(str(size.symbol), between(size.lower_bound, size.upper_bound), int(shape.default[axis]))
        for axis, size in enumerate(shape.shape)
        if hasattr(size, "lower_bound")
    }
    return Port(name, [] if axes else [list(map(int, shape.default))], axes, pixels)
