"""The tolerance with which a printed test compares values."""

import torch

from fuzz.backends.protocol import Fault
from fuzz.backends.seen import Seen
from fuzz.eager.arrays import to_torch

#: Relative and absolute, the loosest first: a test should outlast a fix that rounds in another order.
_LADDER = ((5e-2, 5e-2), (5e-2, 1e-3), (1e-2, 1e-4), (1e-3, 1e-6), (1e-5, 0), (0, 0))


def tolerance_for(fault: Fault) -> str:
    """The arguments of `assert_close`: the loosest that the values which were seen do not meet."""
    actual, expected = fault.actual if isinstance(fault, Seen) else None, fault.expected
    rtol, atol = _LADDER[0]
    if actual and expected and actual.has_values and expected.has_values and actual.size == expected.size:
        found, wanted = (to_torch(each).double().flatten() for each in (actual, expected))
        unmet = (it for it in _LADDER if not torch.allclose(found, wanted, it[0], it[1], equal_nan=True))
        rtol, atol = next(unmet, _LADDER[0])
    return f"rtol={rtol}, atol={atol}, equal_nan=True"
