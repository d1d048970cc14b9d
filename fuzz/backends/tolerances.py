"""The tolerance with which a printed test compares values."""

from typing import NamedTuple

import torch

from fuzz.backends.observed_fault import ObservedFault
from fuzz.backends.protocol import Fault
from fuzz.eager.arrays import to_torch


class Tolerance(NamedTuple):
    rtol: float
    atol: float

    def __str__(self) -> str:
        """As keyword arguments for torch's `assert_close` or NumPy's `assert_allclose`."""
        bounds = f"rtol={self.rtol:.0e}, atol={self.atol:.0e}".replace("0e+00", "0").replace("e-0", "e-")
        return f"{bounds}, equal_nan=True"


#: The loosest comes first, so that a test still passes after a fix that rounds in another order.
_LADDER = tuple(
    Tolerance(rtol, atol)
    for rtol, atol in [
        (5e-2, 5e-2),
        (1e-2, 1e-2),
        (2e-3, 2e-3),
        (2e-3, 0),  # a few roundings of fp16
        (1e-4, 1e-4),
        (1e-5, 1e-5),
        (1e-6, 1e-6),
        (1e-6, 0),  # a few roundings of fp32
        (0, 0),
    ]
)
_LOOSEST_FOR_FP32 = 1e-4
_MARGIN = 2  # the wrong values must miss the tolerance by this factor


def tolerance_for(fault: Fault, full_precision: bool = False) -> Tolerance:
    """The loosest tolerance that the wrong values clearly fail, or the loosest of all if there are no such values.

    With `full_precision`, the backend computes in fp32 or better, and the steps for 16-bit floats are left out.
    """
    ladder = [step for step in _LADDER if not full_precision or step.rtol <= _LOOSEST_FOR_FP32]
    actual, expected = fault.actual if isinstance(fault, ObservedFault) else None, fault.expected
    if not (actual and expected and actual.has_values and expected.has_values and actual.size == expected.size > 0):
        return ladder[0]
    found, wanted = (_real_values(to_torch(array)) for array in (actual, expected))
    if found.shape != wanted.shape:  # only one of them is complex
        return ladder[0]
    largest = wanted.nan_to_num(0, 0, 0).abs().max()
    scale = 10 ** float(largest.log10().ceil()) if 0 < largest < 1 else 1.0  # atol shrinks if all results are small
    for rtol, atol in ladder:
        if not torch.allclose(found, wanted, _MARGIN * rtol, _MARGIN * atol * scale, equal_nan=True):
            return Tolerance(rtol, atol * scale)
    return ladder[0]


def _real_values(tensor: torch.Tensor) -> torch.Tensor:
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double().flatten()
