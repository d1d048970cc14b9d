"""Converts a user's model as they would, and calls it as the request says."""

import functools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil.frontend.torch.torch_op_registry import _TORCH_OPS_REGISTRY

from fuzz.backends import capture
from fuzz.backends.attribution import EAGER, running
from fuzz.backends.calls import dynamic_axes_of, torch_calls, with_captured
from fuzz.backends.coreml import stages
from fuzz.backends.coreml.conversion import ON_MAC
from fuzz.backends.coreml.converting import with_module_names
from fuzz.backends.coreml.first_state import stored_first_values
from fuzz.backends.coreml.interface import flattened, interface_of
from fuzz.backends.coreml.outputs import MilCalls
from fuzz.backends.coreml.package import as_in_module, open_package
from fuzz.backends.coreml.requests import calls_of
from fuzz.backends.coreml.settings import compressing_passes, input_types, settings_for
from fuzz.backends.coreml.targets import declared_dtype
from fuzz.backends.coreml.variants import finished_package, own_conversion
from fuzz.backends.cutting.apply import cut_as_requested
from fuzz.backends.dynamic_shapes import Ranges
from fuzz.backends.failures import Stopped
from fuzz.backends.interface import EXPORT, FIRST_STATE, TRACE, Port
from fuzz.backends.messages import Observation, Request
from fuzz.backends.serve import failure_from
from fuzz.eager.capturing import nested_for
from fuzz.eager.models import AFTER, PACKAGE, Model, load_model
from fuzz.eager.places import is_user_file


def observe_model(request: Request) -> list[Observation]:
    """Raises `Stopped`. The process must not be used again, since a conversion may write into the module."""
    with running(EAGER):
        model = load_model(request.model)
    interface, as_module = interface_of(model.settings | {PACKAGE: request.package}), calls_of(request)
    ports = (as_in_module(interface, model) if request.package else interface).inputs
    loses_first_values = FIRST_STATE not in request.options and any(state.any() for state in as_module.states.values())
    if loses_first_values:  # as on a device
        as_module = replace(as_module, states={name: np.zeros_like(state) for name, state in as_module.states.items()})
    calls = replace(as_module, feeds=[_as_pixels(feed, ports) for feed in as_module.feeds])
    if request.package:
        seen, added = _from_package(model, request, calls), []
    else:
        seen, added = _converted(model, request, calls, as_module), list(_additions(model, request))
    added += _other_pictures(model, ports, as_module.feeds[0])
    return [replace(observation, added=added, loses_first_values=loses_first_values) for observation in seen]


def _from_package(model: Model, request: Request, calls: MilCalls) -> list[Observation]:
    def convertible() -> tuple[Any, dict[str, Any]]:
        program = _captured(model, request)
        return program, settings_for(request.options, _arguments(model, request, program))

    with running(EAGER):
        model.module.learn_outputs()
    package, call = open_package(request.package), model.module.call
    calls = replace(calls, input_names=call.input_names, output_names=call.output_names)
    if FIRST_STATE in request.options and (stored := stored_first_values(package)):  # what an app would write
        states = zip(calls.states.items(), package._spec.description.state, strict=False)
        calls = replace(calls, states={name: stored.get(own.name, 0 * state) for (name, state), own in states})
    return finished_package(package, convertible, calls)


def _converted(model: Model, request: Request, calls: MilCalls, as_module: MilCalls) -> list[Observation]:
    own, frontend = model.settings, request.options["frontend"]
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always", torch.jit.TracerWarning)
        program = cut_as_requested(lambda: _captured(model, request), request)
    if frontend == EXPORT and hasattr(own.get("compute_precision"), "op_selector"):  # a remedy may select by module
        program = with_module_names(program)
    from_user = (
        warning for warning in warned if warning.category is torch.jit.TracerWarning and is_user_file(warning.filename)
    )
    cautions = list(dict.fromkeys(f"{warning.filename}:{warning.lineno}" for warning in from_user))

    def run(program: Any) -> capture.CallResults:
        with model.module.unchanged():
            return capture.run_captured(program, torch_calls(request))

    we_captured = not (request.cut or _is_as_given(model, frontend)) and (frontend == TRACE or bool(request.calls))
    changes_weights = bool(compressing_passes(own))
    ran = run(_captured(model, request)) if we_captured and changes_weights else None
    settings = functools.partial(settings_for, request.options, _arguments(model, request, program))
    try:
        seen = own_conversion(program, settings, own.get(AFTER), calls, as_module if request.diagnose else None)
    except Stopped as stopped:
        if stopped.observation.failure:
            return [replace(stopped.observation, missing=list(dict.fromkeys(_without_a_converter(program))))]
        seen = [stopped.observation] * len(calls.feeds)
    if request.options["precision"] != "fp16":
        seen = [replace(observation, placement=None) for observation in seen]
    seen = [replace(_with_chosen_dtypes(observation, own), cautions=cautions) for observation in seen]
    return with_captured(seen, ran or run(program), frontend) if we_captured else seen


def _arguments(model: Model, request: Request, program: Any) -> dict[str, Any]:
    """The user's arguments for `ct.convert`, whose `inputs` are nested as the captured program takes them."""
    own, frontend = dict(model.settings), request.options["frontend"]
    if request.cut:  # it has other outputs than those that the user describes
        own.pop("outputs", None)
    described = list(flattened(own.get("inputs")))
    if not described and (frontend == TRACE or (any(dynamic_axes_of(request)) and model.captured is None)):
        inputs = zip(request.case.inputs.values(), _declared_dtypes(request), strict=True)
        arrays = [replace(array, dtype=dtype) for array, dtype in inputs]
        try:
            described = input_types(arrays, dynamic_axes_of(request), model.module.call.input_names)
        except TypeError as error:  # `ct.TensorType` refuses the dtype
            raise Stopped(Observation(failure=failure_from(error, stages.CONVERT, "coremltools"))) from None
    if described and not (own.get("inputs") and _is_as_given(model, frontend)):
        own["inputs"] = list(nested_for(program, described)) if frontend == TRACE else described
    return own


def _declared_dtypes(request: Request) -> list[str]:
    return [declared_dtype(array.dtype, request.options["target"]) for array in request.case.inputs.values()]


def _additions(model: Model, request: Request) -> Iterator[str]:
    """All that this conversion got beyond the user's module and dict."""
    frontend = request.options["frontend"]
    if not _is_as_given(model, frontend):
        yield from capture.additions(model.module, frontend)
    elif frontend == EXPORT and model.captured.dialect == "TRAINING":
        yield "Your program went through run_decompositions({}) first, which ct.convert requires."
    if frontend == TRACE and not model.settings.get("inputs"):
        inputs = zip(
            model.module.call.input_names, request.case.inputs.values(), _declared_dtypes(request), strict=True
        )
        wider = "".join(f", but {name} as {dtype}" for name, array, dtype in inputs if dtype != array.dtype)
        yield (
            f'A trace converts only with "inputs", so they were given your example\'s shapes and dtypes{wider}. '
            "If your script declares them otherwise, put them in the dict."
        )
    elif frontend == TRACE and not _is_as_given(model, frontend) and _nests_inputs(model):
        yield 'Your "inputs" were nested like the tuples that the module takes, which ct.convert requires.'
    if frontend == EXPORT and model.captured is None and any(dynamic_axes_of(request)):
        yield 'Export was given the flexible axes of "inputs" as its dynamic_shapes.'
    if ON_MAC and model.settings.get("compute_units") != ct.ComputeUnit.CPU_ONLY:
        yield "It ran with compute_units=CPU_ONLY. The GPU and the Neural Engine may round differently."


def _nests_inputs(model: Model) -> bool:
    """Whether the traced module takes a tuple, though the user's `inputs` are a flat list."""
    args = model.module.to_capture(TRACE, model.module.example_inputs())[1]
    is_flat = not any(isinstance(item, (list, tuple)) for item in model.settings["inputs"])
    return is_flat and any(isinstance(argument, tuple) for argument in args)


def _other_pictures(model: Model, ports: Sequence[Port], fed: Sequence[np.ndarray]) -> Iterator[str]:
    """An example that no image can give may mean that the image's scale or bias is wrong."""
    call = model.module.call
    for port, name, example, values in zip(ports, call.input_names, call.tensors.values(), fed, strict=False):
        if port.pixels and example.shape == values.shape:
            given = example.detach().numpy()
            if np.abs(given - values).max() > abs(port.pixels.scale):
                (pixels,) = _as_pixels([given], [port])
                yield (
                    f"With its scale and bias, your example of {name} has pixels from {pixels.min():g} to "
                    f"{pixels.max():g}, so another image was used. If the example is a real image, check those two."
                )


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
