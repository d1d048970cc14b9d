"""Compressed weights, and the quantisation of activations. Only an op's older form has a `shape` input."""

import math
from collections.abc import Sequence

import numpy as np

from ..errors import InvalidProgram, NotCovered
from ..registry import Array, as_stored, op
from ..storage import unpacked
from .common import axis_of, integers


def blocked(x: Array, counts: Sequence[int]) -> Array:
    """`x` with each axis split in two: which block, and where in it."""
    if len(counts) != x.ndim or any(size % count for size, count in zip(x.shape, counts, strict=True)):
        raise InvalidProgram(f"shape {x.shape} does not divide into {tuple(counts)} blocks")
    return x.reshape([part for size, count in zip(x.shape, counts, strict=True) for part in (count, size // count)])


def along_axis(name: str, value: Array, x: Array, axis: Array | None) -> Array:
    """A scalar, or a vector along `axis`, at the rank of `x`."""
    shape = [1] * x.ndim
    if value.size > 1:
        if axis is None or value.shape != (x.shape[axis_of(axis, x.ndim)],):
            raise InvalidProgram(f"{name} has shape {value.shape}, for axis {axis} of shape {x.shape}")
        shape[axis_of(axis, x.ndim)] = value.size
    return value.reshape(shape)


@op
def quantize(
    input: Array, scale: Array, output_dtype: str, zero_point: Array | None = None, axis: Array | None = None
) -> Array:
    """The docs say only `round`. Halves go to even, as in the converter's own folding and in torch."""
    levels = np.rint(input / along_axis("scale", scale, input, axis))
    if zero_point is not None:
        levels = levels + along_axis("zero_point", zero_point, input, axis).astype(np.float32)
    return np.clip(levels, np.iinfo(output_dtype).min, np.iinfo(output_dtype).max)


@as_stored("input")
def dequantize(input: Array, scale: Array, zero_point: Array | None = None, axis: Array | None = None) -> Array:
    levels = input.astype(np.float32)
    if zero_point is not None:
        levels -= along_axis("zero_point", zero_point, input, axis).astype(np.float32)
    levels *= along_axis("scale", scale, input, axis)
    return levels


@as_stored("quantized_data")
def constexpr_affine_dequantize(quantized_data: Array, zero_point: Array, scale: Array, axis: Array) -> Array:
    return dequantize(quantized_data, scale, zero_point, axis)


@as_stored("data")
def constexpr_blockwise_shift_scale(data: Array, scale: Array, offset: Array | None = None) -> Array:
    levels = blocked(data.astype(np.float32), scale.shape)
    if offset is not None:
        if offset.shape != scale.shape:
            raise InvalidProgram(f"an offset of shape {offset.shape} for a scale of shape {scale.shape}")
        levels -= blocked(offset.astype(np.float32), scale.shape)
    levels *= blocked(scale, scale.shape)
    return levels.reshape(data.shape)


@op
def constexpr_cast(source_val: Array, output_dtype: str) -> Array:
    return source_val


@as_stored("indices")
def constexpr_lut_to_dense(
    indices: Array, lut: Array, shape: Array | None = None, vector_axis: Array | None = None
) -> Array:
    if shape is not None:
        sizes = integers(shape)
        return lut[unpacked(indices, int(math.log2(lut.size)), math.prod(sizes))].reshape(sizes)
    *counts, _, length = lut.shape
    tables = blocked(np.arange(math.prod(counts)).reshape(counts), counts)
    entries = lut.reshape(-1, *lut.shape[-2:])[tables, blocked(indices, counts)].reshape(*indices.shape, length)
    if length == 1:
        return entries[..., 0]
    along = _vector_axis(vector_axis, indices)
    sizes = [size * length if axis == along else size for axis, size in enumerate(indices.shape)]
    return np.moveaxis(entries, -1, along + 1).reshape(sizes)


def _vector_axis(vector_axis: Array | None, indices: Array) -> int:
    if vector_axis is None:
        raise NotCovered("a table of vectors with no axis")
    return axis_of(vector_axis, indices.ndim)


@as_stored("nonzero_data", "mask")
def constexpr_sparse_to_dense(nonzero_data: Array, mask: Array, shape: Array | None = None) -> Array:
    if shape is not None:
        mask = unpacked(mask, 1, math.prod(integers(shape))).reshape(integers(shape))
    if np.count_nonzero(mask) != nonzero_data.size:
        raise InvalidProgram(f"{nonzero_data.size} values for a mask that keeps {np.count_nonzero(mask)}")
    dense = np.zeros(mask.shape, nonzero_data.dtype)
    dense[mask != 0] = nonzero_data
    return dense


@as_stored("indices_mask", "indices_nonzero_data")
def constexpr_lut_to_sparse(
    indices_mask: Array, indices_nonzero_data: Array, lut: Array, vector_axis: Array | None = None
) -> tuple[Array, Array]:
    indices = constexpr_sparse_to_dense(indices_nonzero_data, indices_mask)
    dense = constexpr_lut_to_dense(indices, lut, vector_axis=vector_axis)
    length = lut.shape[-1]
    mask = indices_mask if length == 1 else indices_mask.repeat(length, _vector_axis(vector_axis, indices))
    return mask, dense[mask != 0]


@as_stored("data_mask", "nonzero_data")
def constexpr_sparse_blockwise_shift_scale(
    data_mask: Array, nonzero_data: Array, scale: Array, offset: Array | None = None
) -> tuple[Array, Array]:
    dense = constexpr_blockwise_shift_scale(constexpr_sparse_to_dense(nonzero_data, data_mask), scale, offset)
    return data_mask, dense[data_mask != 0]
