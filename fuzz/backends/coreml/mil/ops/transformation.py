"""Ops that rearrange, join, repeat or pad elements."""

import math
from typing import Any

import numpy as np

from ..errors import InvalidProgram, NotCovered
from ..registry import IOS17, Array, Context, op
from .common import axes_of, axis_of, integers


def _reshaped(x: Array, sizes: list[int]) -> Array:
    if any(size < -1 for size in sizes):
        raise NotCovered(f"a shape of {sizes}")
    try:
        return x.reshape(sizes)
    except ValueError:
        # In a shape, 0 cannot mean an empty axis, so the docs do not say how an empty tensor is reshaped.
        error = InvalidProgram if x.size else NotCovered
        raise error(f"shape {x.shape} cannot become {tuple(sizes)}") from None


@op
def reshape(context: Context, x: Array, shape: Array) -> Array:
    """A 0 copies a size of `x`: from iOS17 counting from the right, and before that only at equal ranks."""
    sizes = integers(shape)
    if 0 in sizes:
        if context.opset < IOS17 and len(sizes) != x.ndim:
            raise NotCovered("a 0 in a shape of another rank")
        aligned = ((1,) * len(sizes) + x.shape)[-len(sizes) :]
        sizes = [size or inherited for size, inherited in zip(sizes, aligned, strict=True)]
    return _reshaped(x, sizes)


@op
def reshape_like(
    x: Array,
    ref_tensors: tuple[Array, ...],
    begins: tuple[Array, ...],
    ends: tuple[Array, ...],
    end_masks: tuple[Array, ...],
) -> Array:
    sizes: list[int] = []
    for reference, begin, end, to_the_end in zip(ref_tensors, begins, ends, end_masks, strict=True):
        sizes += reference.shape[int(begin) : None if to_the_end else int(end)]
    return _reshaped(x, sizes)


@op
def flatten2d(x: Array, axis: Array) -> Array:
    return x.reshape(math.prod(x.shape[: int(axis)]), math.prod(x.shape[int(axis) :]))


@op
def expand_dims(x: Array, axes: Array) -> Array:
    return np.expand_dims(x, axes_of(axes, x.ndim + axes.size))


@op
def squeeze(x: Array, axes: Array | None = None) -> Array:
    """As in torch, an axis of another size than 1 stays."""
    return x.squeeze(tuple(axis for axis in axes_of(axes, x.ndim) if x.shape[axis] == 1))


@op
def transpose(x: Array, perm: Array) -> Array:
    if perm.size != x.ndim or len(set(axes_of(perm, x.ndim))) != x.ndim:
        raise InvalidProgram(f"{integers(perm)} does not permute the axes of shape {x.shape}")
    return x.transpose(integers(perm))


@op
def reverse(x: Array, axes: Array | None = None) -> Array:
    return np.flip(x, axes_of(axes, x.ndim))


@op
def reverse_sequence(x: Array, lengths: Array, seq_axis: Array, batch_axis: Array) -> Array:
    axes = (axis_of(batch_axis, x.ndim), axis_of(seq_axis, x.ndim))
    sequences = np.moveaxis(x, axes, (0, 1)).copy()
    if np.any((lengths < 0) | (lengths > sequences.shape[1])):
        raise NotCovered("a length out of range")
    for sequence, length in zip(sequences, integers(lengths), strict=True):
        sequence[:length] = sequence[:length][::-1]
    return np.moveaxis(sequences, (0, 1), axes)


@op
def tile(x: Array, reps: Array) -> Array:
    if reps.size != x.ndim:
        raise NotCovered(f"{reps.size} repeats for a tensor of rank {x.ndim}")
    return np.tile(x, integers(reps))


@op
def concat(values: tuple[Array, ...], axis: Array, interleave: Array | bool = False) -> Array:
    """Scalars join into a vector."""
    parts = [np.atleast_1d(value) for value in values]
    along = axis_of(axis, parts[0].ndim)
    if len({(part.ndim, part.shape[:along], part.shape[along + 1 :]) for part in parts}) > 1:
        error = InvalidProgram if all(part.size for part in parts) else NotCovered
        raise error(f"shapes {[part.shape for part in parts]} do not join along axis {along}")
    joined = np.concatenate(parts, along)
    return stack(tuple(parts), np.array(along + 1)).reshape(joined.shape) if interleave else joined


@op
def stack(values: tuple[Array, ...], axis: Array) -> Array:
    if len({value.shape for value in values}) > 1:
        raise InvalidProgram(f"shapes {[value.shape for value in values]} differ")
    return np.stack(values, axis_of(axis, values[0].ndim + 1))


@op
def split(
    x: Array, axis: Array, num_splits: Array | None = None, split_sizes: Array | None = None
) -> tuple[Array, ...]:
    along = axis_of(axis, x.ndim)
    if split_sizes is None:
        (count,) = integers(num_splits)
        sizes = [x.shape[along] // count] * count
    else:
        sizes = integers(split_sizes)
    if min(sizes) < 0:
        raise NotCovered("a negative size")
    if sum(sizes) != x.shape[along]:
        raise InvalidProgram(f"{x.shape[along]} elements do not split into {sizes}")
    return tuple(np.split(x, np.cumsum(sizes[:-1], dtype=int), along))


@op
def pad(x: Array, pad: Array, mode: str, constant_val: Array | float = 0.0) -> Array:
    widths = np.concatenate([np.zeros(2 * x.ndim - pad.size, int), pad]).reshape(-1, 2)
    if np.any(widths < 0):
        raise NotCovered("negative padding")
    if mode == "constant":
        return np.pad(x, widths, constant_values=constant_val) if x.ndim else x
    modes: dict[str, Any] = {"reflect": "reflect", "replicate": "edge"}
    widest = np.array(x.shape) - (mode == "reflect")
    if np.any(widths.max(axis=1) > np.maximum(widest, 0)):
        raise NotCovered(f"{mode} padding wider than the docs allow")
    return np.pad(x, widths, modes[mode])


@op
def band_part(context: Context, x: Array, lower: Array, upper: Array) -> Array:
    """The op's docs multiply by the mask, which makes an infinity outside the band NaN. The output in
    apple/coremltools pull request 2771 has it as 0. With sources at odds, a finished model has no value there.

    Between passes it is 0, as the frontend means it, so that the pass which folds it to NaN is named.
    """
    rows, columns = np.indices(x.shape[-2:])
    inside = ((lower < 0) | (rows - columns <= lower)) & ((upper < 0) | (columns - rows <= upper))
    if context.serialised and not np.all(inside | np.isfinite(x)):
        raise NotCovered("an infinity or NaN outside the band")
    return np.where(inside, x, np.zeros_like(x))


@op
def sliding_windows(x: Array, axis: Array, size: Array, stride: Array) -> Array:
    along = axis_of(axis, x.ndim)
    if size > x.shape[along]:
        raise InvalidProgram(f"a window of {size} over {x.shape[along]} elements")
    starts = np.arange(0, x.shape[along] - int(size) + 1, int(stride))
    return x.take(starts[:, None] + np.arange(int(size)), along)


@op
def depth_to_space(x: Array, block_size: Array) -> Array:
    batch, _, height, width = x.shape
    block = int(block_size)
    blocks = _reshaped(x, [batch, block, block, -1, height, width])
    return blocks.transpose(0, 3, 4, 1, 5, 2).reshape(batch, -1, height * block, width * block)


@op
def space_to_depth(x: Array, block_size: Array) -> Array:
    batch, channels, height, width = x.shape
    block = int(block_size)
    blocks = _reshaped(x, [batch, channels, height // block, block, width // block, block])
    return blocks.transpose(0, 3, 5, 1, 2, 4).reshape(batch, -1, height // block, width // block)


@op
def pixel_shuffle(x: Array, upscale_factor: Array) -> Array:
    batch, _, height, width = x.shape
    factor = int(upscale_factor)
    blocks = _reshaped(x, [batch, -1, factor, factor, height, width])
    return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(batch, -1, height * factor, width * factor)


@op
def pixel_unshuffle(x: Array, downscale_factor: Array) -> Array:
    batch, channels, height, width = x.shape
    factor = int(downscale_factor)
    blocks = _reshaped(x, [batch, channels, height // factor, factor, width // factor, factor])
    return blocks.transpose(0, 1, 3, 5, 2, 4).reshape(batch, -1, height // factor, width // factor)


@op
def space_to_batch(x: Array, block_shape: Array, paddings: Array) -> Array:
    padded = np.pad(x, [(0, 0), (0, 0), *paddings.tolist()])
    batch, channels, height, width = padded.shape
    rows, columns = integers(block_shape)
    blocks = _reshaped(padded, [batch, channels, height // rows, rows, width // columns, columns])
    return blocks.transpose(3, 5, 0, 1, 2, 4).reshape(-1, channels, height // rows, width // columns)


@op
def batch_to_space(x: Array, block_shape: Array, crops: Array) -> Array:
    _, channels, height, width = x.shape
    rows, columns = integers(block_shape)
    blocks = _reshaped(x, [rows, columns, -1, channels, height, width])
    whole = blocks.transpose(2, 3, 4, 0, 5, 1).reshape(-1, channels, height * rows, width * columns)
    return crop(whole, crops[0], crops[1])


@op
def crop(x: Array, crop_height: Array, crop_width: Array) -> Array:
    top, bottom = integers(crop_height)
    left, right = integers(crop_width)
    height, width = x.shape[-2:]
    if min(top, bottom, left, right) < 0 or top + bottom > height or left + right > width:
        raise NotCovered("a crop out of range")
    return x[..., top : height - bottom, left : width - right]
