"""Converts between torch tensors and the serialisable arrays in cases and worker messages."""

import base64
import cmath
import functools
import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np
import torch

from fuzz.case.model import Array, Case, Role, Tensor
from fuzz.eager.strides import laid_out, strides_of

_READABLE_SIZE = 4096  # larger tensors are written as bytes: nobody reads their values, and lists of them are slow


@dataclass(frozen=True, kw_only=True)
class Borrowed(Tensor):
    """A weight of a recorded model, held by reference. It is copied only when it is sent to another process."""

    held: torch.Tensor = field(compare=False, repr=False)

    @property
    def has_values(self) -> bool:
        return True

    def spelled(self) -> Tensor:
        """A copy that holds its own values."""
        return replace(self.without_values(), bytes=from_torch(self.held).bytes)

    def without_values(self) -> Tensor:
        return Tensor(**{attribute.name: getattr(self, attribute.name) for attribute in fields(Tensor)})

    def __reduce__(self) -> Any:
        return replace, (self.spelled(),)


def borrowed(tensor: torch.Tensor) -> Tensor:
    """A constant that refers to a large tensor's values, or copies those of a small one."""
    if tensor.numel() <= _READABLE_SIZE:
        return leaf(tensor, Role.CONSTANT)
    return Borrowed(role=Role.CONSTANT, dtype=dtype_name(tensor.dtype), shape=list(tensor.shape), held=tensor.detach())


def without_weights(case: Case) -> Case:
    """The case for display: each borrowed weight keeps only its dtype and shape."""
    tensors = {
        name: tensor.without_values() if isinstance(tensor, Borrowed) else tensor
        for name, tensor in case.tensors.items()
    }
    return replace(case, tensors=tensors)


@functools.cache
def dtype_name(dtype: torch.dtype) -> str:
    return str(dtype).removeprefix("torch.")


def to_torch(array: Array) -> torch.Tensor:
    """A new tensor with its own memory. A `Borrowed` array shares the model's memory, and must not be written to."""
    if isinstance(array, Borrowed):
        held = array.held.reshape(array.shape).detach()
        return held if strides_of(held) == array.strides else laid_out(held, array.strides)
    dtype = getattr(torch, array.dtype)
    if array.size == 0:
        return torch.empty(array.shape, dtype=dtype)
    if array.bytes is not None:
        flat = torch.frombuffer(bytearray(base64.b64decode(array.bytes)), dtype=dtype)
    elif array.data is None:
        raise ValueError("the array has no values")
    elif dtype.is_complex:
        pairs = (value if isinstance(value, list) else [value, 0] for value in array.data)
        flat = torch.tensor([complex(float(real), float(imaginary)) for real, imaginary in pairs], dtype=dtype)
    elif dtype.is_floating_point:
        wide = torch.from_numpy(np.array(array.data, np.float64))  # NumPy reads "inf" and "nan" too
        values = wide.view(array.shape).to(dtype, copy=True)
        return values if array.strides is None else laid_out(values, array.strides)
    else:
        flat = torch.tensor(list(map(int, array.data)), dtype=dtype)
    return laid_out(flat.reshape(array.shape), array.strides)


def is_finite(tensor: torch.Tensor) -> bool:
    """Whether every element is. A finite sum settles that with one kernel, where `isfinite` takes several."""
    return cmath.isfinite(tensor.sum().item()) or bool(tensor.isfinite().all())


def type_of(tensor: torch.Tensor) -> Array:
    return Array(dtype=dtype_name(tensor.dtype), shape=list(tensor.shape))


def from_torch(tensor: torch.Tensor) -> Array:
    """Its values, without its strides."""
    flat = tensor.detach().reshape(-1)
    dtype, shape = dtype_name(tensor.dtype), list(tensor.shape)
    if flat.numel() > _READABLE_SIZE or (flat.is_complex() and flat.numel()):
        raw = flat.resolve_conj().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()
        return Array(dtype=dtype, shape=shape, bytes=base64.b64encode(raw).decode())
    data = flat.tolist()
    if flat.is_floating_point() and not math.isfinite(sum(data)):
        data = [encode_number(value) for value in data]
    return Array(dtype=dtype, shape=shape, data=data)


def leaf(tensor: torch.Tensor, role: str, requires_grad: bool = False) -> Tensor:
    """A case's tensor with these values. float32 values are written in the fewest digits that round-trip."""
    array = from_torch(tensor)
    data = array.data
    if tensor.is_complex() and tensor.numel() <= _READABLE_SIZE:
        array = replace(array, bytes=None)
        data = [[encode_number(value.real), encode_number(value.imag)] for value in tensor.flatten().tolist()]
    if data is not None and tensor.dtype == torch.float32:
        data = [value if isinstance(value, str) else float(str(np.float32(value))) for value in data]
    return Tensor(
        role=role, dtype=array.dtype, shape=array.shape, data=data, bytes=array.bytes, requires_grad=requires_grad
    )


def encode_number(value: Any) -> Any:
    """A number in a case's JSON form, where infinities, NaN and complex numbers are strings."""
    if isinstance(value, complex):
        return f"{value.real}{value.imag:+}j"
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
