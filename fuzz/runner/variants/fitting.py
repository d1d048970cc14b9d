"""Gives leaves other shapes, and fits the later steps of a program to an edit of an earlier one."""

import math
import random
from collections.abc import Mapping
from dataclasses import replace

import torch

from fuzz.case.model import Array, Case, Tensor
from fuzz.diagnose.neighbours import is_pointwise
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import run_once
from fuzz.reducer.edits import with_tensors, with_values

_FACTORS = (0.25, 0.5, 0.75, 1.25, 1.5, 2.0, 2.5)


def refilled(tensor: Tensor, shape: list[int], rng: random.Random) -> Tensor:
    """The values repeat. A repeated float gets a positive factor, since equal values would hide a wrong order."""
    if shape == tensor.shape or tensor.varies():
        return tensor
    old, count = to_torch(tensor).reshape(-1), math.prod(shape)
    old = old if old.numel() else old.new_ones(1)
    values = old.repeat(math.ceil(count / old.numel()))[:count]
    if values.is_floating_point():
        values[old.numel() :] *= torch.tensor(rng.choices(_FACTORS, k=max(0, count - old.numel())))
    return with_values(tensor, values.reshape(shape))


def cast(tensor: Tensor, dtype: str) -> Tensor:
    return tensor if dtype == tensor.dtype else with_values(tensor, to_torch(tensor).real.to(getattr(torch, dtype)))


def refitted(case: Case, before: Mapping[str, Array], rng: random.Random) -> Case:
    """Each step's own leaves follow the result that it reads, as a norm's weights follow a convolution's channels.

    `before` has the types before the edit. This is a guess, which eager may reject.
    """
    for index, step in enumerate(case.steps):
        computed = next((name for name in step.operands if name not in case.tensors and name in before), None)
        if computed is None:
            continue
        earlier = case.steps[:index]
        old, new = before[computed], run_once(replace(case, steps=earlier, outputs=[computed])).types[computed]
        own = case.tensors.keys() & set(step.operands) - {name for other in earlier for name in other.operands}
        axis, leaves = rng.choice((1, 1, -1, 0)), {}
        for name in sorted(own) if (old.shape, old.dtype) != (new.shape, new.dtype) else ():
            leaf = case.tensors[name]
            if is_pointwise(step):
                shape = _broadcast_alike(leaf.shape, old.shape, new.shape, axis)
            else:
                shape = _following_axis(leaf.shape, old.shape, new.shape, axis)
            leaves[name] = cast(refilled(leaf, shape, rng), new.dtype if leaf.dtype == old.dtype else leaf.dtype)
        case = with_tensors(case, leaves)
    return case


def _broadcast_alike(shape: list[int], old: list[int], new: list[int], axis: int) -> list[int]:
    """Axes are matched from the first. Where both had the size 1, only `axis` follows."""
    lacking = len(old) - len(shape)
    if not shape or lacking < 0:
        return shape
    padded = [1] * lacking + shape
    fitted = [
        now if size == was and (size > 1 or place == axis % len(old)) else size
        for place, (size, was, now) in enumerate(zip(padded, old, new, strict=False))
    ]
    return (fitted + [1] * (len(new) - len(old)))[lacking:]


def _following_axis(shape: list[int], old: list[int], new: list[int], axis: int) -> list[int]:
    if not old or not new or axis >= min(len(old), len(new)):
        return shape
    return [new[axis] if size == old[axis] else size for size in shape]
