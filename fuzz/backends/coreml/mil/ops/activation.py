"""Activations."""

import math

import numpy as np
import torch

from ..errors import NotCovered
from ..registry import Array, op
from .common import axis_of, per_channel, to_torch


@op
def relu(x: Array) -> Array:
    return np.maximum(x, 0)


@op
def relu6(x: Array) -> Array:
    return np.clip(x, 0, 6)


@op
def leaky_relu(x: Array, alpha: Array) -> Array:
    return np.where(x >= 0, x, alpha * x)


@op
def clamped_relu(x: Array, alpha: Array, beta: Array) -> Array:
    return np.minimum(leaky_relu(x, alpha), beta)


@op
def prelu(x: Array, alpha: Array) -> Array:
    return leaky_relu(x, per_channel("alpha", alpha, x))


@op
def thresholded_relu(x: Array, alpha: Array) -> Array:
    return np.where(x >= alpha, x, np.zeros_like(x))


@op
def elu(x: Array, alpha: Array) -> Array:
    return np.where(x > 0, x, alpha * np.expm1(x))


@op
def gelu(x: Array, mode: str = "EXACT") -> Array:
    if mode == "EXACT":
        return (0.5 * to_torch(x) * torch.erfc(to_torch(x) / -math.sqrt(2))).numpy()
    if mode == "TANH_APPROXIMATION":
        return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
    if mode == "SIGMOID_APPROXIMATION":
        return x * sigmoid(1.702 * x)
    raise NotCovered(f"mode {mode}")


@op
def linear_activation(x: Array, alpha: Array, beta: Array) -> Array:
    return x * alpha + beta


@op
def scaled_tanh(x: Array, alpha: Array, beta: Array) -> Array:
    return alpha * np.tanh(beta * x)


@op
def sigmoid(x: Array) -> Array:
    return torch.sigmoid(to_torch(x)).numpy()


@op
def sigmoid_hard(x: Array, alpha: Array, beta: Array) -> Array:
    return np.clip(alpha * x + beta, 0, 1)


@op
def silu(x: Array) -> Array:
    return x * sigmoid(x)


@op
def softplus(x: Array) -> Array:
    return np.logaddexp(x, np.zeros_like(x))


@op
def softplus_parametric(x: Array, alpha: Array, beta: Array) -> Array:
    return per_channel("alpha", alpha, x) * softplus(per_channel("beta", beta, x) * x)


@op
def softsign(x: Array) -> Array:
    return x / (1 + np.abs(x))


@op
def softmax(x: Array, axis: Array | int = -1) -> Array:
    return torch.softmax(to_torch(x), axis_of(axis, x.ndim)).numpy()
