"""Calls a converted program: the shapes and dtypes that it declares, with values where they can be had."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from coremltools.converters.mil.mil import types
from coremltools.converters.mil.mil.types.symbolic import is_symbolic

from fuzz.backends.attribution import EVALUATOR, running
from fuzz.backends.coreml import mil, runtime, stages
from fuzz.backends.messages import Failure, Observation, Overflow
from fuzz.backends.serve import failure_from
from fuzz.case.model import Array
from fuzz.eager.arrays import from_torch

_MOST_OVERFLOWS = 20  # one overflow spoils all that follows, and a deep model repeats each in every layer


@dataclass(frozen=True)
class Calls:
    feeds: Sequence[Sequence[np.ndarray]]  # each call's inputs, in order
    states: Mapping[str, np.ndarray] = field(default_factory=dict)  # by the case's names, in the program's order
    shipped: bool = False  # a program that has no result is then at fault, where otherwise we may be


@running(EVALUATOR)
def evaluated(program: Any, calls: Calls, wide: bool = False) -> list[Observation]:
    """By our evaluator. States that the calls do not name start from zeros each time."""
    names = dict(zip(calls.states, mil.state_names(program), strict=False))
    described = program.functions["main"].inputs
    if [tuple(described[own].shape) for own in names.values()] != [each.shape for each in calls.states.values()]:
        return [Observation(gap="the converted model has other states than the program")] * len(calls.feeds)
    kept = {own: calls.states[name] for name, own in names.items()}
    seen: list[Observation] = []
    for inputs in calls.feeds:
        events: list[mil.Overflow] = []
        states = dict(kept)

        def call(feed: dict[str, Any], states: Any = states, events: Any = events) -> list[Any]:
            return mil.evaluate(program, feed, states, events.append, wide=wide)

        has_run = any(each.outputs and not each.gap for each in seen)  # so only the new sizes can be what stops it
        one = _read(program, inputs, call, calls.shipped, widened=wide, must_run=has_run)
        kept = {own: states[own] for own in kept}
        overflows = [Overflow(it.op_type, min(it.magnitude, sys.float_info.max)) for it in events[:_MOST_OVERFLOWS]]
        after = {name: _array(kept[own]) for name, own in names.items()}
        seen.append(replace(one, states=after if not one.gap else {}, overflows=overflows))
    return seen


def predicted(model: Any, program: mil.Program, calls: Calls) -> Iterator[Observation]:
    """By Apple's runtime, whose states start from zeros."""
    try:
        if any(each.any() for each in calls.states.values()):
            raise runtime.Unavailable("Core ML's states start from zeros, and this program's do not")
        with runtime.Session(model) as session:
            for inputs in calls.feeds:
                seen = _read(program, inputs, session.call, calls.shipped, as_given=True)
                after = dict(zip(calls.states, map(_array, session.states().values()), strict=False))
                images = any(each.type.HasField("imageType") for each in model._spec.description.output)
                if images and seen.outputs:
                    bare = [Array(dtype=each.dtype, shape=each.shape) for each in seen.outputs]
                    seen = Observation(bare, gap="the runtime rounds and clips an image that comes out")
                yield replace(seen, states=after)
    except runtime.Unavailable as error:
        yield Observation(gap=str(error))
    except runtime.Refused as error:
        failure = failure_from(error.__cause__ or error, stages.PREDICT, "coremltools")
        yield Observation(failure=replace(failure, message=str(error)))


def declared(program: Any) -> list[Array] | None:
    """None if some size is not known before the program runs."""
    outputs = program.functions["main"].outputs
    if any(is_symbolic(size) for each in outputs for size in each.shape):
        return None
    return [Array(dtype=_dtype(each), shape=list(map(int, each.shape))) for each in outputs]


def _read(
    program: Any,
    inputs: Sequence[np.ndarray],
    call: Callable[[dict[str, Any]], list[Any]],
    shipped: bool,
    as_given: bool = False,
    widened: bool = False,
    must_run: bool = False,
) -> Observation:
    """An unknown size is taken from the values. With `as_given` all are, since the runtime's word counts."""
    main, names = program.functions["main"], mil.input_names(program)
    if any(types.is_list(each.sym_type) for each in main.outputs if hasattr(each, "sym_type")):
        return Observation(gap="an output is a list")
    bare = declared(program)
    if len(names) != len(inputs):
        return Observation(bare, gap=f"the model has {len(names)} inputs, not {len(inputs)}")
    try:
        values = call(dict(zip(names, inputs, strict=True)))
    except mil.NotCovered as error:
        return Observation(bare, gap=f"the MIL evaluator does not cover {error}")
    except mil.InvalidProgram as error:
        if shipped or must_run:
            return Observation(failure=Failure(stages.PREDICT, "InvalidProgram", f"the program has no result: {error}"))
        return Observation(bare, gap=f"the MIL program has no result: {error}")
    for each, value in zip(main.outputs, values, strict=True):
        sizes = zip(each.shape, value.shape, strict=False)
        fits = len(each.shape) == value.ndim and all(size == found or is_symbolic(size) for size, found in sizes)
        if not fits and not as_given:
            return Observation(
                bare, gap=f"an output is declared {list(each.shape)} and evaluates to {list(value.shape)}"
            )
    pairs = zip(main.outputs, values, strict=True)
    outputs = [_array(value, None if widened else _dtype(each)) for each, value in pairs]
    return Observation(outputs, input_dtypes=[_dtype(main.inputs[name]) for name in names] if shipped else [])


def _dtype(variable: Any) -> str:
    return np.dtype(types.nptype_from_builtin(variable.dtype)).name


def _array(value: Any, dtype: str | None = None) -> Array:
    return from_torch(torch.from_numpy(np.array(value, dtype=dtype)))
