"""Matrix products and attention."""

import math

import numpy as np
import torch

from ..errors import InvalidProgram, NotCovered
from ..registry import Array, op
from .activation import softmax
from .common import LARGE, broadcast_shape, broadcasts_to, require_shape, to_torch


@op
def matmul(x: Array, y: Array, transpose_x: Array | bool = False, transpose_y: Array | bool = False) -> Array:
    if x.ndim == 0 or y.ndim == 0:
        raise NotCovered("a scalar operand")
    left = x.swapaxes(-1, -2) if transpose_x and x.ndim > 1 else x
    right = y.swapaxes(-1, -2) if transpose_y and y.ndim > 1 else y
    if left.shape[-1] != right.shape[-min(right.ndim, 2)]:
        raise InvalidProgram(f"shapes {left.shape} and {right.shape} do not multiply")
    broadcast_shape(left.shape[:-2], right.shape[:-2])
    if max(x.size, y.size) >= LARGE and x.dtype == y.dtype == np.float32:
        return torch.matmul(to_torch(left), to_torch(right)).numpy()
    return np.matmul(left, right)


@op
def linear(x: Array, weight: Array, bias: Array | None = None) -> Array:
    if weight.ndim != 2:
        raise InvalidProgram(f"a weight of shape {weight.shape}")
    product = matmul(x, weight, transpose_y=True)
    if bias is None:
        return product
    require_shape("bias", bias, weight.shape[:1])
    return product + bias


@op
def einsum(values: tuple[Array, ...], equation: str) -> Array:
    """The one documented form, `nchw,nwhu->nchu` with or without `n`, under any letters."""
    letters = [symbol for symbol in dict.fromkeys(equation) if symbol.isalpha()]
    renamed = equation.replace(" ", "").translate(dict(zip(map(ord, letters), "abcde", strict=False)))
    if renamed not in ("abcd,adce->abce", "abc,cbd->abd"):
        raise NotCovered(f"the equation {equation}")
    left, right = values
    return matmul(left.swapaxes(-3, -2), right.swapaxes(-3, -2)).swapaxes(-3, -2)


@op
def scaled_dot_product_attention(query: Array, key: Array, value: Array, attn_mask: Array | None = None) -> Array:
    scores = matmul(query, key, transpose_y=True) / math.sqrt(query.shape[-1])
    if attn_mask is not None:
        broadcast_shape(attn_mask.shape, scores.shape)
        if not broadcasts_to(attn_mask.shape, scores.shape):
            raise NotCovered("a mask larger than the scores")
        scores = np.where(attn_mask, scores, -np.inf) if attn_mask.dtype == bool else scores + attn_mask
        if np.any(np.all(scores == -np.inf, axis=-1)):
            # The docs' formula gives NaN, and torch, which they name as the source, gives zeros.
            raise NotCovered("a query that may attend to nothing")
    return matmul(softmax(scores), value)
