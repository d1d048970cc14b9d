"""Normalisations."""

import numpy as np

from ..errors import NotCovered
from ..registry import Array, op
from .common import axes_of, per_channel, require_shape


def _standardised(x: Array, axes: tuple[int, ...], epsilon: Array) -> Array:
    """In float64, so that the cancellation in `x - mean` adds no error of our own."""
    if x.size == 0:
        return x
    centred = x.astype(np.float64) - x.mean(axes, dtype=np.float64, keepdims=True)
    return centred / np.sqrt(np.square(centred).mean(axes, keepdims=True) + epsilon)


def _scaled_by_channel(x: Array, gamma: Array | None, beta: Array | None) -> Array:
    if gamma is not None:
        x = x * per_channel("gamma", gamma, x)
    return x if beta is None else x + per_channel("beta", beta, x)


@op
def batch_norm(
    x: Array, mean: Array, variance: Array, epsilon: Array, gamma: Array | None = None, beta: Array | None = None
) -> Array:
    normalised = (x - per_channel("mean", mean, x)) / np.sqrt(per_channel("variance", variance, x) + epsilon)
    return _scaled_by_channel(normalised, gamma, beta)


@op
def instance_norm(x: Array, epsilon: Array, gamma: Array | None = None, beta: Array | None = None) -> Array:
    if x.ndim < 3:
        raise NotCovered("no spatial axis")
    return _scaled_by_channel(_standardised(x, tuple(range(2, x.ndim)), epsilon), gamma, beta)


@op
def layer_norm(
    x: Array, epsilon: Array, axes: Array | None = None, gamma: Array | None = None, beta: Array | None = None
) -> Array:
    normalised = axes_of(axes, x.ndim)

    def aligned(name: str, value: Array) -> Array:
        if list(normalised) != sorted(normalised):
            raise NotCovered(f"the layout of {name} when the axes are not in order")
        require_shape(name, value, [x.shape[axis] for axis in normalised])
        return value.reshape([size if axis in normalised else 1 for axis, size in enumerate(x.shape)])

    result = _standardised(x, normalised, epsilon)
    if gamma is not None:
        result = result * aligned("gamma", gamma)
    return result if beta is None else result + aligned("beta", beta)


@op
def l2_norm(x: Array, epsilon: Array) -> Array:
    return x / np.sqrt(np.square(x).sum((-3, -2, -1), keepdims=True) + epsilon)


@op
def local_response_norm(x: Array, size: Array, alpha: Array, beta: Array, k: Array) -> Array:
    """An even window has its extra channel in front, as in torch, which Apple's tests compare with."""
    window = int(size)
    widths = [(0, 0), (window // 2, (window - 1) // 2)] + [(0, 0)] * (x.ndim - 2)
    squares = np.lib.stride_tricks.sliding_window_view(np.pad(np.square(x), widths), window, axis=1)
    return x / (k + alpha * squares.mean(axis=-1)) ** beta
