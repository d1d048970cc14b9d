"""Compares each weight of a compressed program with the same weight of the uncompressed one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from coremltools.converters.mil.mil import types

from fuzz.backends.coreml import mil
from fuzz.backends.coreml.mil.program import Operation, Variable
from fuzz.backends.coreml.mil.registry import Array
from fuzz.backends.coreml.mil.schedule import all_operations, is_constexpr
from fuzz.backends.messages import Weight

from .allowance import Allowance, Scheme, schemes_of
from .constants import Constants, counterparts, was_compressed


def is_compressed(program: Any) -> bool:
    """False if compression skipped every weight, although it may still have changed them."""
    return any(map(is_constexpr, all_operations(program.functions["main"])))


def weigh(plain: mil.MilProgram, compressed: mil.MilProgram, *, own_tables: bool = False) -> list[Weight]:
    """Every compressed weight, and every other that differs from the plain one, in the program's order.

    With `own_tables`, the user's function made the palettes, so no rule says what they allow.
    """
    before, after = Constants(plain), Constants(compressed)
    weights = []
    for variable, original in _changed(before, after):
        schemes = schemes_of(after, variable)
        weight = Weight(variable.name, "+".join(schemes), variable.shape, None, None, None)
        if original is not None:
            lost_scheme = not after.is_coded(variable) and was_compressed(variable, original)
            ruled = not lost_scheme and not (own_tables and Scheme.PALETTISED in schemes)
            with np.errstate(all="ignore"):
                weight = _measured(weight, before, original, after, variable, ruled)
        weights.append(weight)
    return weights


def decoded(plain: mil.MilProgram, compressed: mil.MilProgram) -> mil.MilProgram:
    """The plain program with the compressed one's weights, which are decoded when read. Neither is changed.

    Raises `NotCovered` if a weight has no match, since the two programs would then differ by that weight's loss.
    """
    before, after = Constants(plain), Constants(compressed)
    substitutes = {}
    for variable, original in _changed(before, after):
        if original is None:
            raise mil.NotCovered(f"the weight {variable.name}, which has no match in the uncompressed program")
        substitutes[original] = replace(original, stored=lambda variable=variable: after.value(variable))

    def swapped(bound: Any) -> Any:
        return tuple(map(swapped, bound)) if isinstance(bound, tuple) else substitutes.get(bound, bound)

    def rebuilt(block: Any) -> Any:
        operations = []
        for operation in block.operations:
            if operation.outputs and operation.outputs[0] in substitutes:
                operations.append(Operation("const", {}, [substitutes[operation.outputs[0]]]))
            else:
                inputs = {name: swapped(bound) for name, bound in operation.inputs.items()}
                operations.append(replace(operation, inputs=inputs, blocks=list(map(rebuilt, operation.blocks))))
        return replace(block, operations=operations, outputs=list(map(swapped, block.outputs)))

    return mil.MilProgram({"main": rebuilt(before.main)})


def _changed(before: Constants, after: Constants) -> Iterator[tuple[Variable, Variable | None]]:
    """Compression leaves scalars and vectors alone, and other passes fold them differently around a compressed op."""
    originals = counterparts(before, after)
    for variable in after.weights:
        original = originals.get(variable)
        if after.is_coded(variable):
            yield variable, original
        elif original and len(variable.shape) > 1 and types.is_float(variable.dtype):
            ours, theirs = after.value(variable), before.value(original)
            if not np.array_equal(ours, theirs) and not np.array_equal(ours, theirs, equal_nan=True):
                yield variable, original


def _measured(
    weight: Weight, before: Constants, original: Variable, after: Constants, variable: Variable, ruled: bool
) -> Weight:
    target, actual = (
        values.astype(np.float32, copy=False) for values in (before.value(original), after.value(variable))
    )
    same = (target == actual) | (np.isnan(target) & np.isnan(actual))
    error = np.nan_to_num(np.where(same, np.float32(0), np.abs(actual - target)), nan=np.inf, posinf=np.inf)
    target = np.where(np.isfinite(target), target, np.float32(0))
    weight = replace(weight, error=float(error.max(initial=0)), snr=_snr(target, error))
    if not ruled or not error.size:
        return weight
    precision = np.finfo(np.float16 if types.fp16 in (original.dtype, variable.dtype) else np.float32)
    allowance = Allowance(after, precision)
    allowed = np.nan_to_num(allowance.of(variable, target), posinf=0)  # an infinite scale or entry excuses nothing
    if original.dtype is not variable.dtype:
        allowed = allowed + precision.eps * np.abs(target) + precision.smallest_subnormal
    if np.any(error > allowed):
        worst = np.argmax(error - allowed)
    else:
        share = np.nan_to_num(error / allowed)
        worst = np.argmax(share if allowance.kept is None else np.where(allowance.kept, share, -1))
    return replace(weight, error=float(error.flat[worst]), allowed=float(allowed.flat[worst]))


def _snr(target: Array, error: Array) -> float:
    signal, noise = (np.square(values, dtype=np.float64).sum() for values in (target, error))
    return float(10 * np.log10(signal / noise)) if noise else math.inf
