"""Calls a converted program, and reports its declared shapes and dtypes, with values where they can be computed."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.types.symbolic import is_symbolic

from fuzz.backends.attribution import running
from fuzz.backends.coreml import mil, runtime, stages
from fuzz.backends.coreml.names import positions_by_name
from fuzz.backends.messages import Failure, Observation, OverflowedValue
from fuzz.backends.serve import failure_from
from fuzz.case.model import Array
from fuzz.eager.arrays import from_torch

_EVALUATOR = "our evaluator of MIL"  # what a crash during an evaluation is attributed to
_MOST_OVERFLOWS = 20  # one overflow affects all later ops, and a deep model repeats it in every layer


@dataclass(frozen=True)
class MilCalls:
    feeds: Sequence[Sequence[np.ndarray]]  # each call's inputs, in order
    states: Mapping[str, np.ndarray] = field(default_factory=dict)  # by the case's names, in the program's order
    shipped: bool = False  # for a user's model, an invalid program is a failure; for a case it is a gap
    #: The module's own names. A program that has the same ones is fed and read by name, as an app does.
    input_names: Sequence[str] = ()
    output_names: Sequence[str] = ()


@running(_EVALUATOR)
def evaluated(program: Any, calls: MilCalls, wide: bool = False) -> list[Observation]:
    """Runs the calls on our evaluator. States that the calls do not name start from zeros each time."""
    names = dict(zip(calls.states, mil.state_names(program), strict=False))
    described = program.functions["main"].inputs
    if [tuple(described[own].shape) for own in names.values()] != [state.shape for state in calls.states.values()]:
        return [Observation(gap="the converted model has other states than the program")] * len(calls.feeds)
    kept = {own: calls.states[name] for name, own in names.items()}
    seen: list[Observation] = []
    for inputs in calls.feeds:
        events: list[mil.OverflowEvent] = []
        states = dict(kept)

        def call(feed: dict[str, Any], states: Any = states, events: Any = events) -> list[Any]:
            return mil.evaluate(program, feed, states, events.append, wide=wide)

        has_run = any(earlier.outputs and not earlier.gap for earlier in seen)  # if so, a failure is due to the sizes
        observation = _read(program, inputs, call, calls, widened=wide, must_run=has_run)
        kept = {own: states[own] for own in kept}
        overflows = [
            OverflowedValue(event.op_type, min(event.magnitude, sys.float_info.max))
            for event in events[:_MOST_OVERFLOWS]
        ]
        after = {name: _array(kept[own]) for name, own in names.items()}
        seen.append(replace(observation, states=after if not observation.gap else {}, overflows=overflows))
    return seen


def predicted(model: Any, program: mil.MilProgram, calls: MilCalls) -> Iterator[Observation]:
    """Runs the calls on Apple's runtime. Its states start from zeros, so any other first values are written."""
    try:
        with runtime.LoadedModel(model) as session:
            for name, values in zip(mil.state_names(program), calls.states.values(), strict=False):
                if values.any():
                    session.write_state(name, values)
            for inputs in calls.feeds:
                seen = _read(program, inputs, session.call, calls, as_given=True)
                after = dict(zip(calls.states, map(_array, session.states().values()), strict=False))
                images = any(feature.type.HasField("imageType") for feature in model._spec.description.output)
                if images and seen.outputs:
                    without_values = [Array(dtype=array.dtype, shape=array.shape) for array in seen.outputs]
                    seen = Observation(without_values, gap="the runtime rounds and clips an image that comes out")
                yield replace(seen, states=after)
    except runtime.Unavailable as error:
        yield Observation(gap=str(error))
    except runtime.Refused as error:
        failure = failure_from(error.__cause__ or error, stages.PREDICT, "coremltools")
        yield Observation(failure=replace(failure, message=str(error)))


def declared(program: Any) -> list[Array] | None:
    """The outputs' declared dtypes and shapes, or None if a size is unknown until the program runs."""
    outputs = program.functions["main"].outputs
    if any(is_symbolic(size) for output in outputs for size in output.shape):
        return None
    return [Array(dtype=_dtype(output), shape=list(map(int, output.shape))) for output in outputs]


def _read(
    program: Any,
    inputs: Sequence[np.ndarray],
    call: Callable[[dict[str, Any]], list[Any]],
    calls: MilCalls,
    as_given: bool = False,
    widened: bool = False,
    must_run: bool = False,
) -> Observation:
    """Makes one call. Results must fit the declared shapes, except with `as_given`, which is for the real runtime."""
    main, names = program.functions["main"], mil.input_names(program)
    names = [names[index] for index in positions_by_name(calls.input_names, names)]
    if any(types.is_list(output.sym_type) for output in main.outputs if hasattr(output, "sym_type")):
        return Observation(gap="an output is a list")
    without_values = declared(program)
    if len(names) != len(inputs):
        return Observation(without_values, gap=f"the model has {len(names)} inputs, not {len(inputs)}")
    try:
        values = call(dict(zip(names, inputs, strict=True)))
    except mil.NotCovered as error:
        return Observation(without_values, gap=f"the MIL evaluator does not cover {error}")
    except mil.InvalidProgram as error:
        if calls.shipped or must_run:
            return Observation(failure=Failure(stages.PREDICT, "InvalidProgram", f"the program has no result: {error}"))
        return Observation(without_values, gap=f"the MIL program has no result: {error}")
    for output, value in zip(main.outputs, values, strict=True):
        sizes = zip(output.shape, value.shape, strict=False)
        fits = len(output.shape) == value.ndim and all(size == found or is_symbolic(size) for size, found in sizes)
        if not fits and not as_given:
            return Observation(
                without_values, gap=f"an output is declared {list(output.shape)} and evaluates to {list(value.shape)}"
            )
    order = positions_by_name(calls.output_names, [output.name for output in main.outputs])
    outputs = [_array(values[index], None if widened else _dtype(main.outputs[index])) for index in order]
    return Observation(outputs, input_dtypes=[_dtype(main.inputs[name]) for name in names] if calls.shipped else [])


def _dtype(variable: Any) -> str:
    return np.dtype(types.nptype_from_builtin(variable.dtype)).name


def _array(value: Any, dtype: str | None = None) -> Array:
    return from_torch(torch.from_numpy(np.array(value, dtype=dtype)))
