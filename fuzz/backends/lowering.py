"""Tables of lowerings, shared by Burn and TT-NN. Standard library only.

A row is a function that takes the arguments of one ATen op, and gives the backend's calls for it.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from fuzz.case.dtypes import SPECIAL_FLOATS, kind
from fuzz.case.model import Array, Step, full_name, is_reference

Row = Callable[..., Any]
AnyRow = TypeVar("AnyRow", bound=Row)


class Gap(Exception):
    """We have no lowering for this op or this use of it. The gap is ours, so it is never a finding."""


@dataclass(frozen=True)
class Operand:
    """A value of the case, with the dtype and shape that eager gave it."""

    name: str
    dtype: str
    shape: list[int]

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def kind(self) -> str:
        return kind(self.dtype)


class LoweringTable(dict[str, Row]):
    """Rows by op. A row names its parameters as the op's schema does, and omits those that it cannot lower."""

    def add(self, names: str, row: Row) -> None:
        """`names` are separated by spaces, and leave out `aten.` and `.default`."""
        for short in names.split():
            op = full_name(short)
            if op in self:
                raise ValueError(f"{op} has two rows")
            self[op] = row

    def row(self, names: str) -> Callable[[AnyRow], AnyRow]:
        def decorate(row: AnyRow) -> AnyRow:
            self.add(names, row)
            return row

        return decorate

    def lower(self, step: Step, operand: Callable[[str], Any], *context: Any) -> Any:
        """Calls the step's row with `context`, then the step's arguments."""
        if step.op not in self:
            raise Gap(f"there is no lowering for {step.op}")
        args = _read(step.args, operand)
        kwargs = {key: _read(value, operand) for key, value in step.kwargs.items()}
        try:
            inspect.signature(self[step.op]).bind(*context, *args, **kwargs)
        except TypeError:
            raise Gap(f"there is no lowering for {step.op} with these arguments") from None
        return self[step.op](*context, *args, **kwargs)


def require(condition: object, lacking: str) -> None:
    if not condition:
        raise Gap(f"there is no lowering for {lacking}")


def operand_of(name: str, types: Mapping[str, Array]) -> Operand:
    require(name in types, "a size read from a tensor")
    return Operand(name, types[name].dtype, types[name].shape)


def per_axis(values: Any, axes: int) -> list[int]:
    values = list(values) if isinstance(values, (list, tuple)) else [values]
    return values * axes if len(values) == 1 else values


def slice_bounds(length: int, start: int | None, end: int | None) -> tuple[int, int]:
    """The bounds, clamped to the axis and not negative, for APIs that lack Python's slicing rules."""
    first, last, _ = slice(start, end).indices(length)
    return first, max(first, last)


def _read(argument: Any, operand: Callable[[str], Any]) -> Any:
    if isinstance(argument, list):
        return [_read(item, operand) for item in argument]
    if is_reference(argument):
        return operand(argument[1:])
    return float(argument) if isinstance(argument, str) and argument in SPECIAL_FLOATS else argument
