"""Converts between torch tensors and the arrays of cases and of the wire."""

import base64
import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import torch

from fuzz.case.model import Array, Case, Role, Tensor

_READABLE_SIZE = 4096  # larger tensors are written as bytes: nobody reads their values, and lists of them are slow


@dataclass(frozen=True, kw_only=True)
class Borrowed(Tensor):
    """A weight of a recorded model, which is copied only if it has to leave the process."""

    held: torch.Tensor = field(compare=False, repr=False)

    @property
    def has_values(self) -> bool:
        return True

    def spelled(self) -> Tensor:
        return replace(self.bare(), bytes=from_torch(self.held).bytes)

    def bare(self) -> Tensor:
        return Tensor(**{each.name: getattr(self, each.name) for each in fields(Tensor)})

    def __reduce__(self) -> Any:
        return replace, (self.spelled(),)


def borrowed(tensor: torch.Tensor) -> Tensor:
    if tensor.numel() <= _READABLE_SIZE:
        return leaf(tensor, Role.CONSTANT)
    return Borrowed(role=Role.CONSTANT, dtype=dtype_name(tensor.dtype), shape=list(tensor.shape), held=tensor.detach())


def without_weights(case: Case) -> Case:
    """For showing: each borrowed weight keeps only its dtype and shape."""
    return replace(
        case, tensors={name: it.bare() if isinstance(it, Borrowed) else it for name, it in case.tensors.items()}
    )


def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def to_torch(array: Array) -> torch.Tensor:
    """A fresh tensor that shares no memory, unless it is `Borrowed`: nothing may write into that."""
    if isinstance(array, Borrowed):
        return array.held.reshape(array.shape).detach()
    dtype = getattr(torch, array.dtype)
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype)
    if array.bytes is not None:
        flat = torch.frombuffer(bytearray(base64.b64decode(array.bytes)), dtype=dtype)
    elif array.data is None:
        raise ValueError("the array has no values")
    elif dtype.is_complex:
        pairs = (each if isinstance(each, list) else [each, 0] for each in array.data)
        flat = torch.tensor([complex(float(real), float(imaginary)) for real, imaginary in pairs], dtype=dtype)
    else:
        convert = float if dtype.is_floating_point else int
        flat = torch.tensor(list(map(convert, array.data)), dtype=dtype)
    return flat.reshape(array.shape).clone()


def type_of(tensor: torch.Tensor) -> Array:
    return Array(dtype=dtype_name(tensor.dtype), shape=list(tensor.shape))


def from_torch(tensor: torch.Tensor) -> Array:
    flat = tensor.detach().reshape(-1)
    dtype, shape = dtype_name(tensor.dtype), list(tensor.shape)
    if flat.numel() > _READABLE_SIZE or (flat.is_complex() and flat.numel()):
        raw = flat.resolve_conj().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()
        return Array(dtype=dtype, shape=shape, bytes=base64.b64encode(raw).decode())
    data = flat.tolist()
    if flat.is_floating_point() and not math.isfinite(sum(data)):
        data = [spell(value) for value in data]
    return Array(dtype=dtype, shape=shape, data=data)


def leaf(tensor: torch.Tensor, role: str, requires_grad: bool = False) -> Tensor:
    """A case's tensor with these values, float32 ones in the fewest digits that read back the same."""
    array = from_torch(tensor)
    data = array.data
    if tensor.is_complex() and tensor.numel() <= _READABLE_SIZE:
        array, data = replace(array, bytes=None), [[spell(it.real), spell(it.imag)] for it in tensor.flatten().tolist()]
    if data is not None and tensor.dtype == torch.float32:
        data = [value if isinstance(value, str) else float(str(np.float32(value))) for value in data]
    return Tensor(
        role=role, dtype=array.dtype, shape=array.shape, data=data, bytes=array.bytes, requires_grad=requires_grad
    )


def spell(value: Any) -> Any:
    """A number as a case writes it."""
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
