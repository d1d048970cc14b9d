"""Finds the ops of a model that fp16 cannot serve. It runs in a process of its own."""

import json
import runpy
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np

from fuzz.backends.coreml.converting import convert_by_export, convert_by_trace, example_tensors
from fuzz.backends.coreml.interface import flattened, pixels_of
from fuzz.backends.coreml.mil.interpreter import Frame
from fuzz.backends.coreml.mil.program import is_state
from fuzz.backends.coreml.mil.registry import IOS15, Context

#: Of fp16's largest number. Only the example inputs are measured, and other data may give larger values.
_SHARES = (1 / 4, 1 / 64)
_SPOILT = 0.02  # of a result's largest value
_WIDENINGS = 200  # each evaluates the model up to its first spoilt value; a deep model may need a few in every layer


class _Stop(BaseException):
    """Ends a conversion or an evaluation, past any of their handlers."""


class _Halved(Frame):
    """Runs an fp32 program with the operands and results of all but the `kept` ops rounded to fp16."""

    def __init__(self, function: Any, kept: set[str] | None, exact: "_Halved | None" = None) -> None:
        super().__init__(Context(int(function.opset_version or IOS15), serialised=False), None, False)
        self._function, self._kept, self._exact, self._rounding = function, kept, exact, False
        self.largest: dict[int, float] = {}  # the largest finite value of each variable
        self.not_finite: dict[str, int] = {}  # how many elements of each op's results are not
        self.watched: dict[str, Any] = {}  # the results of these ops

    def first_spoilt(self, feed: Sequence[np.ndarray]) -> Any:
        """The first op to give an infinity or a NaN that `exact` did not, or to be far from one that it watches."""
        fed = iter(feed)
        try:
            with np.errstate(all="ignore"):
                for each in self._function.inputs.values():
                    self.feed(each, np.zeros(each.shape, np.float32) if is_state(each) else next(fed))
                self.run(self._function)
        except _Stop as stop:
            return stop.args[0]
        return None

    def read(self, variable: Any) -> Any:
        value = super().read(variable)
        if self._exact is None and _is_float(value) and id(variable) not in self.largest:
            self.largest[id(variable)] = float(np.abs(value[np.isfinite(value)]).max(initial=0))
        return _halved(value) if self._rounding else value

    def _apply(self, operation: Any) -> Sequence[Any]:
        rounding = self._rounding = self._kept is not None and operation.name not in self._kept
        results = [_halved(each) if rounding else each for each in super()._apply(operation)]
        self._rounding = False
        count = self.not_finite[operation.name] = sum(
            int((~np.isfinite(it)).sum()) for it in filter(_is_float, results)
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
    return not np.allclose(value, wanted, rtol=0, atol=_SPOILT * scale, equal_nan=True)


def _is_float(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def _halved(value: Any) -> Any:
    return value.astype(np.float16).astype(value.dtype) if _is_float(value) else value


def write_ops(script: str, frontend: str, answer: str) -> None:
    """Writes, for each of `_SHARES`, the names that the ops have when the converter chooses their precision."""
    model, inputs, arguments = runpy.run_path(script)["build"]()
    feed = [each.numpy() for each in example_tensors(model, inputs, arguments)]
    for place, described in enumerate(flattened(arguments.get("inputs"))):
        if pixels := pixels_of(described):
            feed[place] = (feed[place] - np.reshape(pixels.bias, (-1, 1, 1))) / pixels.scale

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
    """Those that read or make a large value. Then, while rounding makes an infinity, its op and the ops before."""
    exact, ops = _Halved(function, None), [op for op in function.operations if op.op_type != "const"]
    exact.first_spoilt(feed)
    sizes = {
        op.name: max(exact.largest.get(id(it), 0) for it in [*op.get_flattened_inputs(), *op.outputs]) for op in ops
    }
    limits = [share * float(np.finfo(np.float16).max) for share in _SHARES]
    large = [{name for name, size in sizes.items() if size > limit} for limit in limits]
    kept = set(large[0])
    for _ in range(_WIDENINGS):
        spoilt = _Halved(function, kept, exact).first_spoilt(feed)
        if not (spoilt and (more := _nearest_in_fp16(spoilt, kept))):
            break
        kept |= more
        if spoilt.name not in exact.watched:  # to be finite again is not enough
            exact.watched[spoilt.name] = None
            exact.first_spoilt(feed)
    return [[op.name for op in ops if op.name in kept | each] for each in large]


def _nearest_in_fp16(operation: Any, kept: set[str]) -> set[str]:
    layer = {operation}
    while layer and all(op.name in kept for op in layer):
        before = (each.op for op in layer for each in op.get_flattened_inputs())
        layer = {op for op in before if op is not None and op.op_type != "const"}
    return {op.name for op in layer} - kept
