"""Measures the difference between two tensors. Nothing here is a bound: no measure lets a wrong element pass."""

import torch

from fuzz.case.model import Array
from fuzz.eager.arrays import to_torch
from fuzz.oracle.pairs import as_pairs

_LARGE = 2**20  # elements
#: Where the noise is some share of the signal, a quarter of normally distributed elements lose 2.5 times that share.
_MANY, _LOSS_OF_MANY = 0.25, 2.5
_NOISE_AT_ZERO = 1e-5  # an element that should be about zero has lost nothing by an error this small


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


def is_noticeable(expected: torch.Tensor, error: torch.Tensor, share: float) -> bool:
    """Chooses `precision` rather than `agree`, for differences that are already known to be within their bounds.

    The noise may be this share of the signal. Since a mask inflates the signal, elements are also counted one by one.
    """
    signal, noise = signal_and_noise(expected, error)
    lost = error > size_of(expected) * (share * _LOSS_OF_MANY) + _NOISE_AT_ZERO
    return noise > share * signal or bool(lost.count_nonzero() > _MANY * error.count_nonzero())
