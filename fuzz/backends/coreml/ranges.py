"""Finds the ops of a model whose values do not fit in fp16. It runs in a process of its own."""

import json
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np

from fuzz.backends.coreml.converting import convert_by_export, convert_by_trace
from fuzz.backends.coreml.interface import flattened, pixels_of
from fuzz.backends.coreml.mil.interpreter import Evaluation
from fuzz.backends.coreml.mil.program import is_state
from fuzz.backends.coreml.mil.registry import IOS15, Context
from fuzz.remedies.capturing import flat_module

#: Fractions of fp16's largest number, above which an op is kept in fp32.
#: Only the example inputs are measured, and other data may give larger values.
_SHARES = (1 / 4, 1 / 64)
_TOLERANCE = 0.02  # an error above this fraction of a result's largest value makes the result wrong
_WIDENINGS = 200  # rounds of keeping more ops in fp32; a deep model may need a few for every layer


class _Stop(BaseException):
    """Ends a conversion or an evaluation. It is no `Exception`, so their handlers do not catch it."""


class _Fp16Evaluation(Evaluation):
    """Runs an fp32 program with the operands and results of all but the `kept` ops rounded to fp16."""

    def __init__(self, function: Any, kept: set[str] | None, exact: "_Fp16Evaluation | None" = None) -> None:
        super().__init__(Context(int(function.opset_version or IOS15), serialised=False), None, False)
        self._function, self._kept, self._exact, self._rounding = function, kept, exact, False
        self.largest: dict[int, float] = {}  # the largest finite value of each variable
        self.not_finite: dict[str, int] = {}  # for each op, the number of infinities and NaNs in its results
        self.watched: dict[str, Any] = {}  # by op name, the results that a rounded run must stay close to

    def first_wrong_op(self, feed: Sequence[np.ndarray]) -> Any:
        """The first op that gives more infinities or NaNs than in `exact`, or is far from a result in `watched`."""
        fed = iter(feed)
        try:
            with np.errstate(all="ignore"):
                for variable in self._function.inputs.values():
                    self.feed(variable, np.zeros(variable.shape, np.float32) if is_state(variable) else next(fed))
                self.run(self._function)
        except _Stop as stop:
            return stop.args[0]
        return None

    def read(self, variable: Any) -> Any:
        value = super().read(variable)
        if self._exact is None and _is_float(value) and id(variable) not in self.largest:
            self.largest[id(variable)] = float(np.abs(value[np.isfinite(value)]).max(initial=0))
        return _rounded_to_fp16(value) if self._rounding else value

    def _apply(self, operation: Any) -> Sequence[Any]:
        rounding = self._rounding = self._kept is not None and operation.name not in self._kept
        results = [_rounded_to_fp16(result) if rounding else result for result in super()._apply(operation)]
        self._rounding = False
        count = self.not_finite[operation.name] = sum(
            int((~np.isfinite(result)).sum()) for result in filter(_is_float, results)
        )
        if operation.name in self.watched:
            self.watched[operation.name] = results[0]
        if self._exact is None:
            return results
        wanted = self._exact.watched.get(operation.name)
        if count > self._exact.not_finite.get(operation.name, count) or _is_far(results[0], wanted):
            raise _Stop(operation)
        return results


def _is_far(value: Any, wanted: Any) -> bool:
    if not _is_float(wanted) or value.shape != wanted.shape:
        return False
    scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
    return not np.allclose(value, wanted, rtol=0, atol=_TOLERANCE * scale, equal_nan=True)


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _rounded_to_fp16(value: Any) -> Any:
    return value.astype(np.float16).astype(value.dtype) if _is_float(value) else value


def write_ops(script: str, frontend: str, answer: str) -> None:
    """Writes one list of op names for each of `_SHARES`. The names are those that an `op_selector` sees."""
    model, inputs, arguments = runpy.run_path(script)["build"]()
    feed = [tensor.detach().numpy() for tensor in flat_module(model, inputs, arguments).call.example_inputs()]
    for index, described in enumerate(flattened(arguments.get("inputs"))):
        if pixels := pixels_of(described):
            feed[index] = (feed[index] - np.reshape(pixels.bias, (-1, 1, 1))) / pixels.scale

    def measure(op: Any) -> bool:
        function = op.enclosing_block
        while function.outer_op is not None:
            function = function.outer_op.enclosing_block
        Path(answer).write_text(json.dumps(_ops_to_keep(function, feed)), encoding="utf-8")
        raise _Stop

    arguments = arguments | {"compute_precision": ct.transform.FP16ComputePrecision(op_selector=measure)}
    try:
        (convert_by_trace if frontend == "trace" else convert_by_export)(model, inputs, arguments)
    except _Stop:
        return


def _ops_to_keep(function: Any, feed: Sequence[np.ndarray]) -> list[list[str]]:
    """Starts with the ops that read or make a large value, and adds ops until rounding makes no result wrong."""
    exact, ops = _Fp16Evaluation(function, None), [op for op in function.operations if op.op_type != "const"]
    exact.first_wrong_op(feed)
    sizes = {
        op.name: max(exact.largest.get(id(variable), 0) for variable in [*op.get_flattened_inputs(), *op.outputs])
        for op in ops
    }
    limits = [share * float(np.finfo(np.float16).max) for share in _SHARES]
    large = [{name for name, size in sizes.items() if size > limit} for limit in limits]
    kept = set(large[0])
    for _ in range(_WIDENINGS):
        wrong = _Fp16Evaluation(function, kept, exact).first_wrong_op(feed)
        if not (wrong and (more := _nearest_in_fp16(wrong, kept))):
            break
        kept |= more
        if wrong.name not in exact.watched:  # it must also be close to the fp32 result, not only finite
            exact.watched[wrong.name] = None
            exact.first_wrong_op(feed)
    return [[op.name for op in ops if op.name in kept | names] for names in large]


def _nearest_in_fp16(operation: Any, kept: set[str]) -> set[str]:
    layer = {operation}
    while layer and all(op.name in kept for op in layer):
        before = (operand.op for op in layer for operand in op.get_flattened_inputs())
        layer = {op for op in before if op is not None and op.op_type != "const"}
    return {op.name for op in layer} - kept
