"""Inputs that may take a model down another path than its example does. They go well beyond the example's range."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import torch

from fuzz.diagnose.model.input_kinds import Input, Kind
from fuzz.diagnose.model.other_inputs import drawn, other_mask, relabelled
from fuzz.diagnose.model.recorded import Example

#: Says what was done to an input, and has the result.
Change = tuple[str, torch.Tensor]

_THRESHOLDS = 6  # how many of the numbers in the model's code are aimed at
_DRAWS = 8
_ALL_POSITIONS = 16  # in an input with no more elements than this, each gets a turn at being the largest
_SCALES = (2, 8, 16, 32, 256, 4096, 1e6, 1e9, 1e12)


def probes(inputs: Sequence[Input], indices: Collection[int], thresholds: Sequence[float]) -> Iterator[Example]:
    """Changes the inputs at these indices, one at a time and then together. The mildest changes come first."""
    examples = [described.example for described in inputs]
    changes = [_changes(inputs[index], index, thresholds[:_THRESHOLDS]) for index in sorted(indices)]
    for turn in itertools.zip_longest(*changes):
        made = {index: change for index, change in zip(sorted(indices), turn, strict=True) if change}
        for group in [*([index] for index in made), *([list(made)] if len(made) > 1 else [])]:
            tensors = list(examples)
            for index in group:
                tensors[index] = inputs[index].holding(made[index][1])
            names = ("the input" if len(inputs) == 1 else f"input {index}" for index in group)
            parts = (f"{name} {made[index][0]}" for name, index in zip(names, group, strict=True))
            yield Example(tensors, f"with {' and '.join(parts)}")


def _changes(described: Input, seed: int, thresholds: Sequence[float]) -> Iterator[Change]:
    values, random = described.example.detach(), torch.Generator().manual_seed(seed)
    if described.kind == Kind.NUMBERS:
        yield from _of_numbers(values, thresholds, random)
    elif described.kind == Kind.SORTED:
        yield from _scaled(values, _SCALES)
    elif described.kind == Kind.INTEGERS:
        yield from _of_integers(values, thresholds, random)
    elif described.kind == Kind.MASK:
        yield from _of_a_mask(described, random)


def _of_numbers(values: torch.Tensor, thresholds: Sequence[float], random: torch.Generator) -> Iterator[Change]:
    size = values.abs().max().item() or 1
    yield "reversed", _reversed(values)
    yield "negated", -values
    yield from _scaled(values, [4])
    yield "drawn anew", drawn(values, random)
    for shift in (size, -size):
        yield f"plus {shift:.3g}", values + shift
    yield "made positive", values.abs()
    yield "made negative", -values.abs()
    yield from _scaled(values, _SCALES[:3])
    for position in _positions(values, random):
        for peak in (2 * size, -2 * size):
            yield _with_element(values, position, peak)
    for number in range(_DRAWS):
        yield "drawn from a normal distribution", torch.randn(values.shape, generator=random) * size * 2 ** (number - 3)
    yield from _scaled(values, _SCALES[3:])
    for threshold in thresholds:
        for factor in (1.1 * threshold / size, 0.9 * threshold / size) if threshold else ():
            yield f"times {factor:.3g}", values * factor
        yield _with_element(values, 0, threshold)
        yield _filled(values, threshold)
    for shift in (16 * size, -16 * size, 2**12 * size, -(2**12) * size):
        yield f"plus {shift:.3g}", values + shift
    yield _filled(values, 0)
    yield _filled(values, 1)
    for special in (math.nan, math.inf, -math.inf):  # these count only if the model still gives finite results
        yield _with_element(values, 0, special)


def _of_integers(values: torch.Tensor, thresholds: Sequence[float], random: torch.Generator) -> Iterator[Change]:
    """An integer is negative only if the example has such, or the model compares it with a negative number or 0."""
    wide = values.long()
    limits = torch.iinfo(torch.int32 if values.is_floating_point() or values.dtype == torch.int64 else values.dtype)
    near = [int(threshold) + step for step in (0, 1, -1) for threshold in thresholds if abs(threshold) < limits.max]
    changes = [("drawn anew", relabelled(values, random)), ("reversed", _reversed(wide)), ("plus 1", wide + 1)]
    changes += [("minus 1", wide - 1)] if wide.min() != 0 else []
    changes += [_with_element(wide, wide.numel() - 1, number) for number in near]
    changes += [_filled(wide, number) for number in dict.fromkeys([0, 1, int(wide.max()), *near])]
    changes += [(f"times {factor}", wide * factor) for factor in (2, 4, 16, 256)]
    changes += [_with_element(wide, 0, number) for number in near]
    changes += [("drawn anew", relabelled(values, random)) for _ in range(_DRAWS)]
    yield from (
        change for change in changes if limits.min <= int(change[1].min()) <= int(change[1].max()) <= limits.max
    )


def _of_a_mask(described: Input, random: torch.Generator) -> Iterator[Change]:
    values, (off, on) = described.example.detach(), described.mask_values
    yield "masked elsewhere", other_mask(described, random)
    yield _filled(values, on)
    yield "reversed", _reversed(values)
    yield "inverted", torch.full_like(values, on).masked_fill(values == on, off)
    yield _filled(values, off)
    for share in (0.5, 0.9, 0.1):
        is_off = torch.rand(values.shape, generator=random) < share
        yield "masked at random", torch.full_like(values, on).masked_fill(is_off, off)


def _scaled(values: torch.Tensor, factors: Sequence[float]) -> Iterator[Change]:
    for factor in factors:
        yield f"times {factor:g}", values * factor
        yield f"divided by {factor:g}", values / factor


def _reversed(values: torch.Tensor) -> torch.Tensor:
    return values.flatten().flip(0).reshape(values.shape)


def _filled(values: torch.Tensor, number: float) -> Change:
    return f"all {number:g}", torch.tensor(number, dtype=torch.float64).to(values.dtype).expand(values.shape)


def _with_element(values: torch.Tensor, position: int, number: float) -> Change:
    flat = values.flatten().clone()
    flat[position] = torch.tensor(number, dtype=torch.float64).to(values.dtype)
    index = [int(axis) for axis in np.unravel_index(position, tuple(values.shape))] if values.dim() else []
    return f"holding {number:g}{f' at {index}' if index else ''}", flat.reshape(values.shape)


def _positions(values: torch.Tensor, random: torch.Generator) -> list[int]:
    count = values.numel()
    if count <= _ALL_POSITIONS:
        return list(range(count))
    return [0, count - 1, *torch.randint(count, (4,), generator=random).tolist()]
