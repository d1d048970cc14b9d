"""Replaces every number that may come from a user's weights or inputs by a made-up one.

Only a summary of each tensor is read: the powers of two of its largest and smallest values, which signs and special
values occur, and how many distinct integers it has. No new element depends on the element that it replaces.
"""

import itertools
import math
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from fuzz.case.model import Array, Case, is_complex_scalar
from fuzz.eager.arrays import encode_number, from_torch, to_torch
from fuzz.eager.strides import laid_out
from fuzz.reducer.edits import with_values
from fuzz.reducer.numbers import PLAIN

_SMALL_PLAIN = tuple(abs(value) / 8 for value in PLAIN)
_LOW, _HIGH = (1.0, 1.25, 1.125), (1.875, 1.9375, 1.75)  # the two ends of the range between two powers of two
_TYPED_DIGITS = 6  # a scalar with more digits was computed, perhaps from `tensor.item()`
_FLOAT_LIMITS = frozenset(
    getattr(torch.finfo(dtype), limit)
    for dtype in (torch.float16, torch.bfloat16, torch.float32, torch.float64)
    for limit in ("max", "tiny", "eps")
)


@dataclass(frozen=True)
class _Recipe:
    factors: Sequence[float]  # the values themselves, or multiples of each of the `scales`
    scales: Sequence[str] = ()  # "largest", "smallest" or both
    negative_first: bool = False  # where a tensor has both signs
    both_signs: bool = True  # with one sign, sums grow as fast as they can
    specials: bool = False  # zeros, infinities and NaN, where the tensor has them
    shuffled: bool = False


#: The most readable first. Each costs one run of the backend, until one reproduces the failure.
_RECIPES = (
    _Recipe(PLAIN),
    _Recipe(_SMALL_PLAIN),
    _Recipe(_LOW, ["largest"]),
    _Recipe(_HIGH, ["largest"]),
    _Recipe(_HIGH, ["largest"], both_signs=False),
    _Recipe(_HIGH, ["largest"], negative_first=True, both_signs=False),
    _Recipe(_LOW, ["smallest"], both_signs=False),
    _Recipe(_LOW, ["smallest", "largest"], specials=True),
    *[_Recipe(_LOW + _HIGH, ["smallest", "largest"], specials=True, shuffled=True)] * 4,
)


def made_up_cases(case: Case) -> Iterator[Case]:
    """The same program on made-up data, in every call. Eager may reject some of these."""
    for seed, recipe in enumerate(_RECIPES):
        rng = random.Random(seed)
        starts = itertools.count(step=2)  # so that tensors differ, while their alternating signs stay in step
        tensors = {
            name: with_values(tensor, _values(tensor, recipe, rng, next(starts)))
            for name, tensor in case.tensors.items()
        }
        calls = [
            {
                name: _made_up_input(array, recipe, rng, next(starts)) if array.has_values else array
                for name, array in call.items()
            }
            for call in case.calls
        ]
        digit = 7 if recipe.factors == _HIGH else 3
        steps = [
            replace(
                step,
                args=_scalars(step.args, digit),
                kwargs={key: _scalars(value, digit) for key, value in step.kwargs.items()},
            )
            for step in case.steps
        ]
        yield replace(case, tensors=tensors, calls=calls, steps=steps)


def _made_up_input(array: Array, recipe: _Recipe, rng: random.Random, start: int) -> Array:
    return replace(from_torch(laid_out(_values(array, recipe, rng, start), array.strides)), strides=array.strides)


def _values(array: Array, recipe: _Recipe, rng: random.Random, start: int) -> torch.Tensor:
    original = to_torch(array)
    real = torch.view_as_real(original) if original.is_complex() else original
    if not real.numel() or (not recipe.scales and _is_plain(real)):
        return original
    pool = _floats(real.double(), recipe) if real.is_floating_point() else _integers(real.long(), recipe)
    if recipe.shuffled:
        rng.shuffle(pool)
    values = _repeated(pool, start, real)
    return torch.view_as_complex(values) if original.is_complex() else values


def _repeated(pool: Sequence[float], start: int, like: torch.Tensor) -> torch.Tensor:
    values = torch.tensor(pool, dtype=torch.float64 if like.is_floating_point() else torch.int64)
    return values[torch.arange(start, start + like.numel()) % len(pool)].reshape(like.shape).to(like.dtype)


def _is_plain(values: torch.Tensor) -> bool:
    """Whether these are already the reducer's own simple values, as they are for most failures."""
    return values.is_floating_point() and any(
        values.equal(_repeated(pool, start, values)) for pool in (PLAIN, _SMALL_PLAIN) for start in range(len(pool))
    )


def _floats(values: torch.Tensor, recipe: _Recipe) -> list[float]:
    if not recipe.scales:
        return list(recipe.factors)
    ordinary = values[values.isfinite() & (values != 0)]
    specials = [value for value in (-math.inf, math.inf, 0.0) if (values == value).any()]
    if values.isnan().any():
        specials.append(math.nan)
    if not ordinary.numel():
        return specials
    ends = {"largest": ordinary.abs().max().item(), "smallest": ordinary.abs().min().item()}
    factors = [1.0] if set(ends.values()) == {1.0} else recipe.factors  # graph passes treat a tensor of ones specially
    sizes = [factor * _power_of_two(ends[scale]) for factor in factors for scale in recipe.scales]
    signs = [sign for sign in ((-1, 1) if recipe.negative_first else (1, -1)) if (ordinary * sign > 0).any()]
    pool = [sign * size for size in sizes for sign in (signs if recipe.both_signs else signs[:1])]
    return specials + pool if recipe.specials else pool


def _integers(values: torch.Tensor, recipe: _Recipe) -> list[float]:
    """As many distinct integers of each sign as before, so that indices stay valid and do not begin to repeat."""
    distinct = values.unique().tolist()
    pool: list[float] = []
    for sign in (1, -1):
        sizes = [value * sign for value in distinct if value * sign > 0]
        power = 1 << (max(sizes, default=1).bit_length() - 1)
        if not recipe.scales:
            largest = len(sizes)
        else:
            largest = 2 * power - 1 if recipe.factors == _HIGH else max(power, len(sizes))
        pool += [sign * (largest - index) for index in range(len(sizes))]
    return [*pool, 0] if 0 in distinct else pool


def _scalars(argument: Any, digit: int) -> Any:
    """Keeps a scalar that a person typed. Replaces a computed one, keeping only its sign and its power of ten."""
    if isinstance(argument, list):
        return [_scalars(item, digit) for item in argument]
    if is_complex_scalar(argument):
        number = complex(argument)
        return encode_number(complex(_scalars(number.real, digit), _scalars(number.imag, digit)))
    if not isinstance(argument, float) or abs(argument) in _FLOAT_LIMITS:
        return argument
    if float(f"{argument:.{_TYPED_DIGITS}g}") == argument or not math.isfinite(argument):
        return argument
    return math.copysign(float(f"{digit}e{math.floor(math.log10(abs(argument)))}"), argument)


def _power_of_two(size: float) -> float:
    """The largest power of two that is not above `size`."""
    return math.ldexp(0.5, math.frexp(size)[1])
