"""Runs a program's main function, op by op, without changing it.

It reads only the attributes that a pymil program and `program.MilProgram` share, and no inferred value but a `const`'s.
"""

import math
from collections.abc import Callable, Iterable, Mapping, MutableMapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import ops  # noqa: F401  (fills KERNELS)
from .errors import InvalidProgram, NotCovered
from .ops.lists import TensorList
from .precision import FLOAT32_MAX, fits, is_finite, magnitude, narrowed, numpy_dtype, rounded, widened
from .program import MilProgram, is_state
from .registry import IOS15, KERNELS, Array, Context
from .schedule import STATE_WRITES, ScheduledOp, operands, schedule

COVERED = frozenset(KERNELS) | {"const", "cond", "while_loop", "read_state"} | STATE_WRITES

# Loops come from recurrent layers over short sequences; one that runs this long would otherwise pass for a hang.
MAX_ITERATIONS = 10_000

# What NumPy and torch raise on a use that no kernel foresaw. That may be our gap, so it is never `InvalidProgram`.
UNFORESEEN = (ArithmeticError, LookupError, MemoryError, RuntimeError, TypeError, ValueError)


@dataclass(frozen=True)
class OverflowEvent:
    """A value that its dtype cannot hold, made from values that are all finite."""

    op_type: str  # "input" for a value that was fed
    name: str  # of the variable
    magnitude: float  # before rounding; infinite for a constant, whose value before rounding is lost


def evaluate(
    program: Any,
    inputs: Mapping[str, Array],
    states: MutableMapping[str, Array] | None = None,
    on_overflow: Callable[[OverflowEvent], None] | None = None,
    *,
    wide: bool = False,
) -> list[Array]:
    """The outputs of `main`, in order, for a pymil program or one from `load`.

    Inputs and results are rounded to their declared dtypes. Shapes are those that the ops give, whatever is declared.
    Ops that no output or state depends on are not run. A state that `states` lacks starts as zeros; a call that
    succeeds replaces every entry, and writes into no array. With `wide`, fp16 keeps its mantissa but has float32's
    range: its infinite constants are the largest float32, and its outputs and states are float32.
    """
    main = program.functions["main"]
    context = Context(int(main.opset_version or IOS15), serialised=isinstance(program, MilProgram))
    evaluation = Evaluation(context, on_overflow, wide)
    states = {} if states is None else states
    stateful = {name: variable for name, variable in main.inputs.items() if is_state(variable)}
    with np.errstate(all="ignore"):
        for name, variable in main.inputs.items():
            if name not in stateful:
                evaluation.feed(variable, inputs[name])
            else:
                evaluation.feed(variable, states[name] if name in states else np.zeros(variable.shape, np.float32))
        results = evaluation.run(main)
        outputs = [evaluation.exported(value, variable) for value, variable in zip(results, main.outputs, strict=True)]
        states.update({name: evaluation.exported(evaluation.read(state), state) for name, state in stateful.items()})
    return outputs


class Evaluation:
    """The values of one evaluation, by the identity of their variables. A state's variable holds its latest value."""

    def __init__(self, context: Context, on_overflow: Callable[[OverflowEvent], None] | None, wide: bool) -> None:
        self.context = context
        self.on_overflow = on_overflow
        self.wide = wide
        self.values: dict[int, Any] = {}
        self.schedules: dict[int, list[ScheduledOp]] = {}

    def feed(self, variable: Any, value: Array) -> None:
        self.values[id(variable)] = self._rounded(value, variable, "input", (value,))

    def read(self, variable: Any) -> Any:
        if id(variable) not in self.values:
            raise InvalidProgram(f"{variable.name} is used before it is defined")
        return self.values[id(variable)]

    def exported(self, value: Any, variable: Any) -> Array:
        if not isinstance(value, np.ndarray):
            raise NotCovered("an output that is not a tensor")
        dtype = numpy_dtype(variable.dtype)
        return narrowed(value, np.dtype(np.float32) if self.wide and dtype == np.float16 else dtype)

    def run(self, block: Any) -> list[Any]:
        if id(block) not in self.schedules:
            self.schedules[id(block)] = schedule(block)
        for operation, spent in self.schedules[id(block)]:
            self.values.update(zip(map(id, operation.outputs), self._results(operation), strict=True))
            for key in spent:
                del self.values[key]
        return [self.read(variable) for variable in block.outputs]

    def _results(self, operation: Any) -> Sequence[Any]:
        bound = operation.inputs
        match operation.op_type:
            case "const":
                return [self._constant(operation.outputs[0])]
            case "cond":
                if_true, if_false = operation.blocks
                return self.run(if_true if _truth(self.read(bound["pred"])) else if_false)
            case "while_loop":
                return self._loop(operation)
            case "read_state":
                return [self.read(bound["input"])]
            case "write_state":
                self._write(bound["input"], bound["data"])
                return []
            case "coreml_update_state":
                return [self._write(bound["state"], bound["value"])]
        return self._apply(operation)

    def _write(self, state: Any, source: Any) -> Any:
        value, held = self.read(source), self.read(state)
        if value.shape != held.shape:
            raise InvalidProgram(f"a value of shape {value.shape} is written to {state.name}, of shape {held.shape}")
        self.values[id(state)] = value
        return value

    def _loop(self, operation: Any) -> Sequence[Any]:
        condition, body = operation.blocks
        carried = [self.read(variable) for variable in operation.inputs["loop_vars"]]
        for _ in range(MAX_ITERATIONS):
            for block in (condition, body):
                self.values.update(zip(map(id, block.inputs), carried, strict=True))
            if not _truth(self.run(condition)[0]):
                return carried
            carried = self.run(body)
        raise NotCovered(f"while_loop: more than {MAX_ITERATIONS} iterations")

    def _apply(self, operation: Any) -> Sequence[Any]:
        kernel = KERNELS.get(operation.op_type)
        if kernel is None:
            raise NotCovered(f"{operation.op_type}: this op is not evaluated")
        arguments: dict[str, Any] = {"context": self.context} if kernel.takes_context else {}
        for name, bound in operation.inputs.items():
            if isinstance(bound, list | tuple):
                arguments[name] = tuple(widened(self.read(variable)) for variable in bound)
            else:
                arguments[name] = self.read(bound) if name in kernel.as_stored else widened(self.read(bound))
        try:
            result = kernel.compute(**arguments)
            pairs = zip(result if isinstance(result, tuple) else (result,), operation.outputs, strict=True)
            return [self._rounded(*pair, operation.op_type, map(self.read, operands(operation))) for pair in pairs]
        except (NotCovered, InvalidProgram) as error:
            raise type(error)(f"{operation.op_type}: {error}") from None
        except UNFORESEEN as error:
            raise NotCovered(f"{operation.op_type}: {type(error).__name__}: {error}") from error

    def _rounded(self, value: Any, variable: Any, op_type: str, sources: Iterable[Any]) -> Any:
        """Rounds to the declared dtype. An integer out of range wraps in a cast, and is undefined in any other op."""
        if isinstance(value, TensorList):
            return value
        exact, dtype = np.asarray(value), numpy_dtype(variable.dtype)
        result = rounded(exact, dtype, self.wide)
        misfit = dtype.kind in "iu" and not fits(exact, dtype)
        if self.on_overflow:
            infinite = not is_finite(result) and np.isinf(result).any()
            if (misfit or infinite) and all(map(is_finite, sources)):
                self.on_overflow(OverflowEvent(op_type, variable.name, magnitude(exact)))
        if misfit and not (op_type == "cast" and exact.dtype.kind in "iu"):
            raise NotCovered(f"a value does not fit in {dtype}")
        return result

    def _constant(self, variable: Any) -> Array | str:
        """A read-only view, so that no kernel can change the program."""
        value = variable.val
        if isinstance(value, str):
            return str(value)
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise NotCovered(f"const: {variable.name} is not a real number")
        view = array.astype(numpy_dtype(variable.dtype), copy=False).view()
        view.flags.writeable = False
        if self.wide and view.dtype == np.float16 and not is_finite(view):
            view = np.asarray(np.clip(widened(view), -FLOAT32_MAX, FLOAT32_MAX))
        if self.on_overflow and not is_finite(view):
            self.on_overflow(OverflowEvent("const", variable.name, math.inf))
        return view


def _truth(value: Array) -> bool:
    if value.size != 1:
        raise NotCovered(f"a condition of shape {value.shape}")
    return bool(value.item())
