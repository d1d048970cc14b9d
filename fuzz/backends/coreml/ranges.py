"""Finds the fewest ops of a model that must stay in fp32. It runs in a process of its own."""

import fnmatch
import glob
import json
import re
import runpy
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

import coremltools as ct
import numpy as np
import torch
from torch.utils._pytree import tree_leaves

from fuzz.backends.coreml.converting import module_and_op
from fuzz.backends.coreml.interface import flattened, pixels_of
from fuzz.backends.coreml.mil.interpreter import Evaluation
from fuzz.backends.coreml.mil.program import is_state
from fuzz.backends.coreml.mil.registry import IOS15, Context

_LARGEST = float(np.finfo(np.float16).max)
_MASK = 1e8  # a value this large is a mask, which does no harm as an infinity unless the evaluation shows that
_LARGEST_EXACT_INTEGER = 2048
#: Each search's margin in decibels, and the share of fp16's range above which an op stays in fp32 anyway.
#: Only the example is measured, and other data may give more noise or larger values.
_MARGINS = ((3, 1 / 4), (12, 1 / 4), (24, 1 / 64))
_MOST_NAMED = 3  # layers that are named one by one, instead of by a pattern for all
_RUNS_FOR_LAYERS = 24  # evaluations that look for such layers


class _Stop(BaseException):
    """Ends a conversion. It is no `Exception`, so the converter's handlers do not catch it."""


class _Fp16Evaluation(Evaluation):
    """Runs an fp32 program with the operands and results of all but the `kept` ops rounded to fp16."""

    def __init__(self, function: Any, kept: Collection[Any] | None) -> None:
        super().__init__(Context(int(function.opset_version or IOS15), serialised=False), None, False)
        self._function, self._kept, self._rounding = function, kept, False
        self.largest: dict[Any, float] = {}  # without rounding: the largest finite value that each op reads or makes
        self._operation: Any = None

    def outputs(self, feed: Sequence[np.ndarray]) -> list[np.ndarray]:
        fed = iter(feed)
        with np.errstate(all="ignore"):
            for variable in self._function.inputs.values():
                self.feed(variable, np.zeros(variable.shape, np.float32) if is_state(variable) else next(fed))
            return [np.asarray(output, np.float64) for output in self.run(self._function)]

    def read(self, variable: Any) -> Any:
        return self._passed(super().read(variable))

    def _passed(self, value: Any) -> Any:
        if not (isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind == "f"):
            return value
        if self._kept is None and self._operation is not None:
            largest = float(np.abs(np.asarray(value)[np.isfinite(value)]).max(initial=0))
            self.largest[self._operation] = max(largest, self.largest.get(self._operation, 0))
        return value.astype(np.float16).astype(value.dtype) if self._rounding else value

    def _apply(self, operation: Any) -> Sequence[Any]:
        outer = self._operation, self._rounding
        is_const = operation.op_type == "const"
        self._operation = None if is_const else operation
        self._rounding = self._kept is not None and not is_const and operation not in self._kept
        results = list(map(self._passed, super()._apply(operation)))
        self._operation, self._rounding = outer
        return results


def write_ops(script: str, min_snr: str, answer: str) -> None:
    """Writes one list of patterns for each of `_MARGINS`, for the conversion that a fix script makes."""
    convert = runpy.run_path(script)["convert"]
    model, inputs, arguments = built = convert.__globals__["build"]()
    given = model.example_inputs if inputs is None else inputs
    feed = [leaf.detach().numpy().copy() for leaf in tree_leaves(given) if isinstance(leaf, torch.Tensor)]
    for index, described in enumerate(flattened(arguments.get("inputs"))):
        if pixels := pixels_of(described):
            feed[index] = (feed[index] - np.reshape(pixels.bias, (-1, 1, 1))) / pixels.scale

    def measure(op: Any) -> bool:
        function = op.enclosing_block
        while function.outer_op is not None:
            function = function.outer_op.enclosing_block
        Path(answer).write_text(json.dumps(_Search(function, feed).patterns(float(min_snr))), encoding="utf-8")
        raise _Stop

    arguments["compute_precision"] = ct.transform.FP16ComputePrecision(op_selector=measure)
    convert.__globals__["build"] = lambda: built
    try:
        convert()
    except _Stop:
        return


class _Search:
    def __init__(self, function: Any, feed: Sequence[np.ndarray]) -> None:
        self._function, self._feed, exact = function, feed, _Fp16Evaluation(function, None)
        self._expected, self._largest = exact.outputs(feed), exact.largest
        self._names = {op: module_and_op(op) for op in exact.largest}
        self._snr: dict[frozenset[Any], float] = {}

    def patterns(self, min_snr: float) -> list[list[str]]:
        return [self._fewest(min_snr + margin, share * _LARGEST) for margin, share in _MARGINS]

    def _fewest(self, snr: float, limit: float) -> list[str]:
        """First among the ops of all layers at once, and then among the layers."""
        large = [glob.escape(self._names[op]) for op, largest in self._largest.items() if limit < largest < _MASK]
        layers: dict[str, dict[str, None]] = {}
        for op in sorted(self._names, key=_weights, reverse=True):  # those that cost most are dropped first
            name = glob.escape(self._names[op])
            layers.setdefault(re.sub(r"(?<![^.])\d+(?=[.:])", "*", name), {})[name] = None

        def is_enough(patterns: Sequence[str]) -> bool:
            return self._snr_with([*large, *patterns]) >= snr

        names = [name for pattern in _minimal(list(layers), is_enough) for name in layers[pattern]]
        kept, found = {*large, *_minimal(names, is_enough, _RUNS_FOR_LAYERS)}, list[str]()
        for pattern, each in layers.items():
            own = [name for name in each if name in kept]
            found += own if len(own) <= _MOST_NAMED else [pattern]
        return sorted(found)

    def _snr_with(self, patterns: Sequence[str]) -> float:
        """Of the worst output."""
        names = {name for pattern in patterns for name in fnmatch.filter(set(self._names.values()), pattern)}
        kept = frozenset(op for op, name in self._names.items() if name in names)
        if kept not in self._snr:
            try:
                actual = _Fp16Evaluation(self._function, kept).outputs(self._feed)
                self._snr[kept] = min(map(_snr, self._expected, actual))
            except (ValueError, IndexError, OverflowError):  # rounding made a size or an index wrong
                self._snr[kept] = -np.inf
        return self._snr[kept]


def _minimal(items: list[str], is_enough: Callable[[Sequence[str]], bool], runs: int = -1) -> list[str]:
    """Drops items, in ever smaller chunks, while the rest are enough."""
    size = len(items)
    while size:
        for chunk in [items[start : start + size] for start in range(0, len(items), size)]:
            rest, runs = [item for item in items if item not in chunk], runs - 1
            if runs == -1:
                return items
            items = rest if is_enough(rest) else items
        size = size // 2 if size <= 2 else (size + 1) // 2
    return items


def _weights(op: Any) -> int:
    return sum(np.size(operand.val) for operand in op.get_flattened_inputs() if operand.val is not None)


def _snr(expected: np.ndarray, actual: np.ndarray) -> float:
    """A new infinity, or another whole number where fp16 cannot hold each one, is as bad as can be."""
    finite = np.isfinite(expected)
    if expected.shape != actual.shape or not np.isfinite(actual[finite]).all():
        return -np.inf
    wanted, error = expected[finite], actual[finite] - expected[finite]
    is_whole = (wanted == np.rint(wanted)) & (np.abs(wanted) > _LARGEST_EXACT_INTEGER) & (np.abs(wanted) < _LARGEST)
    if error[is_whole].any() and is_whole[np.abs(wanted) > _LARGEST_EXACT_INTEGER].all():
        return -np.inf
    noise = float(np.square(error).sum())
    return float(10 * np.log10(max(np.square(wanted).sum(), 1e-30) / noise)) if noise else np.inf
