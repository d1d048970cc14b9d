"""Resizing and resampling of the last two axes. Sample positions are in pixels and in float64."""

import math

import numpy as np

from ..errors import InvalidProgram, NotCovered
from ..registry import Array, op
from .common import integers

Flag = Array | bool


def _scaled(size: int, factor: Array) -> int:
    result = math.floor(size * factor.item())
    if result != math.floor(np.float32(size) * np.float32(factor)):
        raise NotCovered("a size that depends on the precision of its product")
    return result


def _nearest(x: Array, height: int, width: int) -> Array:
    """Output pixel i is input pixel floor(i * size / target): Apple's tests show that the scale is recomputed."""
    for axis, target in ((-2, height), (-1, width)):
        size = x.shape[axis]
        sources = np.arange(target) * size // target
        in_float32 = np.arange(target, dtype=np.float32) * np.float32(size / target)
        if np.any(sources != np.floor(in_float32)):
            raise NotCovered("a pixel that depends on the precision of the scale")
        x = x.take(sources, axis)
    return x


def _grid(size: int, target: int, mode: str) -> Array:
    steps = np.arange(target, dtype=np.float64)
    if mode == "ALIGN_CORNERS" and target == 1:
        return np.array([(size - 1) / 2])
    if mode in ("ALIGN_CORNERS", "STRICT_ALIGN_CORNERS"):
        return steps * (size - 1) / max(target - 1, 1)
    if mode == "DEFAULT":
        return steps * size / target
    if mode == "OFFSET_CORNERS":
        return (steps + 0.5) * max(1, size - 1) / target
    if mode == "UNALIGN_CORNERS":
        return (steps + 0.5) * size / target - 0.5
    raise NotCovered(f"sampling_mode {mode}")


def _linear(x: Array, targets: list[int], mode: str) -> Array:
    """Interpolate the last axes, one after the other, to the target sizes."""
    for axis, target in enumerate(targets, start=-len(targets)):
        last = x.shape[axis] - 1
        points = np.clip(_grid(last + 1, target, mode), 0, last)
        below = points.astype(np.int64)
        weight = (points - below).reshape((-1,) + (1,) * (-1 - axis))
        x = x.take(below, axis) * (1 - weight) + x.take(np.minimum(below + 1, last), axis) * weight
    return _finite(x)


def _finite(x: Array) -> Array:
    if not np.all(np.isfinite(x)):
        raise NotCovered("interpolating infinities or NaN, where a neighbour of weight 0 may or may not count")
    return x


@op
def upsample_nearest_neighbor(x: Array, scale_factor_height: Array, scale_factor_width: Array) -> Array:
    return _nearest(x, _scaled(x.shape[-2], scale_factor_height), _scaled(x.shape[-1], scale_factor_width))


@op
def torch_upsample_nearest_neighbor(x: Array, output_height: Array, output_width: Array) -> Array:
    return _nearest(x, int(output_height.item()), int(output_width.item()))


@op
def resize_nearest_neighbor(x: Array, target_size_height: Array, target_size_width: Array) -> Array:
    if target_size_height % x.shape[-2] or target_size_width % x.shape[-1]:
        raise NotCovered("which pixel is nearest at a fractional scale")
    return _nearest(x, int(target_size_height), int(target_size_width))


@op
def upsample_bilinear(
    x: Array,
    scale_factor_height: Array,
    scale_factor_width: Array,
    align_corners: Flag,
    half_pixel_centers: Flag | None = None,
) -> Array:
    centred = not align_corners if half_pixel_centers is None else bool(half_pixel_centers)
    if align_corners and centred:
        raise NotCovered("align_corners together with half_pixel_centers")
    mode = "STRICT_ALIGN_CORNERS" if align_corners else "UNALIGN_CORNERS" if centred else "DEFAULT"
    return _linear(x, [_scaled(x.shape[-2], scale_factor_height), _scaled(x.shape[-1], scale_factor_width)], mode)


@op
def torch_upsample_bilinear(x: Array, output_height: Array, output_width: Array, align_corners: Flag) -> Array:
    mode = "STRICT_ALIGN_CORNERS" if align_corners else "UNALIGN_CORNERS"
    return _linear(x, integers(output_height) + integers(output_width), mode)


@op
def resize_bilinear(x: Array, target_size_height: Array, target_size_width: Array, sampling_mode: str) -> Array:
    return _linear(x, [int(target_size_height), int(target_size_width)], sampling_mode)


def _pixels(coordinates: Array, size: int, mode: str, align_corners: Flag) -> Array:
    if mode == "unnormalized":
        return coordinates
    unit = {"normalized_zero_to_one": coordinates, "normalized_minus_one_to_one": (coordinates + 1) / 2}[mode]
    return unit * (size - 1) if align_corners else unit * size - 0.5


def _source(positions: Array, size: int, padding_mode: str) -> Array:
    """For each position in the padded image, the pixel of the original that is found there."""
    if padding_mode in ("constant", "border"):
        return np.clip(positions, 0, size - 1).astype(np.int64)
    if padding_mode == "reflection":
        period = max(2 * size - 2, 1)
        return np.minimum(positions % period, period - positions % period).astype(np.int64)
    if padding_mode == "symmetric":
        period = 2 * size
        return np.minimum(positions % period, period - 1 - positions % period).astype(np.int64)
    raise NotCovered(f"padding_mode {padding_mode}")


@op
def resample(
    x: Array,
    coordinates: Array,
    sampling_mode: str,
    padding_mode: str,
    padding_value: Array,
    coordinates_mode: str,
    align_corners: Flag,
) -> Array:
    batch, _, height, width = x.shape
    if coordinates.ndim != 4 or coordinates.shape[0] != batch or coordinates.shape[-1] != 2:
        raise InvalidProgram(f"coordinates of shape {coordinates.shape} for shape {x.shape}")
    points = _finite(coordinates.astype(np.float64))
    columns = _pixels(points[..., 0], width, coordinates_mode, align_corners)
    rows = _pixels(points[..., 1], height, coordinates_mode, align_corners)

    def at(row: Array, column: Array) -> Array:
        images = np.arange(batch)[:, None, None]
        values = x[images, :, _source(row, height, padding_mode), _source(column, width, padding_mode)]
        if padding_mode == "constant":
            inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
            values = np.where(inside[..., None], values, padding_value)
        return np.moveaxis(values, -1, 1)

    if sampling_mode == "nearest":
        result = at(np.floor(rows + 0.5), np.floor(columns + 0.5))
        if not np.array_equal(result, at(np.ceil(rows - 0.5), np.ceil(columns - 0.5)), equal_nan=True):
            raise NotCovered("a point halfway between two pixels")
        return result
    if sampling_mode != "bilinear":
        raise NotCovered(f"sampling_mode {sampling_mode}")
    top, left = np.floor(rows), np.floor(columns)
    down, across = (rows - top)[:, None], (columns - left)[:, None]
    upper = at(top, left) * (1 - across) + at(top, left + 1) * across
    lower = at(top + 1, left) * (1 - across) + at(top + 1, left + 1) * across
    return _finite(upper * (1 - down) + lower * down)


@op
def affine(
    x: Array,
    transform_matrix: Array,
    output_height: Array,
    output_width: Array,
    sampling_mode: str,
    padding_mode: str,
    padding_value: Array,
    coordinates_mode: str,
    align_corners: Flag,
) -> Array:
    if not align_corners or coordinates_mode != "normalized_minus_one_to_one":
        raise NotCovered("a mode that the docs call unsupported")
    if output_height == 1 or output_width == 1:
        raise NotCovered("the coordinate of a single pixel, which is both corners")
    columns, rows = np.meshgrid(np.linspace(-1, 1, int(output_width)), np.linspace(-1, 1, int(output_height)))
    matrices = np.broadcast_to(transform_matrix, (x.shape[0], 6)).reshape(-1, 2, 3)
    coordinates = np.einsum("bij,jhw->bhwi", matrices, np.stack([columns, rows, np.ones_like(rows)]))
    return resample(x, coordinates, sampling_mode, padding_mode, padding_value, coordinates_mode, align_corners)
