"""Checks the tensors of a case's file, and those of its further calls."""

import base64
import binascii
import json
import math
import sys
from collections.abc import Mapping
from typing import Any

from fuzz.case.display import sizes_text
from fuzz.case.dtypes import DTYPES, SPECIAL_FLOATS, int_range
from fuzz.case.model import Array, CaseError, Role, Tensor, allows
from fuzz.case.schema import check_keys, typed
from fuzz.case.strides import span

MAX_ELEMENTS, MAX_RANK = 2**30, 32  # well above a real model: ViLT's largest tensor has 23 million elements


def check_tensor(name: str, record: Any) -> Tensor:
    where = f'tensor "{name}"'
    optional = ("data", "bytes", "requires_grad", "dynamic", "flexible", "strides", "name", "parameter")
    check_keys(record, where, ("role", "dtype", "shape"), optional)
    tensor: Tensor = typed(_with_plain_dtype(record), Tensor, where)
    if tensor.role not in list(Role):
        raise CaseError(f'{where}: role must be "input", "constant" or "state", not "{tensor.role}"')
    if tensor.dtype not in DTYPES:
        raise CaseError(f'{where}: unknown dtype "{tensor.dtype}" (known: {", ".join(DTYPES)})')
    if any(size < 0 for size in tensor.shape):
        raise CaseError(f"{where}: shape {tensor.shape} has a negative size")
    if tensor.requires_grad and DTYPES[tensor.dtype].kind != "float":
        raise CaseError(f"{where}: only a float tensor can have requires_grad, and this one is {tensor.dtype}")
    for axis, size in tensor.dynamic.items():
        if tensor.role != Role.INPUT or axis not in map(str, range(len(tensor.shape))) or size < 1:
            raise CaseError(f'{where}: dynamic maps an axis of an input to a positive size, not "{axis}" to {size}')
    _check_flexible(where, tensor)
    if len(tensor.shape) > MAX_RANK:
        raise CaseError(f"{where}: it has {len(tensor.shape)} axes, and the limit is {MAX_RANK}")
    largest = [max(1, size, tensor.dynamic.get(str(axis), 0)) for axis, size in enumerate(tensor.shape)]
    if math.prod(largest) > MAX_ELEMENTS:
        raise CaseError(f"{where}: shape {largest} is past the limit of {MAX_ELEMENTS} elements")
    _check_strides(where, tensor)
    _check_name(where, tensor)
    _check_values(where, tensor)
    return tensor


def check_call(where: str, record: Any, tensors: Mapping[str, Tensor]) -> None:
    inputs = {name: tensor for name, tensor in tensors.items() if tensor.role == Role.INPUT}
    for name, given in typed(record, dict[str, Any], where).items():
        if name not in inputs:
            raise CaseError(f'{where}: "{name}" is not an input (inputs: {", ".join(inputs) or "none"})')
        first, here = inputs[name], f'{where}, input "{name}"'
        check_keys(given, here, (), ("dtype", "shape", "data", "bytes", "strides"))
        array: Array = typed({"dtype": first.dtype, "shape": first.shape} | _with_plain_dtype(given), Array, here)
        if array.dtype != first.dtype or len(array.shape) != len(first.shape):
            raise CaseError(f"{here}: every call has the dtype and the rank of the first ({first.dtype} {first.shape})")
        for axis, size in enumerate(array.shape):
            sizes = first.flexible.get(str(axis), [first.shape[axis]])
            if not allows(sizes, size):
                raise CaseError(f'{here}: axis {axis} may be {sizes_text(sizes)}, not {size}; see its "flexible"')
        if array.size > MAX_ELEMENTS:
            raise CaseError(f"{here}: shape {array.shape} is past the limit of {MAX_ELEMENTS} elements")
        _check_strides(here, array)
        if array.has_values:
            _check_values(here, array)


def _with_plain_dtype(record: dict[str, Any]) -> dict[str, Any]:
    """Changes `torch.float32`, as Python prints it, to `float32`, in place."""
    if isinstance(record.get("dtype"), str):
        record["dtype"] = record["dtype"].removeprefix("torch.")
    return record


def _check_flexible(where: str, tensor: Tensor) -> None:
    if tensor.flexible and tensor.dynamic:
        raise CaseError(f'{where}: give "flexible" or "dynamic", not both')
    for axis, sizes in tensor.flexible.items():
        if tensor.role != Role.INPUT or axis not in map(str, range(len(tensor.shape))):
            raise CaseError(f'{where}: only an axis of an input can be "flexible", and "{axis}" is not one')
        if isinstance(sizes, dict):
            check_keys(sizes, f"{where}, axis {axis}", ("min",), ("max",))
        if not sizes or min(sizes.values() if isinstance(sizes, dict) else sizes) < 1:
            raise CaseError(f"{where}: the sizes of axis {axis} must be positive, and there must be one")
        if not allows(sizes, size := tensor.shape[int(axis)]):
            raise CaseError(f"{where}: axis {axis} may be {sizes_text(sizes)}, but its shape has {size}")


def _check_strides(where: str, array: Array) -> None:
    if array.strides is None:
        return
    if len(array.strides) != len(array.shape) or not all(0 <= stride <= MAX_ELEMENTS for stride in array.strides):
        raise CaseError(f"{where}: strides needs a number from 0 to {MAX_ELEMENTS} for each axis of {array.shape}")
    if span(array.shape, array.strides) > MAX_ELEMENTS:
        raise CaseError(f"{where}: strides {array.strides} reach past the limit of {MAX_ELEMENTS} elements")


def _check_name(where: str, tensor: Tensor) -> None:
    if tensor.role != Role.CONSTANT and (tensor.name is not None or tensor.parameter):
        raise CaseError(f'{where}: only a constant can have "name" or "parameter"')
    if tensor.name is not None and not (all(tensor.name.split(".")) and tensor.name.isprintable()):
        raise CaseError(f'{where}: {json.dumps(tensor.name)} is not a name as torch.nn gives it, such as "0.weight"')


def _check_values(where: str, tensor: Array) -> None:
    if (tensor.data is None) == (tensor.bytes is None):
        raise CaseError(f'{where}: give its values as either "data" or "bytes"')
    if tensor.data is not None:
        _check_data(where, tensor, tensor.data)
    if tensor.bytes is not None:
        _check_bytes(where, tensor, tensor.bytes)


def _check_data(where: str, tensor: Array, data: list[Any]) -> None:
    if DTYPES[tensor.dtype].kind != "complex" and any(isinstance(value, list) for value in data):
        raise CaseError(f"{where}: data must be flat and row-major, not nested")
    if len(data) != tensor.size:
        raise CaseError(f"{where}: shape {tensor.shape} holds {tensor.size} values, but data has {len(data)}")
    for index, value in enumerate(data):
        if not _fits(value, tensor.dtype):
            raise CaseError(f"{where}: data[{index}] is {json.dumps(value)}, which is not a valid {tensor.dtype} value")


def _fits(value: Any, dtype: str) -> bool:
    kind = DTYPES[dtype].kind
    if kind == "complex":
        parts = value if isinstance(value, list) else [value, 0]
        return len(parts) == 2 and all(_fits(part, "float64") for part in parts)
    if isinstance(value, str):
        return kind == "float" and value in SPECIAL_FLOATS
    if kind == "bool":
        return value in (0, 1)
    if type(value) not in (int, float):
        return False
    if kind == "float":
        return bool(abs(value) <= sys.float_info.max)
    return value == int(value) and int(value) in int_range(dtype)


def _check_bytes(where: str, tensor: Array, text: str) -> None:
    try:
        found = len(base64.b64decode(text, validate=True))
    except (binascii.Error, ValueError):
        raise CaseError(f"{where}: bytes is not base64") from None
    needed = tensor.size * DTYPES[tensor.dtype].bits // 8
    if found != needed:
        raise CaseError(f"{where}: {tensor.dtype} {tensor.shape} takes {needed} bytes, but bytes has {found}")
