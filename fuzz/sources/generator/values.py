"""Draws the values of tensors and of scalar arguments."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from fuzz.case.dtypes import kind
from fuzz.sources.generator.choices import Choices

_EXACT = np.array([0, 1, 2, -1, 0.5])  # values that graph passes and kernels treat specially
_FLOATS = (0.0, 1.0, 2.0, -1.0, 0.5, 0.5, 1.5, -0.5, 3.0, 0.1, -2.5, 0.25, 0.7)
_INTS = (0, 1, 1, 2, 2, -1, 3, -2, 5)
_POWERS = (
    -24,
    -17,
    -12,
    -9,
    -6,
    4,
    6,
    8,
    10,
    12,
)  # of two; they span a variance near its epsilon to an outlier's square
_SMALL_SCALARS = (1e-12, 1e-8, 1e-6, 1e-5, 1 / 255)
_ONES, _WHOLE_NUMBERS, _AS_DRAWN = range(3)  # how plain a tensor's values are, which only shrinking lowers
_SPECIAL = np.array([np.inf, -np.inf, -np.inf, np.nan])


@dataclass(frozen=True)
class Domain:
    """The input values for which an op is finite and defined."""

    low: float = -math.inf
    high: float = math.inf
    nonzero: bool = False

    @property
    def is_open(self) -> bool:
        """Whether values stay roughly inside the domain when they are scaled by any positive factor."""
        return self.high == math.inf and (self.low == -math.inf or 0 <= self.low < 1)

    def holds(self, tensor: torch.Tensor) -> bool:
        if self is ANY or not tensor.numel() or tensor.is_complex():
            return True
        low, high = (bound.item() for bound in tensor.detach().aminmax())
        return self.low <= low and high <= self.high and not (self.nonzero and not tensor.all())


ANY = Domain()
POSITIVE = Domain(low=0.05)
NOT_NEGATIVE = Domain(low=0)
NONZERO = Domain(nonzero=True)
UNIT = Domain(-0.95, 0.95)
SMALL = Domain(-6, 6)


def fill(choices: Choices, shape: list[int], dtype: str, domain: Domain, special: bool) -> np.ndarray:
    """Values for a tensor. Floats have few digits, so that a case is easy to read and most are exact in float16."""
    random, count = choices.random, math.prod(shape)
    style, detail = random.integers(20), choices.chooser.detail(_AS_DRAWN)
    if dtype == "bool":
        values = random.random(count) < (0.5 if style > 1 else style)
        return (values | (detail == _ONES or domain.nonzero or domain.low > 0)).reshape(shape)
    if kind(dtype) == "int":
        reach = 300 if style == 0 and dtype in ("int32", "int64") else 9
        low: float = math.ceil(max(domain.low, 0 if dtype == "uint8" else -reach))
        high: float = max(low, math.floor(min(domain.high, reach)))
        numbers = random.integers(int(low), int(high) + 1, count).astype(np.float64)
    else:
        reach = 1 if style < 2 else 12 if style == 2 else 3
        low, high = max(domain.low, -reach), min(domain.high, max(reach, domain.low + 2))
        numbers = random.uniform(low, high, count)
        numbers = numbers.round(2) if style == 3 else (numbers * 32).round() / 32
        if style >= 12:
            numbers = np.where(random.random(count) < 0.3, random.choice(_EXACT, count), numbers)
        numbers = numbers.clip(domain.low, domain.high) + 0.0
        if special:
            numbers = np.where(random.random(count) < 0.25, random.choice(_SPECIAL, count), numbers)
    if detail < _AS_DRAWN:
        plain = np.ones(count) if detail == _ONES else numbers.round()
        numbers = np.where(np.isfinite(plain), plain.clip(low, high) + 0.0, plain)
    if style == 4 and count:
        numbers[:] = numbers[0]
    if domain.nonzero:
        numbers[numbers == 0] = 1
    return numbers.reshape(shape)


def scaled(choices: Choices, numbers: np.ndarray, dtype: str) -> np.ndarray:
    """Scales all the values, or a few outliers, by a large or a tiny power of two."""
    power = choices.pick(_POWERS)
    factor = 2.0 ** (max(power, -9) if dtype == "float16" else power)  # float16 would lose the digits of smaller ones
    return numbers * (
        factor if choices.chance(0.8) else np.where(choices.random.random(numbers.shape) < 0.3, factor, 1)
    )


def mask_value(choices: Choices, dtype: str) -> float:
    """What models add to the scores that they want ignored."""
    return choices.pick([-1e4, torch.finfo(getattr(torch, dtype)).min, -65504.0, -1e4 if dtype == "float16" else -1e9])


def extreme_scalar(choices: Choices, dtype: str) -> float:
    return mask_value(choices, dtype) if choices.chance(0.3) else choices.pick([*_SMALL_SCALARS, 255.0, 1e4, 32768.0])


def scalar(choices: Choices, of_kind: str, domain: Domain = ANY) -> Any:
    """A scalar for an operand of this kind. A float operand may also get an int, as in `x * 2`."""
    if of_kind == "bool":
        return choices.flag() or domain.nonzero
    pool = _INTS if of_kind == "int" or choices.chance(0.35) else _FLOATS
    fitting = [value for value in pool if domain.low <= value <= domain.high and (value or not domain.nonzero)]
    return choices.pick(fitting or [domain.low])
