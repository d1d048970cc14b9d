"""The same program on other numbers of the same kind, to tell a fault from a coincidence."""

import math
import random

import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Case
from fuzz.eager.arrays import to_torch
from fuzz.reducer.edits import with_tensors, with_values


def with_other_data(case: Case, seed: int) -> Case:
    """Equal numbers stay equal. Integer tensors stay, as they may be indices; so does a constant of one value."""
    source, replacements = random.Random(seed), dict[float, float]()

    def other(value: float) -> float:
        if abs(value) not in replacements:
            replacements[abs(value)] = _of_its_kind(abs(value), source)
        return math.copysign(replacements[abs(value)], value)

    changed = {}
    for name, tensor in case.tensors.items():
        values = to_torch(tensor)
        if kind(tensor.dtype) == "float" and (tensor.role == "input" or len(values.unique()) > 1):
            flat = [other(value) if math.isfinite(value) else value for value in values.reshape(-1).tolist()]
            changed[name] = with_values(tensor, torch.tensor(flat, dtype=values.dtype).reshape(values.shape))
    return with_tensors(case, changed)


def _of_its_kind(size: float, source: random.Random) -> float:
    """Zero and one are kept. An integer stays an integer, a half a half, and a number below one stays below one."""
    if size in (0, 1):
        return size
    if size % 0.5 == 0 and size > 1:
        return size + source.randint(0, 3)
    scaled = size * source.uniform(0.6, 1.4)
    return min(scaled, source.uniform(0.8, 0.95)) if size < 1 else max(scaled, source.uniform(1.05, 1.3))
