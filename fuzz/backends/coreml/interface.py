"""Reads a user's arguments for `ct.convert`, or their finished package, without importing coremltools for the first."""

from collections.abc import Iterator, Mapping
from typing import Any

from fuzz.backends.interface import EXPORT, Axis, Interface, Pixels, Port
from fuzz.case.model import Sizes

NEURAL_NETWORK = "neuralnetwork"
#: By specification version. Those before the first can only be neural networks, and it is the converter's default.
TARGET_NAMES = {6: "iOS15", 7: "iOS16", 8: "iOS17", 9: "iOS18", 10: "iOS26"}
_EXACT_NOTE = "the converter is right in fp32, and no result is spoilt by the range of strict fp16"
_OVERFLOW_NOTE = "This is strict fp16. Apple's compute units may keep more range, so a device may not always show it."


def interface_of(settings: Mapping[str, Any]) -> Interface:
    ports = [_port(each) for each in flattened(settings.get("inputs"))]
    states = [each.name for each in settings.get("states") or ()]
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
    """Where the user says nothing, the converter's own defaults."""
    version = int(settings.get("minimum_deployment_target") or min(TARGET_NAMES))
    options = {"target": TARGET_NAMES[min(max(version, min(TARGET_NAMES)), max(TARGET_NAMES))]}
    if settings.get("convert_to") == NEURAL_NETWORK or version < min(TARGET_NAMES):
        return options | {"precision": "fp32", "format": NEURAL_NETWORK}
    return options | {
        "precision": "fp32" if getattr(settings.get("compute_precision"), "name", "") == "FLOAT32" else "fp16"
    }


def flattened(described: Any) -> Iterator[Any]:
    if isinstance(described, (list, tuple)):
        for each in described:
            yield from flattened(each)
    elif described is not None:
        yield described


def pixels_of(described: Any) -> Pixels | None:
    if not hasattr(described, "color_layout"):
        return None
    bias = described.bias if hasattr(described.bias, "__len__") else [described.bias or 0]
    return Pixels(float(described.scale), [float(each) for each in bias])


def listed(name: str, shapes: list[list[int]], pixels: Pixels | None) -> Port:
    sizes = [sorted(set(each)) for each in zip(*shapes, strict=False)]
    return Port(name, shapes, {at: Axis(f"{name}_{at}", it) for at, it in enumerate(sizes) if len(it) > 1}, pixels)


def between(least: int, most: int) -> Sizes:
    """Core ML writes no upper bound as a negative one, and lets a range start at 0."""
    return {"min": max(1, least)} | ({"max": most} if most > 0 else {})


def _port(described: Any) -> Port:
    name, shape, pixels = getattr(described, "name", "") or "", getattr(described, "shape", None), pixels_of(described)
    if shape is None:
        return Port(name, pixels=pixels)
    if hasattr(shape, "shapes"):
        return listed(name, [list(map(int, each.default)) for each in shape.shapes], pixels)
    axes = {
        place: Axis(str(size.symbol), between(size.lower_bound, size.upper_bound), int(shape.default[place]))
        for place, size in enumerate(shape.shape)
        if hasattr(size, "lower_bound")
    }
    return Port(name, [] if axes else [list(map(int, shape.default))], axes, pixels)
