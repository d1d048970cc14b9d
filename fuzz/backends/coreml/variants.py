"""A user's own conversion, and the variants of it that show which step is at fault."""

import contextlib
import functools
import math
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any
from unittest import mock

import coremltools.optimize.coreml as optimize
import numpy as np
from coremltools.converters.mil.mil import types
from coremltools.optimize.coreml import OptimizationConfig

from fuzz.backends.coreml import compression, mil, stages
from fuzz.backends.coreml.conversion import Conversion, not_installed, observed, program_of
from fuzz.backends.coreml.outputs import MilCalls, evaluated
from fuzz.backends.coreml.schemes import Compression
from fuzz.backends.coreml.settings import compressing_passes, in_fp32, uncompressed
from fuzz.backends.cpu_account import in_backend
from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, Variant, Weight
from fuzz.backends.placement import Placement
from fuzz.backends.serve import failure_from
from fuzz.case.model import Array
from fuzz.eager.arrays import to_torch

#: Returns fresh arguments for the converter, which changes the ones that it is given.
Settings = Callable[[], dict[str, Any]]
_NOTICEABLE = 0.01  # if fp16 and fp32 differ by more than this fraction, fp16's range may be the cause


def own_conversion(
    captured: Any, settings: Settings, after: Callable[[Any], Any] | None, calls: MilCalls, watched: MilCalls | None
) -> list[Observation]:
    """Compression comes last, as it may write into the module's weights. Raises `Stopped`."""
    conversion, in_pipeline = Conversion(watched), compressing_passes(settings())
    with contextlib.ExitStack() as models:
        model = models.enter_context(conversion.of(captured, uncompressed(settings())))
        program = program_of(model)
        model._mil_program = model._mil_program if after else None  # frees a second copy of every weight
        plain = conversion.with_snapshots(observed(model, program, calls))
        exact = _in_fp32(captured, settings, calls) if _has_fp16(program) else None
        plain = [replace(seen, placement=_placement(program)) for seen in with_wide(program, plain, calls, exact)]
        if not (after or in_pipeline):
            return _joined(plain, Variant.EXACT, exact)
        names = [name.partition("::")[2] for name in in_pipeline]
        with _configs_used() as configs:
            if in_pipeline:
                model = models.enter_context(Conversion().of(captured, settings()))
            if after:
                model, names = _after(after, model, _name_of(after)), [*names, _name_of(after)]
        own_tables = any(getattr(config, "lut_function", None) for config in configs)
        return _joined(_compressed(model, program, plain, calls, "+".join(names), own_tables), Variant.EXACT, exact)


def compressed_in_turn(
    model: Any, plain: mil.MilProgram, before: list[Observation], calls: MilCalls, steps: Sequence[Compression]
) -> list[Observation]:
    """Applies the steps in order, and stops after the first that gets a weight wrong. Raises `Stopped`."""
    with contextlib.ExitStack() as packages:
        for step in steps:
            model = _after(functools.partial(_compress, step), model, step.function)
            packages.callback(shutil.rmtree, model.package_path or "", ignore_errors=True)
            seen = _compressed(model, plain, before, calls, step.function)
            if any(weight.is_off for weight in seen[0].weights):
                break
    return seen


@in_backend()
def _compress(step: Compression, model: Any) -> Any:
    config = OptimizationConfig(global_config=getattr(optimize, step.config)(**step.arguments))
    return getattr(optimize, step.function)(model, config, **({"joint_compression": True} if step.joint else {}))


def finished_package(
    model: Any, convertible: Callable[[], tuple[Any, dict[str, Any]]], calls: MilCalls
) -> list[Observation]:
    """Runs a converted package. If it is compressed, the module is converted too, to get the original weights.

    `convertible` gives the captured module, and the converter's arguments.
    """
    program = program_of(model)
    if not compression.is_compressed(program):
        return with_wide(program, observed(model, program, calls), calls)
    try:
        captured, settings = convertible()
        with Conversion().of(captured, uncompressed(settings)) as ours:
            plain = program_of(ours)
            seen = with_wide(plain, observed(ours, plain, calls), calls)
            return _compressed(model, plain, seen, calls, "compression")
    except Stopped:
        gap = "its values: it is compressed, and the module does not convert to show what its weights were"
        return [
            Observation(observation.outputs and list(map(_without_values, observation.outputs)), gap=gap)
            for observation in observed(model, program, calls)
        ]


def with_wide(
    program: Any, seen: list[Observation], calls: MilCalls, exact: Sequence[Observation] | None = None
) -> list[Observation]:
    """Adds the results with fp32's range, unless the fp32 conversion shows that fp16's range was enough."""
    if not _has_fp16(program) or (exact and all(map(_alike, seen, exact))):
        return seen
    return _joined(seen, Variant.WIDE, evaluated(program, calls, wide=True))


def _in_fp32(captured: Any, settings: Settings, calls: MilCalls) -> list[Observation]:
    try:
        with Conversion().of(captured, in_fp32(uncompressed(settings()))) as model:
            model._mil_program = None
            return observed(model, program_of(model), calls)
    except Stopped as stopped:
        return [stopped.observation] * len(calls.feeds)


@contextlib.contextmanager
def _configs_used() -> Iterator[list[Any]]:
    """Records the compression configs. Only they show a custom `lut_function`, whose palettes follow no rule."""
    used, real = [], OptimizationConfig._get_const_op_config

    def noting(config: Any, *arguments: Any) -> Any:
        used.append(real(config, *arguments))
        return used[-1]

    with mock.patch.object(OptimizationConfig, real.__name__, noting):
        yield used


def _after(step: Callable[[Any], Any], model: Any, name: str) -> Any:
    try:
        return step(model)
    except ImportError as error:
        raise Stopped(not_installed(error)) from None
    except Exception as error:
        failure = failure_from(error, stages.COMPRESS, "coremltools", name)
        gap = f"the step after conversion raises {failure.type} in its own code: {failure.message}"
        raise Stopped(Observation(failure=failure) if failure.frames else Observation(gap=gap)) from None


def _name_of(step: Any) -> str:
    """A lambda or a wrapper is named by the compression that it calls."""
    step = getattr(step, "func", step)
    called = [name for name in getattr(getattr(step, "__code__", None), "co_names", ()) if name.endswith("_weights")]
    return "+".join(called) or getattr(step, "__name__", type(step).__name__).strip("<>")


def _compressed(
    model: Any, plain: mil.MilProgram, before: list[Observation], calls: MilCalls, by: str, own_tables: bool = False
) -> list[Observation]:
    program = program_of(model)
    weights, seen = (
        list(map(_finite, compression.weigh(plain, program, own_tables=own_tables))),
        observed(model, program, calls),
    )
    try:
        decoded = evaluated(compression.decoded(plain, program), calls)
    except mil.NotCovered as error:
        seen, decoded = (
            [replace(observation, gap=observation.gap or f"its values, because of {error}") for observation in seen],
            None,
        )
    seen = [replace(observation, weights=weights, compressed_by=by) for observation in seen]
    return _joined(_joined(seen, Variant.PLAIN, before), Variant.DECODED, decoded)


def _finite(weight: Weight) -> Weight:
    """Replaces infinities and NaNs, which JSON lacks."""
    numbers = {key: getattr(weight, key) for key in ("error", "allowed", "snr")}
    plain: dict[str, Any] = {
        key: float(np.nan_to_num(number, nan=sys.float_info.max))
        for key, number in numbers.items()
        if number is not None
    }
    return replace(weight, shape=tuple(map(int, weight.shape)), **plain)


def _joined(seen: list[Observation], variant: Variant, others: Sequence[Observation] | None) -> list[Observation]:
    if others is None or len(others) < len(seen):
        return seen
    return [
        replace(observation, variants=observation.variants | {variant: other})
        for observation, other in zip(seen, others, strict=False)
    ]


def _placement(program: Any) -> Placement:
    """Of the ops that compute floats."""
    operations = program.functions["main"].operations
    constants = {id(output) for op in operations if op.op_type.startswith("const") for output in op.outputs}
    count, total, outside = 0, 0, dict[str, tuple[int, int]]()
    for op in operations:
        dtypes = {output.dtype for output in op.outputs} & {types.fp16, types.fp32}
        if not dtypes or op.op_type == "cast" or op.op_type.startswith("const"):
            continue
        operands = [
            item for given in op.inputs.values() for item in (given if isinstance(given, (list, tuple)) else [given])
        ]
        weights = sum(
            math.prod(item.shape) for item in operands if id(item) in constants and item.dtype in dtypes and item.shape
        )
        count, total = count + 1, total + weights
        if types.fp32 in dtypes:
            before = outside.get(op.op_type, (0, 0))
            outside[op.op_type] = before[0] + 1, before[1] + weights
    return Placement("fp16", count, total, outside)


def _has_fp16(program: Any) -> bool:
    """Whether the program uses fp16 for anything but its states, which are always fp16."""
    main = program.functions["main"]
    states = ("read_state", "cast", "const")
    return any(
        output.dtype is types.fp16 for op in main.operations if op.op_type not in states for output in op.outputs
    ) or any(
        variable.dtype is types.fp16
        for variable in (*main.outputs, *(main.inputs[name] for name in mil.input_names(program)))
    )


def _alike(narrow: Observation, exact: Observation) -> bool:
    ours, theirs = (_values(observation) for observation in (narrow, exact))
    if [array.shape for array in ours] != [array.shape for array in theirs]:
        return False
    sizes = (np.median(np.abs(array)) + np.abs(array) for array in theirs)
    return all(
        (np.abs(found - wanted) <= _NOTICEABLE * size).all()
        for found, wanted, size in zip(ours, theirs, sizes, strict=True)
    )


def _values(seen: Observation) -> list[np.ndarray]:
    arrays: Mapping[Any, Array] = dict(enumerate(seen.outputs or ())) | seen.states
    return [to_torch(array).float().numpy() for array in arrays.values() if array.has_values and array.size]


def _without_values(array: Array) -> Array:
    return Array(dtype=array.dtype, shape=array.shape)
