"""Rounding to a declared dtype. A computed fp16 value is held in float32, since NumPy's float16 is slow."""

from functools import cache
from typing import Any

import numpy as np
from coremltools.converters.mil.mil import types

from .errors import NotCovered
from .ops.common import LARGE, to_torch
from .registry import Array

FLOAT32_MAX = np.finfo(np.float32).max
_SPARE_BITS = 13  # float32 has this many more bits of mantissa than fp16
_WIDE_MAX = np.uint32(FLOAT32_MAX.view(np.uint32) >> _SPARE_BITS << _SPARE_BITS).view(np.float32)


@cache
def numpy_dtype(builtin: Any) -> np.dtype[Any]:
    """An integer of less than a byte is held in a whole one."""
    try:
        dtype: np.dtype[Any] | None = np.dtype(types.nptype_from_builtin(builtin))
    except KeyError:
        dtype = None
    if dtype is None or dtype.kind not in "biuf":
        raise NotCovered(f"values of type {builtin.__name__}")
    return np.dtype(dtype.name)


def widened(value: Any) -> Any:
    """The value as a kernel takes it: fp16 as float32, and integers as int64."""
    if not isinstance(value, np.ndarray):
        return value
    if value.dtype == np.float16:
        return value.astype(np.float32) if value.size < LARGE else to_torch(value).float().numpy()
    return value.astype(np.int64) if value.dtype.kind in "iu" else value


def narrowed(value: Array, dtype: np.dtype[Any]) -> Array:
    """A copy in the dtype itself, of a value that is already rounded to it."""
    if dtype == np.float16 and value.dtype == np.float32 and value.size >= LARGE:
        return to_torch(value).half().contiguous().numpy()
    return np.array(value, dtype, order="C")


def rounded(value: Array, dtype: np.dtype[Any], wide: bool = False) -> Array:
    """Rounds to the nearest value, with ties to even. With `wide`, fp16 has float32's range."""
    if dtype != np.float16:
        return value.astype(dtype, copy=False)
    if wide:
        return _to_half_mantissa(value.astype(np.float32, copy=False))
    if value.size < LARGE:
        return value.astype(np.float16).astype(np.float32)
    return to_torch(value.astype(np.float32, copy=False)).half().float().numpy()


def _to_half_mantissa(value: Array) -> Array:
    bits = np.clip(np.atleast_1d(value), -_WIDE_MAX, _WIDE_MAX).view(np.uint32)
    bits += ((bits >> _SPARE_BITS) & 1) + ((1 << _SPARE_BITS - 1) - 1)
    bits &= 0xFFFFFFFF >> _SPARE_BITS << _SPARE_BITS
    return np.where(np.isfinite(value), bits.view(np.float32).reshape(value.shape), value)


def fits(value: Array, dtype: np.dtype[Any]) -> bool:
    """Whether an integer dtype holds the whole part of every element."""
    if value.dtype == dtype or not value.size:
        return True
    limits = np.iinfo(dtype)
    return limits.min - 1 < float(value.min()) <= float(value.max()) < limits.max + 1


def is_finite(value: Any) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return True
    if value.size < LARGE:
        return bool(np.isfinite(value).all())
    if value.dtype == np.float16:
        # The bits of an infinity or a NaN are the largest of their sign. This reads a weight without copying it.
        return bool(value.view(np.int16).max() < 0x7C00 and value.view(np.uint16).max() < 0xFC00)
    return bool(np.isfinite(value.min()) and np.isfinite(value.max()))


def magnitude(value: Array) -> float:
    """The largest absolute value, ignoring NaNs."""
    return float(np.fmax.reduce(np.abs(value, dtype=np.float64), axis=None, initial=0.0))
