"""Convolutions and pools, over one to three spatial axes."""

import functools
import math
from collections.abc import Sequence

import numpy as np
import torch

from ..errors import InvalidProgram, NotCovered
from ..registry import Array, op
from .common import LARGE, integers, per_channel, to_torch

Flag = Array | bool
Padding = list[tuple[int, int]]

CONVOLUTIONS = {1: torch.conv1d, 2: torch.conv2d, 3: torch.conv3d}
TRANSPOSED_CONVOLUTIONS = {1: torch.conv_transpose1d, 2: torch.conv_transpose2d, 3: torch.conv_transpose3d}


def _per_axis(name: str, values: Array, x: Array) -> list[int]:
    if values.size != x.ndim - 2:
        raise NotCovered(f"{values.size} {name} for a tensor of rank {x.ndim}")
    return integers(values)


def _extents(weight: Array, dilations: Sequence[int]) -> list[int]:
    """How many input elements a dilated kernel spans on each axis."""
    return [(size - 1) * dilation + 1 for size, dilation in zip(weight.shape[2:], dilations, strict=True)]


def _halves(totals: Sequence[int], pad_type: str) -> Padding:
    """An odd amount leaves its extra element at the end for `same`, and at the start for `same_lower`."""
    halves = [(max(total, 0) // 2, (max(total, 0) + 1) // 2) for total in totals]
    return [(more, less) for less, more in halves] if pad_type == "same_lower" else halves


def _explicit_padding(x: Array, pad_type: str, pad: Array | None) -> Padding:
    if pad_type not in ("valid", "custom"):
        raise NotCovered(f"pad_type {pad_type}")
    if pad_type == "valid" or pad is None:
        return [(0, 0)] * (x.ndim - 2)
    if pad.size != 2 * (x.ndim - 2) or np.any(pad < 0):
        raise NotCovered(f"padding {integers(pad)} for a tensor of rank {x.ndim}")
    return list(zip(integers(pad[::2]), integers(pad[1::2]), strict=True))


def _padding(x: Array, extents: Sequence[int], strides: Sequence[int], pad_type: str, pad: Array | None) -> Padding:
    if pad_type not in ("same", "same_lower"):
        return _explicit_padding(x, pad_type, pad)
    axes = zip(x.shape[2:], extents, strides, strict=True)
    return _halves([(size - 1) // stride * stride + extent - size for size, extent, stride in axes], pad_type)


def _padded(x: Array, padding: Padding, value: float = 0.0) -> Array:
    return np.pad(x, [(0, 0), (0, 0), *padding], constant_values=value) if any(map(any, padding)) else x


def _biased(x: Array, bias: Array | None) -> Array:
    return x if bias is None else x + per_channel("bias", bias, x)


@op
def conv(
    x: Array,
    weight: Array,
    strides: Array,
    pad_type: str,
    dilations: Array,
    groups: Array,
    pad: Array | None = None,
    bias: Array | None = None,
) -> Array:
    if x.ndim != weight.ndim or x.shape[1] != weight.shape[1] * groups:
        raise InvalidProgram(f"a weight of shape {weight.shape} in {groups} groups for shape {x.shape}")
    steps, spacing = _per_axis("strides", strides, x), _per_axis("dilations", dilations, x)
    padded = _padded(x, _padding(x, _extents(weight, spacing), steps, pad_type, pad))
    convolve = CONVOLUTIONS[x.ndim - 2]
    result = convolve(to_torch(padded), to_torch(weight), stride=steps, dilation=spacing, groups=int(groups))
    return _biased(result.numpy(), bias)


@op
def conv_transpose(
    x: Array,
    weight: Array,
    strides: Array,
    pad_type: str,
    dilations: Array,
    groups: Array,
    pad: Array | None = None,
    bias: Array | None = None,
    output_shape: Array | None = None,
) -> Array:
    """The gradient of `conv`: padding is cut from the full result, and `output_shape` may extend it at the end."""
    if x.ndim != weight.ndim or x.shape[1] != weight.shape[0]:
        raise InvalidProgram(f"a weight of shape {weight.shape} for shape {x.shape}")
    steps, spacing = _per_axis("strides", strides, x), _per_axis("dilations", dilations, x)
    convolve = TRANSPOSED_CONVOLUTIONS[x.ndim - 2]
    full = convolve(to_torch(x), to_torch(weight), stride=steps, dilation=spacing, groups=int(groups)).numpy()
    lengths = np.array(full.shape[2:])
    if pad_type == "same":
        sizes = np.multiply(x.shape[2:], steps) if output_shape is None else output_shape[2:]
        padding = _halves(integers(lengths - sizes), pad_type)
    else:
        padding = _explicit_padding(x, pad_type, pad)
        natural = lengths - np.sum(padding, axis=1)
        sizes = natural if output_shape is None else output_shape[2:]
        if np.any((sizes < natural) | (sizes >= natural + steps) | (sizes <= 0)):
            raise NotCovered("an output shape that no convolution maps to the input's")
    extended = _padded(full, [(0, step) for step in steps])
    kept = [slice(before, before + size) for (before, _), size in zip(padding, integers(sizes), strict=True)]
    return _biased(extended[(..., *kept)], bias)


class _Windows:
    """The windows of a pool. In ceil mode the last may hang over the padding, and that part is padding too.

    So an average that counts padding divides by the whole kernel, where torch's leaves the overhang out. The outputs of
    Apple's runtime in apple/coremltools issue 2772 and pull request 2844 show it.
    """

    def __init__(
        self, x: Array, kernel_sizes: Array, strides: Array, pad_type: str, pad: Array | None, ceil_mode: Flag
    ) -> None:
        self.kernel = _per_axis("kernel sizes", kernel_sizes, x)
        self.strides = _per_axis("strides", strides, x)
        self.padding = _padding(x, self.kernel, self.strides, pad_type, pad)
        self.axes = tuple(range(-len(self.kernel), 0))
        self.counts = []
        self.overhang = []
        for size, kernel, stride, (before, after) in zip(
            x.shape[2:], self.kernel, self.strides, self.padding, strict=True
        ):
            slack = size + before + after - kernel
            count = (slack + (stride - 1 if ceil_mode else 0)) // stride + 1
            if ceil_mode and before + after > 0 and (count - 1) * stride >= size + before:
                count -= 1
            if count < 1:
                raise NotCovered("a window larger than the padded input")
            self.counts.append(count)
            self.overhang.append((0, max((count - 1) * stride - slack, 0)))
        self.ones = np.ones((1, 1, *x.shape[2:]), x.dtype)

    def over(self, x: Array, padding_value: float) -> Array:
        padded = _padded(_padded(x, self.padding, padding_value), self.overhang, padding_value)
        windows = np.lib.stride_tricks.sliding_window_view(padded, self.kernel, self.axes)  # type: ignore[call-overload]
        starts = [slice(0, count * stride, stride) for count, stride in zip(self.counts, self.strides, strict=True)]
        return windows[(slice(None), slice(None), *starts)]

    def reduce(self, combine: np.ufunc, x: Array, neutral: float) -> Array:
        """NumPy is slow over short axes, so many windows are combined a position at a time."""
        windows = self.over(x, neutral)
        if windows.size < LARGE * math.prod(self.kernel):
            return combine.reduce(windows, self.axes)
        return functools.reduce(combine, (windows[(..., *position)] for position in np.ndindex(*self.kernel)))

    def sizes(self, with_padding: bool) -> Array:
        """How many elements each window holds. A pool of none is undefined."""
        sizes = self.over(self.ones, float(with_padding)).sum(self.axes)
        if np.any(sizes == 0):
            raise NotCovered("a window that lies outside the input")
        return sizes


@op
def max_pool(
    x: Array, kernel_sizes: Array, strides: Array, pad_type: str, pad: Array | None = None, ceil_mode: Flag = False
) -> Array:
    windows = _Windows(x, kernel_sizes, strides, pad_type, pad, ceil_mode)
    windows.sizes(with_padding=False)
    return windows.reduce(np.maximum, x, -np.inf)


@op
def avg_pool(
    x: Array,
    kernel_sizes: Array,
    strides: Array,
    pad_type: str,
    pad: Array | None = None,
    ceil_mode: Flag = False,
    exclude_padding_from_average: Flag = False,
) -> Array:
    windows = _Windows(x, kernel_sizes, strides, pad_type, pad, ceil_mode)
    return windows.reduce(np.add, x, 0.0) / windows.sizes(with_padding=not exclude_padding_from_average)


@op
def l2_pool(
    x: Array, kernel_sizes: Array, strides: Array, pad_type: str, pad: Array | None = None, ceil_mode: Flag = False
) -> Array:
    windows = _Windows(x, kernel_sizes, strides, pad_type, pad, ceil_mode)
    return np.sqrt(windows.reduce(np.add, np.square(x), 0.0))
