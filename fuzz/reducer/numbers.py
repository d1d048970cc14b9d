"""Makes values easy to read."""

import itertools
from collections.abc import Iterator

import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Tensor
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import Run
from fuzz.reducer.edits import with_tensors, with_values

PLAIN = (2.0, 3.0, 0.5, -1.5, 4.0, -2.0, 1.5)  # not 0 or 1, which optimisers treat specially


def plain_values(case: Case, eager: Run) -> Iterator[Case]:
    """Candidates with simple values, best first. Offer each once, and stop at the first that is accepted."""
    floats = {name: tensor for name, tensor in case.tensors.items() if kind(tensor.dtype) == "float" and tensor.size}
    stream = itertools.cycle(PLAIN)
    plain = {
        name: torch.tensor([next(stream) for _ in range(tensor.size)]).reshape(tensor.shape)
        for name, tensor in floats.items()
    }
    yield with_tensors(case, {name: _with_values(tensor, plain[name]) for name, tensor in floats.items()})
    yield with_tensors(case, {name: _with_values(tensor, plain[name].abs() / 8) for name, tensor in floats.items()})
    yield with_tensors(case, {name: _with_values(tensor, _coarse(to_torch(tensor))) for name, tensor in floats.items()})


def _coarse(values: torch.Tensor) -> torch.Tensor:
    """Rounds to two significant bits, which keeps the sign, the magnitude and small whole numbers."""
    mantissa, exponent = torch.frexp(values.double())
    return torch.ldexp((mantissa * 4).round() / 4, exponent.double())


def _with_values(tensor: Tensor, values: torch.Tensor) -> Tensor:
    return with_values(tensor, values.to(getattr(torch, tensor.dtype)))
