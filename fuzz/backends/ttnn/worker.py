"""Opens one TT-NN device, and makes each case's calls on it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import ttnn

from fuzz.backends.lowering import Gap, Operand
from fuzz.backends.messages import Observation, Request, Shortfall
from fuzz.backends.ttnn.calls import Constant, TTNNCall
from fuzz.backends.ttnn.device import failure_of, open_device
from fuzz.backends.ttnn.documented import RANGES, documented_in
from fuzz.backends.ttnn.leaves import placement
from fuzz.backends.ttnn.lowering import lower
from fuzz.backends.ttnn.rules import LISTED_LAYOUT, VALIDATION
from fuzz.eager.arrays import from_torch, to_torch, type_of

_NO_BOUND = "its values, as the oracle has no bound for the shared exponents of bfloat8_b"


class _Undocumented(Exception):
    """The docs promise nothing for this call, so its values cannot be wrong."""


class Device:
    def __init__(self, mode: str) -> None:
        self._has_values = mode != "mock"
        self._only_documented = False
        self._is_listed = False  # whether the last call's docs list the dtype and the layout of its operand
        self._device = open_device(mode)

    def close(self) -> None:
        ttnn.close_device(self._device)

    def __call__(self, request: Request) -> Observation:
        """A check refuses a layout that the docs list, if the same case runs in tiles."""
        self._is_listed = False
        seen = self._observe(request)
        if seen.failure and seen.failure.stage == VALIDATION and self._is_listed and _is_plain_row_major(request):
            in_tiles = self._observe(replace(request, options={**request.options, "layout": "tile"}))
            if in_tiles.outputs is not None:
                return replace(seen, failure=replace(seen.failure, stage=LISTED_LAYOUT))
        return seen

    def _observe(self, request: Request) -> Observation:
        case, values, echoes = request.case, {}, {}
        if case.tracked:
            return Observation(limit="TT-NN has no autodiff")
        self._only_documented = request.options["operands"] == "documented"
        in_blocks = request.options["dtype"] == "bfloat8_b"
        if in_blocks and request.options["layout"] != "tile":
            return Observation(limit="bfloat8_b is a format of tiles")
        try:
            steps = lower(case, request.types, request.options)
        except Gap as gap:
            return Observation(gap=str(gap), shortfall=Shortfall.LOWERING)
        running_step = None
        try:
            for name, tensor in case.tensors.items():
                placed = self._evaluate(placement(tensor, request.options), {})
                on_host = ttnn.from_torch(to_torch(tensor), dtype=placed["dtype"], layout=placed["layout"])
                echoes[name] = (type_of if in_blocks else from_torch)(ttnn.to_torch(on_host))
                values[name] = _on_device(to_torch(tensor), placed)
            for step, call in steps:
                running_step = case.steps.index(step)
                result = self._evaluate(call, values)
                results = list(result) if isinstance(result, (list, tuple)) else [result]
                if len(results) != len(step.outs):
                    return Observation(miscount=f"{step.name} gives {len(results)} tensors, not {len(step.outs)}")
                values.update(zip(step.outs, results, strict=True))
            running_step, self._is_listed = None, False
            read = from_torch if self._has_values and not in_blocks else type_of
            outputs = [read(ttnn.to_torch(values[name])) for name in case.outputs]
            return Observation(outputs, echoes=echoes, gap=_NO_BOUND if self._has_values and in_blocks else "")
        except _Undocumented as outside:
            return Observation(limit=str(outside))
        except Gap as gap:
            return Observation(gap=str(gap), shortfall=Shortfall.LOWERING)
        except Exception as error:
            return Observation(failure=replace(failure_of(error), step=running_step))

    def _evaluate(self, item: Any, values: dict[str, Any]) -> Any:
        if isinstance(item, Operand):
            return values[item.name]
        if isinstance(item, Constant):
            return self._device if item.name == "device" else _attribute(item.name)
        if isinstance(item, (list, tuple)):
            return type(item)(self._evaluate(element, values) for element in item)
        if isinstance(item, dict):
            return {key: self._evaluate(element, values) for key, element in item.items()}
        if not isinstance(item, TTNNCall):
            return item
        args, kwargs = self._evaluate(item.args, values), self._evaluate(item.kwargs, values)
        if item.function == "[]":
            return args[0][args[1]]
        tensors = [value for value in (*args, *kwargs.values()) if isinstance(value, ttnn.Tensor)]
        documented = documented_in(_attribute(item.function).__doc__ or "")
        self._is_listed = bool(tensors) and all(documented.lists(x.dtype.name, x.layout.name) for x in tensors)
        if self._only_documented and args and isinstance(args[0], ttnn.Tensor):
            _require_documented(item.function, args, kwargs)
        return _attribute(item.function)(*args, **kwargs)


def _on_device(tensor: Any, placed: dict[str, Any]) -> Any:
    """The shards are our choice, so it is no fault of ttnn if they do not fit."""
    try:
        return ttnn.from_torch(tensor, **placed)
    except RuntimeError as error:
        if placed["memory_config"].is_sharded():
            raise Gap(f"the shards that we chose do not fit: {failure_of(error).message.splitlines()[0]}") from None
        raise


def _is_plain_row_major(request: Request) -> bool:
    """The docs' tables say nothing of shards, or of tensors with no elements or fewer than two axes."""
    is_plain = all(array.size and len(array.shape) > 1 for array in request.types.values())
    return is_plain and request.options["layout"] == "row_major" and request.options["memory"] in ("dram", "l1")


def _require_documented(function: str, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
    operand, documented = args[0], documented_in(_attribute(function).__doc__ or "")
    if allowed := documented.exclusion(operand.dtype.name, operand.layout.name, operand.is_sharded()):
        raise _Undocumented(f"ttnn.{function} documents {allowed}")
    if function == "upsample" and kwargs.get("mode") == "bilinear" and np.any(np.mod(args[1], 1)):
        raise _Undocumented("ttnn.upsample documents whole scales only, in its bilinear mode")
    if function in RANGES and (ttnn.to_torch(operand).abs() >= RANGES[function]).any():
        raise _Undocumented(f"ttnn.{function} documents operands between -{RANGES[function]} and {RANGES[function]}")


def _attribute(name: str) -> Any:
    found = ttnn
    for part in name.split("."):
        found = getattr(found, part)
    return found
