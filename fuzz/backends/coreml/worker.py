"""Converts a case with coremltools, and says what the converted model gives."""

import logging
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import coremltools as ct
import torch

from fuzz.backends import capture
from fuzz.backends.calls import dynamic_axes_of, torch_calls, with_captured
from fuzz.backends.coreml.conversion import Conversion, observed, passes, program_of
from fuzz.backends.coreml.interface import NEURAL_NETWORK
from fuzz.backends.coreml.models import observe_model
from fuzz.backends.coreml.outputs import MilCalls
from fuzz.backends.coreml.pictures import picture_in
from fuzz.backends.coreml.requests import as_pixels, calls_of
from fuzz.backends.coreml.schemes import compressions
from fuzz.backends.coreml.settings import input_types, settings_for, state_types
from fuzz.backends.coreml.targets import INPUT_DTYPES, LATER_INPUT_DTYPES, WITHOUT_STATE
from fuzz.backends.coreml.variants import compressed_in_turn, with_wide
from fuzz.backends.failures import Stopped
from fuzz.backends.interface import TRACE
from fuzz.backends.messages import Observation, Request
from fuzz.backends.rebuilding import require_same_model
from fuzz.case.model import Case, Role, Step, Tensor
from fuzz.eager.module import CaseModule

_PLACEHOLDER = Tensor(role=Role.INPUT, dtype="float32", shape=[1], data=[0.0])


class Converter:
    """Each frontend has a process of its own, since export's imports slow the garbage collector for traces."""

    def __init__(self, frontend: str) -> None:
        pass

    @staticmethod
    def warm_up(frontend: str) -> None:
        """Converts one case, since the first conversion imports much more of torch and coremltools."""
        logging.disable(logging.CRITICAL)
        warnings.simplefilter("ignore")
        if frontend != TRACE and torch.__version__ >= "2.8":
            from fuzz.backends import export_caches

            export_caches.keep()
        case = Case({"x": _PLACEHOLDER}, [Step("t0", "aten.relu.default", ["%x"])], ["t0"])
        Converter(frontend)(Request(case, {"frontend": frontend, "precision": "fp32", "target": "iOS17"}, {}))

    def __call__(self, request: Request) -> Observation:
        if limit := _limit(request.options) or (not request.model and _limit_of_case(request)):
            return Observation(limit=limit)
        if request.model and (option := next((name for name in ("compress", "image") if name in request.options), "")):
            return Observation(limit=f"the option {option} is for cases; a model gives that in its own arguments")
        if request.model and any(tensor.dtype == "bfloat16" for tensor in request.case.tensors.values()):
            return Observation(gap="a model with a bfloat16 input or state, since Core ML has no such type")
        if request.case.tracked:
            return Observation(limit="Core ML computes no gradients")
        passes.watch(request.passes)
        try:
            require_same_model(request)
            seen = observe_model(request) if request.model else _observe_case(_with_input(request))
        except Stopped as stopped:
            count = 1 if stopped.observation.failure else 1 + len(request.calls)
            seen = [stopped.observation] * count
        return replace(seen[0], later=seen[1:], restart=bool(request.model), rewrites=sorted(passes.rewrites))


def _observe_case(request: Request) -> list[Observation]:
    case, frontend = request.case, request.options["frontend"]
    module, axes, calls = CaseModule(case, frontend == TRACE), dynamic_axes_of(request), calls_of(request)
    try:
        if frontend == TRACE:
            captured = capture.trace(module, module.example_inputs())
        else:
            captured = capture.export(module, module.example_inputs(), axes, later=torch_calls(request)[1:])
    except Exception as error:
        raise Stopped(capture.not_captured(error)) from None
    own: dict[str, Any] = {}
    picture, as_module, calls_after = picture_in(request.options), calls, dict[str, MilCalls]()
    if frontend == TRACE or picture:
        own["inputs"] = input_types(list(case.inputs.values()), axes)
    if picture:
        own["inputs"][0] = ct.ImageType(own["inputs"][0].name, own["inputs"][0].shape, **picture.arguments)
        calls_after, calls = as_pixels(calls, picture)
    if case.states:
        own["states"] = state_types({module.buffer_names[name]: tensor for name, tensor in case.states.items()})
    conversion = Conversion(as_module if request.diagnose else None, calls_after)
    try:
        with conversion.of(captured, settings_for(request.options, own)) as model:
            program = program_of(model)
            seen = conversion.with_snapshots(observed(model, program, calls))
            seen = with_wide(program, seen, calls) if request.shipped else seen
            if steps := compressions(request.options.get("compress", "")):
                seen = compressed_in_turn(model, program, seen, calls, steps)
    except Stopped as stopped:
        seen = [stopped.observation] * len(calls.feeds)
    if request.diagnose or (request.shipped and request.calls):
        return with_captured(seen, capture.run_captured(captured, torch_calls(request)), frontend)
    return seen


def _limit(options: Mapping[str, str]) -> str:
    if not hasattr(ct.target, options["target"]):
        return f"this release has no target {options['target']}"
    if options.get("format", NEURAL_NETWORK) not in (NEURAL_NETWORK, "mlprogram"):
        return f"there is no format {options['format']}"
    for name in filter(None, options.get("skip", "").split("+")):
        if f"common::{name}" not in ct.PassPipeline.DEFAULT.passes:
            return f"{name} is not in the default pipeline, so it cannot be left out"
    return ""


def _limit_of_case(request: Request) -> str:
    case, options, picture = request.case, request.options, picture_in(request.options)
    if picture and (case.calls or not picture.fits(next(iter(case.inputs.values()), None))):
        return "the first input is no such image, of whole pixels"
    if "bfloat16" in (array.dtype for array in (*case.tensors.values(), *request.types.values())):
        return "Core ML has no bfloat16"
    if case.states and options["target"] in WITHOUT_STATE:
        return "a Core ML model has state from iOS18 on"
    if any(not tensor.shape or not tensor.dtype.startswith("float") for tensor in case.states.values()):
        return "a Core ML state is a float tensor with at least one axis"
    for tensor in case.inputs.values():
        since = LATER_INPUT_DTYPES.get(tensor.dtype)
        if tensor.dtype not in INPUT_DTYPES and (not since or options["target"] < since):
            return f"a Core ML input cannot be {tensor.dtype} on {options['target']}"
        if not tensor.shape or not tensor.size:
            return "a Core ML input needs at least one axis and one element"
    return ""


def _with_input(request: Request) -> Request:
    """A model must have an input, so a program of constants gets one that it does not use."""
    case = request.case
    return (
        request
        if case.inputs
        else replace(request, case=replace(case, tensors={"unused input": _PLACEHOLDER} | case.tensors))
    )
