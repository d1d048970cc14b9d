"""Reads a user's arguments for `ct.convert`, or their converted package. Only a package needs coremltools."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fuzz.backends.coreml.arguments import CONVERT_ARGUMENTS
from fuzz.backends.coreml.names import require_own_order
from fuzz.backends.interface import EXPORT, FIRST_STATE, Axis, Interface, Pixels, Port
from fuzz.case.model import Sizes

NEURAL_NETWORK = "neuralnetwork"
#: Targets by specification version. The first is the converter's default. Older ones only have neural networks.
TARGET_NAMES = {6: "iOS15", 7: "iOS16", 8: "iOS17", 9: "iOS18", 10: "iOS26"}
_EXACT_NOTE = "the converter is right in fp32, and the range of strict fp16 changes no result"
_OVERFLOW_NOTE = "This is strict fp16. Apple's compute units may keep more range, so a device may not always show it."
_FIRST_STATE_NOTE = (
    "Core ML starts every state at zero. If your app writes the first values itself, "
    'put "first_state": "module" in the dict.'
)
_FIRST_STATE_LINES = """\
state = mlmodel.make_state()
for name, buffer in first_values.items():  # by state name: copies of the buffers, made before tracing runs the module
    state.write_state(name, buffer.float().numpy())
mlmodel.predict(inputs, state=state)  # an app writes them with MLState.withMultiArray(for:)"""


def interface_of(settings: Mapping[str, Any]) -> Interface:
    states, arguments = [state.name for state in settings.get("states") or ()], (*CONVERT_ARGUMENTS, FIRST_STATE)
    interface = Interface(
        [_port(described) for described in flattened(settings.get("inputs"))],
        states,
        options=options_of(settings) | ({FIRST_STATE: str(settings[FIRST_STATE])} if settings.get(FIRST_STATE) else {}),
        unused=[key for key in settings if key not in (*arguments, "after", "package")],
        first_state_note=_FIRST_STATE_NOTE,
        first_state_lines=_FIRST_STATE_LINES,
        arguments=arguments,
    )
    if settings.get("package"):
        from fuzz.backends.coreml.package import as_in_module, described  # need coremltools

        found = described(settings["package"])
        return replace(
            interface,
            inputs=interface.inputs or found.inputs,
            states=found.states or states,
            options={**interface.options, **found.options},
            for_model=as_in_module,
        )
    return replace(
        interface,
        for_model=_with_checked_names,
        implies_states=() if states else (EXPORT,),
        exact={"precision": "fp32"},
        exact_note=_EXACT_NOTE,
        overflow_note=_OVERFLOW_NOTE,
    )


def _with_checked_names(interface: Interface, model: Any) -> Interface:
    call = model.module.call
    require_own_order("inputs", [port.name for port in interface.inputs], call.input_names)
    if outputs := [getattr(output, "name", None) for output in flattened(model.settings.get("outputs"))]:
        with contextlib.suppress(Exception):  # recording it says why a model fails on eager
            model.module.learn_outputs()
        require_own_order("outputs", outputs, call.output_names)
    return interface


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
