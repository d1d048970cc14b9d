"""Names the boundaries that a call lies on, so that a few of an op's calls can stand for all."""

import itertools
from collections.abc import Hashable, Mapping
from typing import Any

from fuzz.case.model import Array, is_reference, references
from fuzz.eager.operators import Parameter, is_axis, optional_arguments
from fuzz.sources.sweep.call import Call

_LEFT_OUT = "left out"
_SPECIAL_NUMBERS = (0, 1, -1, 2, 0.5, -0.5)  # kernels and converters have shortcuts for these


def degeneracy(call: Call) -> str:
    """`empty`, `0-dim`, or nothing for an ordinary call."""
    assert call.evaluated
    if any(not array.size for array in call.evaluated.types.values()):
        return "empty"
    return "0-dim" if call.main and not call.main.shape else ""


def boundaries_of(call: Call) -> set[Hashable]:
    """Backends often refuse degenerate tensors, so a call that has one counts for no boundary of an ordinary call."""
    assert call.evaluated
    types, state = call.evaluated.types, degeneracy(call)
    main = call.main or call.evaluated.results[0]
    found: set[Hashable] = set()
    if state:
        found.add((state, "results", all(result.size for result in call.evaluated.results)))
        found.add((state, "axis", _place(main.shape.index(0), len(main.shape)) if 0 in main.shape else None))
        for parameter in call.parameters:
            found.add((state, parameter.name, _beside_degenerate(parameter, call.arguments, types, main)))
        return found
    found |= {("rank", len(main.shape)), ("one element", main.size == 1)}
    for parameter in call.parameters:
        value = call.arguments.get(parameter.name, _LEFT_OUT)
        found |= {(parameter.name, boundary) for boundary in _of_argument(parameter, value, types, main)}
    given = optional_arguments(call.step)
    switches = [(parameter.name, parameter.name in given) for parameter in call.parameters]
    found |= {pair for pair in itertools.combinations(switches, 2) if pair[0][1] and pair[1][1]}
    return found


def _beside_degenerate(
    parameter: Parameter, arguments: Mapping[str, Any], types: Mapping[str, Array], main: Array
) -> Hashable:
    value = arguments.get(parameter.name)
    if names := references(value):
        return frozenset((not types[name].size, not types[name].shape) for name in names)
    if not is_axis(parameter.name):
        return value is True
    axes = value if isinstance(value, list) else [] if value is None else [value]
    empty = [axis for axis, size in enumerate(main.shape) if not size]
    if not (axes and empty):
        return bool(axes), any(axis < 0 for axis in axes)
    return any(axis % len(main.shape) in empty for axis in axes)


def _of_argument(parameter: Parameter, value: Any, types: Mapping[str, Array], main: Array) -> set[Hashable]:
    if is_reference(value):
        return {_relation(types[value[1:]], main)}
    if isinstance(value, list):
        found: set[Hashable] = {("length", min(len(value), 3)), ("uniform", len(set(value)) == 1)}
        if is_axis(parameter.name):
            axes = [axis % max(1, len(main.shape)) for axis in value]
            found |= {("all axes", len(axes) == len(main.shape)), ("in order", axes == sorted(axes))}
        elif references(value):
            found.add(tuple(item is None for item in value[:3]) if None in value else None)
        return found.union(*(_of_argument(parameter, item, types, main) for item in value))
    if isinstance(value, bool) or not isinstance(value, (int, float)):
        return {value if parameter.name != "equation" else _of_equation(str(value))}
    if is_axis(parameter.name):
        return {(_place(int(value) % max(1, len(main.shape)), len(main.shape)), value < 0)}
    if "int" in parameter.type.lower():
        return {("int", max(-2, min(value, 3)))}
    return {type(value).__name__, ("number", value if value in _SPECIAL_NUMBERS else "other")}


def _relation(operand: Array, main: Array) -> Hashable:
    """How an operand's shape compares with that of the main operand."""
    if not operand.shape or operand.shape == main.shape:
        return operand.dtype, bool(operand.shape)
    ranks = len(operand.shape), len(main.shape)
    return operand.dtype, (ranks[0] > ranks[1]) - (ranks[0] < ranks[1]), operand.size > main.size


def _of_equation(equation: str) -> Hashable:
    return equation.count(","), "->" in equation, "..." in equation, equation.endswith("->")


def _place(axis: int, rank: int) -> str:
    return "last" if axis == rank - 1 else "middle" if axis else "first"
