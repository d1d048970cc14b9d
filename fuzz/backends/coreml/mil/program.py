"""A decoded program. Its classes use pymil's attribute names, so whatever reads one reads the other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from coremltools.converters.mil.mil import types

from .registry import Array


@dataclass(eq=False, slots=True)
class Variable:
    """A declared tensor. `dtype` is a pymil type, an unknown size is a symbol, and only a constant has a `val`.

    A list or a state has the dtype and shape of the tensors that it holds.
    """

    name: str
    dtype: Any
    shape: tuple[Any, ...]
    stored: Any = None  # a constant's value, or a function that decodes it, so that weights take no room until read
    state: bool = False

    @property
    def val(self) -> Array | str | None:
        value: Array | str | None = self.stored() if callable(self.stored) else self.stored
        return value


@dataclass(eq=False, slots=True)
class Operation:
    op_type: str
    inputs: dict[str, Variable | tuple[Variable, ...]]
    outputs: list[Variable]
    blocks: Sequence["Block"] = ()


@dataclass(eq=False, slots=True)
class Block:
    inputs: list[Variable]
    operations: list[Operation]
    outputs: list[Variable]


@dataclass(eq=False, slots=True)
class Function:
    inputs: dict[str, Variable]
    operations: list[Operation]
    outputs: list[Variable]
    opset_version: int


@dataclass(eq=False, slots=True)
class MilProgram:
    functions: dict[str, Function]


def is_state(variable: Any) -> bool:
    if isinstance(variable, Variable):
        return variable.state
    return hasattr(types, "is_state") and bool(types.is_state(variable.sym_type))  # coremltools 7 has no state


def input_names(program: Any) -> list[str]:
    """The names of the inputs that a call must feed, in order."""
    return [name for name, variable in program.functions["main"].inputs.items() if not is_state(variable)]


def state_names(program: Any) -> list[str]:
    return [name for name, variable in program.functions["main"].inputs.items() if is_state(variable)]
