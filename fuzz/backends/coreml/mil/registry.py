"""The table from an op's name to the function that computes it.

A kernel takes the op's inputs by their MIL names. Tensors and scalars arrive as arrays, widened to float32 or int64;
strings as `str`; variadic inputs as tuples. It never writes to them. It returns an array, or a tuple for several
outputs, and the interpreter rounds each to its declared dtype. An input that the kernel does not name makes the op
`NotCovered`, so a parameter that a later opset adds is never ignored.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Opsets are numbered by Core ML's specification version, as in `coremltools.target`.
IOS15 = 6
IOS17 = 8


@dataclass(frozen=True)
class Context:
    """What a kernel may know about its program. It gets one by naming a parameter `context`."""

    opset: int
    serialised: bool


@dataclass(frozen=True)
class Kernel:
    compute: Callable[..., Any]
    takes_context: bool
    as_stored: tuple[str, ...]


KERNELS: dict[str, Kernel] = {}


def register(name: str, compute: Callable[..., Any], stored: tuple[str, ...] = ()) -> None:
    if name in KERNELS:
        raise ValueError(f"{name} has two kernels")
    KERNELS[name] = Kernel(compute, "context" in inspect.signature(compute).parameters, stored)


def op(compute: Function) -> Function:
    """Register a function under its own name, less the underscore that keeps it from hiding a builtin."""
    register(compute.__name__.removesuffix("_"), compute)
    return compute


def as_stored(*names: str) -> Callable[[Function], Function]:
    """As `op`, but these inputs are not widened: they can be whole weights, which the kernel has no need to copy."""

    def decorate(compute: Function) -> Function:
        register(compute.__name__, compute, names)
        return compute

    return decorate
