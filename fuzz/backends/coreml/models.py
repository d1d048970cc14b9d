"""Converts a user's model as they would, and calls it as the request says."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from coremltools.converters.mil.frontend.torch.torch_op_registry import _TORCH_OPS_REGISTRY

from fuzz.backends import capture
from fuzz.backends.attribution import EAGER, running
from fuzz.backends.calls import dynamic_axes_of, torch_calls, with_captured
from fuzz.backends.coreml.interface import flattened, interface_of
from fuzz.backends.coreml.requests import calls_of
from fuzz.backends.coreml.settings import compressing_passes, input_types, settings_for
from fuzz.backends.coreml.variants import finished_package, own_conversion
from fuzz.backends.dynamic_shapes import Ranges
from fuzz.backends.failures import Stopped
from fuzz.backends.interface import EXPORT, TRACE, Port
from fuzz.backends.messages import Observation, Request
from fuzz.eager.models import AFTER, PACKAGE, Model, load_model
from fuzz.eager.places import is_user_file


def observe_model(request: Request) -> list[Observation]:
    """Raises `Stopped`. The process must not be used again, since a conversion may write into the module."""
    with running(EAGER):
        model, frontend = load_model(request.model), request.options["frontend"]
    own: dict[str, Any] = model.settings | ({PACKAGE: request.package} if request.package else {})
    ports, as_module = interface_of(own).inputs, calls_of(request)
    calls = replace(as_module, feeds=[_as_pixels(feed, ports) for feed in as_module.feeds])
    if not own.get("inputs") and (frontend == TRACE or (any(dynamic_axes_of(request)) and model.captured is None)):
        half = "float32" if request.options["target"] == "iOS15" else "float16"  # iOS15 has no fp16 inputs
        arrays = [
            replace(array, dtype=half) if array.dtype == "float16" else array for array in request.case.inputs.values()
        ]
        own = own | {"inputs": input_types(arrays, dynamic_axes_of(request))}

    def settings() -> dict[str, Any]:
        return settings_for(request.options, own)

    if own.get(PACKAGE):
        return finished_package(own[PACKAGE], lambda: _captured(model, request), settings, calls)
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", torch.jit.TracerWarning)
        program = _captured(model, request)
    from_user = (
        warning for warning in warned if warning.category is torch.jit.TracerWarning and is_user_file(warning.filename)
    )
    cautions = list(dict.fromkeys(f"{warning.filename}:{warning.lineno}" for warning in from_user))

    def run(program: Any) -> capture.CallResults:
        with model.module.unchanged():
            return capture.run_captured(program, torch_calls(request))

    we_captured = not _is_as_given(model, frontend) and (frontend == TRACE or bool(request.calls))
    changes_weights = bool(compressing_passes(own))
    ran = run(_captured(model, request)) if we_captured and changes_weights else None
    try:
        seen = own_conversion(program, settings, own.get(AFTER), calls, as_module if request.diagnose else None)
    except Stopped as stopped:
        if stopped.observation.failure:
            return [replace(stopped.observation, missing=list(dict.fromkeys(_without_a_converter(program))))]
        seen = [stopped.observation] * len(calls.feeds)
    seen = [replace(_with_chosen_dtypes(observation, own), cautions=cautions) for observation in seen]
    return with_captured(seen, ran or run(program), frontend) if we_captured else seen


def _is_as_given(model: Model, frontend: str) -> bool:
    """Whether the user's function already returns a program captured by this frontend."""
    return isinstance(model.captured, torch.jit.ScriptModule if frontend == TRACE else torch.export.ExportedProgram)


@running(EAGER)
def _captured(model: Model, request: Request) -> Any:
    frontend, calls = request.options["frontend"], torch_calls(request)
    try:
        if _is_as_given(model, frontend):
            unready = frontend == EXPORT and model.captured.dialect == "TRAINING"
            return model.captured.run_decompositions({}) if unready else model.captured
        with capture.ready_to_capture(model.module, calls[0], request.bypass):
            if frontend == TRACE:
                return capture.trace(model.module, calls[0] if request.bypass else model.module.example_inputs())
            return capture.export(model.module, calls[0], dynamic_axes_of(request), later=calls[1:], ranges=Ranges.OPEN)
    except Exception as error:
        raise Stopped(capture.not_captured(error)) from None


def _as_pixels(feed: Sequence[np.ndarray], ports: Sequence[Port]) -> list[np.ndarray]:
    """The converted model applies an image's scale and bias itself."""
    given = list(feed)
    for index, port in enumerate(ports[: len(given)]):
        if port.pixels:
            bias = np.reshape(port.pixels.bias, (-1, 1, 1))
            given[index] = np.rint((given[index] - bias) / port.pixels.scale).astype(np.float32)
    return given


def _with_chosen_dtypes(seen: Observation, own: dict[str, Any]) -> Observation:
    """An output whose dtype the user chose is judged by its values alone."""
    chosen = [
        getattr(output, "dtype", None) or hasattr(output, "color_layout") for output in flattened(own.get("outputs"))
    ]
    variants = {key: _with_chosen_dtypes(variant, own) for key, variant in seen.variants.items()}
    return replace(
        seen, variants=variants, chosen_dtypes=[index for index, is_chosen in enumerate(chosen) if is_chosen]
    )


def _without_a_converter(program: Any) -> Iterator[str]:
    """All ops that have no converter. A conversion reports only the first, so this asks the registry."""
    if isinstance(program, torch.jit.ScriptModule):
        graph = program.inlined_graph
        torch._C._jit_pass_dce(graph)
        kinds = [kind for kind in _kinds(graph) if not kind.startswith("prim::")]
    else:
        kinds = [op.name().partition(".")[0] for op in capture.operators(program)]
    for kind in kinds:
        namespace, _, name = kind.partition("::")
        spellings = (
            name,
            kind,
            f"{namespace}.{name}",
            *(f"{name}.{overload}" for overload in _overloads(program, kind)),
        )
        if not name.startswith("_assert") and not any(map(_TORCH_OPS_REGISTRY.get_func, map(str.lower, spellings))):
            yield f"{namespace}.{name}"


def _overloads(program: Any, kind: str) -> set[str]:
    if isinstance(program, torch.jit.ScriptModule):
        return set()
    return {op._overloadname for op in capture.operators(program) if op.name().partition(".")[0] == kind}


def _kinds(block: Any) -> Iterator[str]:
    for node in block.nodes():
        yield node.kind()
        for inner in node.blocks():
            yield from _kinds(inner)
