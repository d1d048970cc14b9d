"""Tells the elements of an output that a mask has set, such as -1e4 in attention scores, from those with a signal."""

import itertools

import torch

_LEAST = 50  # the smallest mask in use is -100
_ALWAYS = 5000  # from here on a value that stands apart is a mask, whatever its sign
_APART = 4  # powers of two between a mask and the largest other element
_FAINT = 1e-3  # if the other elements are all smaller, they are the rounding of zeros, and the large ones the signal


def masked_elements(expected: torch.Tensor) -> torch.Tensor:
    """Large elements that stand far apart from all others, and are negative, equal or huge.

    A peak in a spectrum stands apart too, but it is the signal.
    """
    none = torch.tensor(False)
    size = expected.abs().nan_to_num_(0, 0, 0)
    if not size.numel() or size.max() < _LEAST:
        return none
    exponents = torch.frexp(size[size > _FAINT]).exponent
    lowest = int(exponents.min())
    present = (torch.bincount(exponents - lowest).nonzero().flatten() + lowest).tolist()
    for below, above in itertools.pairwise(present):
        if above - below < _APART or 2.0**above < _LEAST:
            continue
        large = size >= 2.0 ** (above - 1)
        values = expected[large]
        are_equal = values.numel() > 1 and values.min() == values.max()
        if values.abs().min() >= _ALWAYS or values.max() <= -_LEAST or are_equal:
            return large
    return none
