"""Measures and describes the difference between two tensors. Nothing here is a bound that lets an element pass."""

import math

import numpy as np
import torch

from fuzz.case.model import Array
from fuzz.eager.arrays import to_torch
from fuzz.oracle.masks import masked_elements
from fuzz.oracle.pairs import as_pairs
from fuzz.oracle.verdict import Accuracy

_LARGE = 2**20  # elements
#: Where the noise is some share of the signal, a quarter of normally distributed elements lose 2.5 times that share.
_MANY, _LOSS_OF_MANY = 0.25, 2.5
_NOISE_AT_ZERO = 1e-5  # an element that should be about zero has lost nothing by an error this small
_SMALL = 0.01  # `distance` takes smaller values as this large, unless all are smaller


def same(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return (left == right) | (left.isnan() & right.isnan())


def size_of(tensor: torch.Tensor) -> torch.Tensor:
    """The absolute value of each element, or zero where it is not finite."""
    return tensor.abs().nan_to_num_(0, 0, 0)


def widened(tensor: torch.Tensor) -> torch.Tensor:
    """As float64. A large float32 result stays as it is, since fresh memory then costs more than the arithmetic."""
    tensor = as_pairs(tensor.detach())
    return tensor if tensor.dtype == torch.float32 and tensor.numel() > _LARGE else tensor.double()


def comparable(expected: torch.Tensor, actual: Array | torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Both as floats of one dtype and shape."""
    wanted, given = widened(expected), to_torch(actual) if isinstance(actual, Array) else actual
    return wanted, as_pairs(given.detach()).to(wanted.dtype).reshape(wanted.shape)


def errors(expected: torch.Tensor, actual: torch.Tensor) -> torch.Tensor:
    """Infinite where only one is finite. An infinity may have become the largest finite number."""
    error = (actual - expected).abs_()
    if error.sum().isfinite():
        return error
    saturated = expected.isinf() & (actual * expected.sign() >= torch.finfo(torch.float16).max)
    return error.nan_to_num_(torch.inf, torch.inf).masked_fill_(same(expected, actual) | saturated, 0)


def signal_and_noise(expected: torch.Tensor, error: torch.Tensor) -> tuple[float, float]:
    """The norms of the values and of their errors, over the elements that are finite on eager."""
    noise = error.masked_fill(~expected.isfinite(), 0)
    return size_of(expected).norm(dtype=torch.float64).item(), noise.norm(dtype=torch.float64).item()


def signal_to_noise(expected: torch.Tensor, error: torch.Tensor, left_out: torch.Tensor | None = None) -> float:
    """In decibels. Elements that a mask has set are no signal, and would hide any noise beside them."""
    masked = masked_elements(expected)
    left_out = masked if left_out is None else masked | left_out
    if left_out.any():
        expected, error = expected.masked_fill(left_out, 0), error.masked_fill(left_out, 0)
    signal, noise = signal_and_noise(expected, error)
    if not noise:
        return math.inf
    return 20 * math.log10(signal / noise) if signal and noise < math.inf else -math.inf


def is_noticeable(expected: torch.Tensor, error: torch.Tensor, share: float) -> bool:
    """Chooses `precision` rather than `agree`, for differences that are already known to be within their bounds.

    The noise may be this share of the signal. Since a mask inflates the signal, elements are also counted one by one.
    """
    signal, noise = signal_and_noise(expected, error)
    lost = error > size_of(expected) * (share * _LOSS_OF_MANY) + _NOISE_AT_ZERO
    return noise > share * signal or bool(lost.count_nonzero() > _MANY * error.count_nonzero())


def magnitude(tensor: torch.Tensor) -> float:
    """The largest finite absolute value, or 0."""
    return as_pairs(tensor).double().abs().nan_to_num(0, 0, 0).max().item() if tensor.numel() else 0.0


def accuracy_of(name: str, expected: torch.Tensor, array: Array, judged: float) -> Accuracy:
    wanted, actual = comparable(expected, array)
    error = errors(wanted, actual).masked_fill_(~wanted.isfinite(), 0)
    return Accuracy(name, error.max().item() if error.numel() else 0, signal_to_noise(wanted, error), judged)


def distance(expected: torch.Tensor, actual: Array | torch.Tensor) -> float:
    """The largest relative error, for a diagnosis that compares two eager runs. No verdict on a backend uses it.

    An element near zero is measured against the median size of those that differ, which leaves out a mask.
    """
    wanted, given = comparable(expected, actual)
    error, size = errors(wanted, given).masked_fill_(wanted.isnan(), 0), size_of(wanted)
    differs = error > 0
    if not differs.any():
        return 0
    floor = max(size[differs].median().item(), min(size.max().item(), _SMALL))
    return (error[differs] / (size[differs] + floor)).max().item()


def worst_element(expected: torch.Tensor, array: Array) -> str:
    """In words, such as `[0, 1] is inf, not 245`."""
    expected = as_pairs(expected)
    actual = as_pairs(to_torch(array)).double().reshape(expected.shape)
    return describe(expected, actual, worst_first(expected, actual, ~same(expected.double(), actual))[:1])


def worst_among(error: torch.Tensor, among: torch.Tensor) -> list[int]:
    """The flat index of the largest error among these elements, if there are any."""
    return [int(error.masked_fill(~among, -1).argmax())] if among.any() else []


def worst_first(expected: torch.Tensor, actual: torch.Tensor, wrong: torch.Tensor) -> list[int]:
    indices = wrong.reshape(-1).nonzero().reshape(-1)
    distances = (actual - expected.double()).abs().reshape(-1)[indices].nan_to_num(torch.inf)
    return indices[distances.argsort(descending=True, stable=True)].tolist()


def describe(expected: torch.Tensor, actual: torch.Tensor, suspects: list[int]) -> str:
    if not suspects:
        return ""
    position = [int(index) for index in np.unravel_index(suspects[0], expected.shape)]  # torch's imports SymPy
    got, wanted = actual.reshape(-1)[suspects[0]].item(), expected.reshape(-1)[suspects[0]].item()
    digits = ".7g" if expected.is_floating_point() else ".12g"
    return f"{position if position else ''} is {got:{digits}}, not {wanted:{digits}}"
