"""Converts a case with coremltools, and says what the converted model gives."""

import functools
import gc
import logging
import shutil
import sys
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import coremltools as ct
import numpy as np
import torch
from coremltools.converters.mil.converter import _reset_conversion_state

from fuzz.backends.capture import FRONTENDS, Flexible, flexible_axes, not_captured, run_captured
from fuzz.backends.coreml import mil, stages
from fuzz.backends.coreml.outputs import read_outputs
from fuzz.backends.coreml.passes import PassWatcher
from fuzz.backends.messages import Observation, Request, Shortfall, Snapshot
from fuzz.backends.serve import failure_from
from fuzz.case.model import Case, Step, Tensor
from fuzz.eager.arrays import dtype_name, from_torch, to_torch
from fuzz.eager.models import load_model
from fuzz.eager.module import CaseModule

_ON_MAC = sys.platform == "darwin"
_INPUT_DTYPES = ("float32", "float64", "float16", "int32", "int64", "bool")  # input_types.py
_PLACEHOLDER = Tensor(role="input", dtype="float32", shape=[1], data=[0.0])
_passes = PassWatcher()


class Converter:
    def __init__(self, frontend: str) -> None:
        self._frontend = frontend

    @staticmethod
    def warm_up(frontend: str) -> None:
        """The first conversion imports much more of torch and coremltools."""
        logging.disable(logging.CRITICAL)
        warnings.simplefilter("ignore")
        case = Case({"x": _PLACEHOLDER}, [Step("t0", "aten.relu.default", ["%x"])], ["t0"])
        Converter(frontend)(Request(case, {"precision": "fp32", "target": "iOS17"}, {}))

    def __call__(self, request: Request) -> Observation:
        if limit := _limit(request.case, request.options):
            return Observation(limit=limit)
        if request.case.tracked:
            return Observation(limit="Core ML computes no gradients")
        case = _with_input(request.case)
        model = load_model(request.model) if request.model else None
        module = model.module if model else CaseModule(case)
        feeds = [case.inputs | call.inputs for call in request.calls]
        flexible = [flexible_axes(it, [feed[name].shape for feed in feeds]) for name, it in case.inputs.items()]

        def calls() -> list[Sequence[torch.Tensor]]:
            return [module.example_inputs(), *([*map(to_torch, feed.values())] for feed in feeds)]

        try:
            program = FRONTENDS[self._frontend](module, module.example_inputs(), flexible)
        except Exception as error:
            return not_captured(error)
        types = _input_types(module.example_inputs(), flexible) if self._frontend == "trace" else None
        seen = _convert(program, calls(), request, {"inputs": types} | (model.settings if model else {}))
        if request.diagnose:
            seen = list(map(_with_captured, seen, run_captured(program, calls())))
        return replace(seen[0], later=seen[1:])


def _with_captured(seen: Observation, captured: Sequence[torch.Tensor] | Exception) -> Observation:
    if isinstance(captured, Exception):
        gap = f"torch's own capture of the program raises {type(captured).__name__}"
        return Observation(gap=gap, shortfall=Shortfall.CAPTURE)
    return replace(seen, captured=list(map(from_torch, captured)))


def _input_types(inputs: Sequence[torch.Tensor], flexible: Flexible) -> list[Any]:
    types = []
    for index, (tensor, axes) in enumerate(zip(inputs, flexible, strict=True)):
        shape: list[Any] = list(tensor.shape)
        for place, axis in axes.items():
            shape[place] = ct.RangeDim(axis.least, axis.most or 2**16, default=shape[place], symbol=axis.name)
        types.append(ct.TensorType(f"input{index}", shape, dtype=np.dtype(dtype_name(tensor.dtype)).type))
    return types


def _limit(case: Case, options: Mapping[str, str]) -> str:
    if not hasattr(ct.target, options["target"]):
        return f"this release has no target {options['target']}"
    for name in filter(None, options.get("skip", "").split("+")):
        if f"common::{name}" not in ct.PassPipeline.DEFAULT.passes:
            return f"{name} is not in the default pipeline, so it cannot be left out"
    if "bfloat16" in (tensor.dtype for tensor in case.tensors.values()):
        return "Core ML has no bfloat16"
    for tensor in case.inputs.values():
        if tensor.dtype not in _INPUT_DTYPES or (tensor.dtype, options["target"]) == ("float16", "iOS15"):
            return f"a Core ML input cannot be {tensor.dtype} on {options['target']}"
        if not tensor.shape or not tensor.size:
            return "a Core ML input needs at least one axis and one element"
    return ""


def _with_input(case: Case) -> Case:
    """A model must have an input, so a program of constants gets one that it does not use."""
    return case if case.inputs else replace(case, tensors={"unused input": _PLACEHOLDER} | case.tensors)


def _convert(
    program: Any, calls: Sequence[Sequence[torch.Tensor]], request: Request, own: dict[str, Any]
) -> list[Observation]:
    snapshots: list[list[Snapshot]] = [[] for _ in calls]

    def take_snapshots(name: str, program: Any) -> None:
        for inputs, taken in zip(calls, snapshots, strict=True):
            try:
                outputs, _ = read_outputs(program, inputs, functools.partial(mil.evaluate, program))
            except Exception:  # between passes a program need not be whole, and looking must not disturb it
                continue
            if outputs is not None:
                taken.append(Snapshot(name, outputs, stage=stages.OPTIMISE if name else stages.CONVERT))

    _passes.reset(take_snapshots if request.diagnose else None)
    try:
        model = ct.convert(program, **_settings(request.options, own))
    except Exception as error:
        _reset_conversion_state()
        stage = stages.OPTIMISE if _passes.running else stages.CONVERT
        return [Observation(failure=failure_from(error, stage, "coremltools", _passes.running))]
    try:
        return [replace(_run(model, inputs, own), snapshots=it) for inputs, it in zip(calls, snapshots, strict=True)]
    finally:
        shutil.rmtree(model.package_path or "", ignore_errors=True)
        gc.freeze()  # every conversion ends in a full collection, which would walk all that earlier ones leaked


def _settings(options: Mapping[str, str], own: dict[str, Any]) -> dict[str, Any]:
    settings = {
        "convert_to": "mlprogram",
        "minimum_deployment_target": getattr(ct.target, options["target"]),
        "compute_precision": ct.precision.FLOAT16 if options["precision"] == "fp16" else ct.precision.FLOAT32,
        "compute_units": ct.ComputeUnit.CPU_ONLY,
        "skip_model_load": not _ON_MAC,
    } | own
    if options.get("skip"):
        pipeline = settings["pass_pipeline"] = settings.get("pass_pipeline") or ct.PassPipeline.DEFAULT
        pipeline.remove_passes({f"common::{name}" for name in options["skip"].split("+")})
    return settings


def _run(model: Any, inputs: Sequence[torch.Tensor], own: dict[str, Any]) -> Observation:
    try:
        program = mil.load(model)
    except (mil.NotCovered, mil.InvalidProgram) as error:
        return Observation(gap=f"the MIL evaluator cannot read the model: {error}")

    def evaluate(feed: dict[str, Any]) -> list[Any]:
        if any(isinstance(each, ct.ImageType) for each in own.get("inputs") or ()):
            raise mil.NotCovered("image inputs, whose scale and bias the model itself does not have")
        return _predict(model, program, feed) if _ON_MAC else mil.evaluate(program, feed)

    try:
        outputs, gap = read_outputs(program, inputs, evaluate)
    except _Refused as refused:
        return Observation(failure=failure_from(refused.args[0], stages.PREDICT, "coremltools"))
    return Observation(outputs, gap=gap)


class _Refused(Exception):
    """Apple's runtime would not load or run the model."""


def _predict(model: Any, program: mil.Program, feed: dict[str, Any]) -> list[Any]:
    main = program.functions["main"]
    typed = {name: each.astype(np.int32 if each.dtype.kind == "i" else np.float32) for name, each in feed.items()}
    try:
        results = model.predict(typed)
    except Exception as error:
        raise _Refused(error) from None
    values = [np.asarray(results[each.name]) for each in main.outputs]
    # `predict()` returns a scalar with the shape [1].
    return [value if each.shape else value.reshape(()) for each, value in zip(main.outputs, values, strict=True)]
