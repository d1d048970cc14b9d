"""Runs a program's main function, op by op, without changing it.

It reads only the attributes that a pymil program and `serialised.Program` share, and no inferred value but a `const`'s.
"""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from coremltools.converters.mil.mil import types

from . import ops  # noqa: F401  (fills KERNELS)
from .errors import InvalidProgram, NotCovered
from .registry import IOS15, KERNELS, Array, Context
from .serialised import Program

COVERED = frozenset(KERNELS) | {"const", "cond", "while_loop"}

# Loops come from recurrent layers over short sequences; one that runs this long would otherwise pass for a hang.
MAX_ITERATIONS = 10_000

# What NumPy and torch raise on a use that no kernel foresaw. That may be our gap, so it is never `InvalidProgram`.
UNFORESEEN = (ArithmeticError, LookupError, MemoryError, RuntimeError, TypeError, ValueError)


def evaluate(program: Any, inputs: Mapping[str, Array]) -> list[Array]:
    """The outputs of `main`, in order, for a pymil program or one from `load`.

    Inputs and results are rounded to their declared dtypes. Shapes are those that the ops give, whatever is declared.
    Ops that no output depends on are not run.
    """
    main = program.functions["main"]
    frame = _Frame(Context(int(main.opset_version or IOS15), serialised=isinstance(program, Program)))
    with np.errstate(all="ignore"):
        for name, variable in main.inputs.items():
            frame.values[id(variable)] = _rounded(inputs[name], variable)
        return [np.array(value, order="C") for value in frame.run(main)]


class _Frame:
    """The values of one evaluation, by the identity of their variables: names are not unique between passes."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.values: dict[int, Any] = {}

    def run(self, block: Any) -> list[Any]:
        for operation in _live_operations(block, set()):
            results = self._results(operation)
            self.values.update(zip(map(id, operation.outputs), results, strict=True))
        return [self._read(variable) for variable in block.outputs]

    def _read(self, variable: Any) -> Any:
        if id(variable) not in self.values:
            raise InvalidProgram(f"{variable.name} is used before it is defined")
        return self.values[id(variable)]

    def _results(self, operation: Any) -> Sequence[Any]:
        if operation.op_type == "const":
            return [_constant(operation.outputs[0])]
        if operation.op_type == "cond":
            if_true, if_false = operation.blocks
            return self.run(if_true if _truth(self._read(operation.inputs["pred"])) else if_false)
        if operation.op_type == "while_loop":
            return self._loop(operation)
        return self._apply(operation)

    def _loop(self, operation: Any) -> Sequence[Any]:
        condition, body = operation.blocks
        state = [self._read(variable) for variable in operation.inputs["loop_vars"]]
        for _ in range(MAX_ITERATIONS):
            for block in (condition, body):
                self.values.update(zip(map(id, block.inputs), state, strict=True))
            if not _truth(self.run(condition)[0]):
                return state
            state = self.run(body)
        raise NotCovered(f"while_loop: more than {MAX_ITERATIONS} iterations")

    def _apply(self, operation: Any) -> Sequence[Any]:
        kernel = KERNELS.get(operation.op_type)
        if kernel is None:
            raise NotCovered(f"{operation.op_type}: this op is not evaluated")
        arguments = {name: self._argument(bound) for name, bound in operation.inputs.items()}
        if kernel.takes_context:
            arguments["context"] = self.context
        try:
            result = kernel.compute(**arguments)
            results = result if isinstance(result, tuple) else (result,)
            return [_rounded(value, variable) for value, variable in zip(results, operation.outputs, strict=True)]
        except (NotCovered, InvalidProgram) as error:
            raise type(error)(f"{operation.op_type}: {error}") from None
        except UNFORESEEN as error:
            raise NotCovered(f"{operation.op_type}: {type(error).__name__}: {error}") from error

    def _argument(self, bound: Any) -> Any:
        if isinstance(bound, list | tuple):
            return tuple(_widened(self._read(variable)) for variable in bound)
        return _widened(self._read(bound))


def _live_operations(block: Any, needed: set[int]) -> list[Any]:
    """The block's ops that its outputs depend on, in order. Adds every variable that they read to `needed`."""
    needed.update(map(id, block.outputs))
    live = []
    for operation in reversed(list(block.operations)):
        if needed.isdisjoint(map(id, operation.outputs)):
            continue
        live.append(operation)
        for bound in operation.inputs.values():
            needed.update(map(id, bound) if isinstance(bound, list | tuple) else (id(bound),))
        for inner in operation.blocks:
            _live_operations(inner, needed)
    return live[::-1]


def _truth(value: Array) -> bool:
    if value.size != 1:
        raise NotCovered(f"a condition of shape {value.shape}")
    return bool(value.item())


@cache
def _numpy_dtype(builtin: Any) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] | None = np.dtype(types.nptype_from_builtin(builtin))
    except KeyError:
        dtype = None
    if dtype is None or dtype.kind not in "biuf":
        raise NotCovered(f"values of type {builtin.__name__}")
    return dtype


def _constant(variable: Any) -> Array | str:
    """A read-only view, so that no kernel can change the program."""
    value = variable.val
    if isinstance(value, str):
        return str(value)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise NotCovered(f"const: {variable.name} is not a real number")
    view = array.astype(_numpy_dtype(variable.dtype), copy=False).view()
    view.flags.writeable = False
    return view


def _widened(value: Array | str) -> Array | str:
    if isinstance(value, str):
        return value
    if value.dtype == np.float16:
        return value.astype(np.float32)
    return value.astype(np.int64) if value.dtype.kind in "iu" else value


def _rounded(value: Any, variable: Any) -> Array:
    """The value in the variable's dtype. The docs do not say what an integer that does not fit becomes."""
    array = np.asarray(value)
    dtype = _numpy_dtype(variable.dtype)
    if dtype.kind in "iu" and array.dtype != dtype and array.size:
        limits = np.iinfo(dtype)
        if not limits.min - 1 < float(array.min()) <= float(array.max()) < limits.max + 1:
            raise NotCovered(f"a value does not fit in {dtype}")
    return array.astype(dtype, copy=False)
