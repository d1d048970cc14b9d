"""Ops that make a tensor from a shape or a few scalars.

Random ops draw from their distribution, but not the numbers that Core ML would: only shape and dtype can be compared.
"""

import math

import numpy as np

from ..errors import InvalidProgram, NotCovered
from ..registry import Array, op
from .common import axis_of, integers, is_integer


def _sizes(shape: Array) -> list[int]:
    sizes = integers(shape)
    if any(size < 0 for size in sizes):
        raise InvalidProgram(f"a tensor of shape {sizes}")
    return sizes


@op
def shape(x: Array) -> Array:
    return np.array(x.shape, np.int32)


@op
def fill(shape: Array, value: Array) -> Array:
    return np.full(_sizes(shape), value)


@op
def fill_like(ref_tensor: Array, value: Array) -> Array:
    return np.full(ref_tensor.shape, value)


@op
def range_1d(start: Array, end: Array, step: Array) -> Array:
    if step == 0:
        raise NotCovered("a step of zero")
    length = math.ceil((end.item() - start.item()) / step.item())
    if not is_integer(step) and length != math.ceil(((end - start) / step).item()):
        raise NotCovered("a length that depends on the precision of its division")
    return start.item() + step.item() * np.arange(length)


@op
def one_hot(indices: Array, one_hot_vector_size: Array, axis: Array, on_value: Array, off_value: Array) -> Array:
    size = one_hot_vector_size.item()
    if np.any((indices < 0) | (indices >= size)):
        raise NotCovered("an index out of range")
    vectors = np.where(indices[..., None] == np.arange(size), on_value, off_value)
    return np.moveaxis(vectors, -1, axis_of(axis, vectors.ndim))


def _generator(seed: Array) -> np.random.Generator:
    """Seeded even where the op is not (-1), so that evaluating a program twice gives one result."""
    return np.random.default_rng(abs(seed.item()))


@op
def random_uniform(shape: Array, low: Array, high: Array, seed: Array) -> Array:
    if high < low:
        raise NotCovered("the lower bound is above the upper bound")
    return _generator(seed).uniform(low, high, _sizes(shape))


@op
def random_normal(shape: Array, mean: Array, stddev: Array, seed: Array) -> Array:
    return _generator(seed).normal(mean, stddev, _sizes(shape))


@op
def random_bernoulli(shape: Array, prob: Array, seed: Array) -> Array:
    return _generator(seed).random(_sizes(shape)) < prob


@op
def random_categorical(x: Array, mode: str, size: Array, seed: Array) -> Array:
    """The largest logit after adding Gumbel noise is a draw from the softmax."""
    logits = np.log(x) if mode == "probs" else x
    noise = _generator(seed).gumbel(size=(*x.shape[:-1], size.item(), x.shape[-1]))
    return np.argmax(logits[..., None, :] + noise, axis=-1)
