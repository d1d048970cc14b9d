"""Gives a window small sizes, without adding an axis of size 1 or making two different sizes equal.

New sizes are guessed from the products and sums among the old ones. Eager PyTorch checks each guess.
"""

import math
import random
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace

import msgspec
import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Case, CaseError
from fuzz.eager.run import run_once
from fuzz.sources.windows.cutting import Cut
from fuzz.sources.windows.sizes import resized, sizes_in
from fuzz.sources.windows.window import Window

MOST_ELEMENTS = 2048  # in one value
#: For each guess, the largest size that is left unchanged. Most kernels are at most 7 wide, and stay so if possible.
_KEPT = (7,) * 30 + (3,) * 60 + (2,) * 60
_LARGEST_INTEGER = 7

Shapes = Mapping[str, list[int]]
Relations = dict[int, list[tuple[bool, list[int]]]]  # for each size: (is a product and not a sum, its terms)


def shrunk(cut: Cut, rng: random.Random) -> Window | None:
    case = cut.window.case
    numbers = {size for shape in cut.shapes.values() for size in shape}.union(*map(sizes_in, case.steps))
    relations = _relations(case, cut.shapes)
    for number, kept in enumerate(_KEPT):
        sizes = _guess(sorted(numbers), relations, kept, rng, coincidence=number % 3 / 2)
        if sizes and all(
            math.prod(map(sizes.__getitem__, tensor.shape)) <= MOST_ELEMENTS for tensor in case.tensors.values()
        ):
            small = resized(case, sizes)
            if (shapes := _shapes(small, {})) and _is_alike(cut.shapes, shapes):
                return _with_small_integers(replace(cut.window, case=small))
    return None


def _relations(case: Case, shapes: Shapes) -> Relations:
    """The products and sums among sizes that a reshape, a concatenation or a split depends on."""
    found: Relations = defaultdict(list)
    for step in case.steps:
        operands, results = ([shapes[name] for name in names] for names in (step.operands, step.outs))
        if operands and math.prod(operands[0]) == math.prod(results[0]) and sorted(operands[0]) != sorted(results[0]):
            for one, many in _regrouped(operands[0], results[0]):
                if len(one) == 1 < len(many):
                    found[one[0]].append((True, many))
        for whole, parts in [(results[0], operands), *((first, results) for first in operands[:1])]:
            for axis, size in enumerate(whole):
                pieces = [part[axis] for part in parts if len(part) == len(whole)]
                if len(pieces) > 1 and sum(pieces) == size and all(pieces):
                    found[size].append((False, pieces))
    return found


def _regrouped(before: list[int], after: list[int]) -> Iterator[list[list[int]]]:
    """The runs of axes that hold the same elements in two shapes, the shorter run first."""
    left, right = ([size for size in shape if size > 1] for shape in (before, after))
    while left and right:
        one, two = [left.pop()], [right.pop()]
        while math.prod(one) != math.prod(two):
            if math.prod(one) < math.prod(two):
                one.append(left.pop())
            else:
                two.append(right.pop())
        yield sorted([one, two], key=len)


def _guess(
    numbers: list[int], relations: Relations, kept: int, rng: random.Random, coincidence: float
) -> dict[int, int]:
    """Maps old sizes to new, or is empty if two collide. `coincidence` is the chance to keep an accidental relation."""
    new: dict[int, int] = {}
    for size in numbers:
        if size <= kept:
            options = [size]
        elif size in relations:
            options = [(math.prod if times else sum)(new[part] for part in parts) for times, parts in relations[size]]
        else:
            options = sorted(_from_accidental_relations(size, new))[:4] if rng.random() < coincidence else []
            options = options or [option for option in range(2, len(new) + 6) if option not in new.values()][:3]
        if not (options := [option for option in options if option not in new.values()]):
            return {}
        new[size] = rng.choice(options)
    return new


def _from_accidental_relations(size: int, new: Mapping[int, int]) -> set[int]:
    multiples = {new[old] * new.get(size // old, min(size // old, 2)) for old in new if old > 1 and size % old == 0}
    sums = {new[old] + new.get(size - old, size - old) for old in new if size - old in new or size - old < 3}
    return (multiples | sums) - set(new.values())


def _shapes(case: Case, integers: Mapping[str, int]) -> Shapes | None:
    """Every value's shape, or None if the case fails or is too large. Integer leaves are 0 unless given."""
    given = {
        name: torch.full(
            tensor.shape, integers.get(name, kind(tensor.dtype) != "int"), dtype=getattr(torch, tensor.dtype)
        )
        for name, tensor in case.tensors.items()
    }
    try:
        types = run_once(case, given).types
    except CaseError:
        return None
    return (
        {name: array.shape for name, array in types.items()}
        if all(0 < array.size <= MOST_ELEMENTS for array in types.values())
        else None
    )


def _is_alike(before: Shapes, after: Shapes) -> bool:
    """Whether the ranks are the same, sizes of 1 are the same, and different sizes have stayed different."""
    if any(len(before[name]) != len(after[name]) for name in before):
        return False
    pairs = {pair for name in before for pair in zip(before[name], after[name], strict=True)}
    return len({new for _, new in pairs}) == len(pairs) and all((old == 1) == (new == 1) for old, new in pairs)


def _with_small_integers(window: Window) -> Window:
    """Integer leaves may be indices, so their ranges are cut to what the new sizes allow."""
    contents = dict(window.contents)
    for name, tensor in window.case.tensors.items():
        if kind(tensor.dtype) == "int":
            old = contents[name]
            ends = (min(map(int, old.among or [old.low])), max(map(int, old.among or [old.high])))
            low, high = (_furthest(window.case, name, end) for end in ends)
            if (low, high) != ends:
                contents[name] = msgspec.structs.replace(old, low=min(low, 0), high=max(high, 0), among=())
    return replace(window, contents=contents)


def _furthest(case: Case, name: str, end: int) -> int:
    sign = -1 if end < 0 else 1
    nearer = (sign * value for value in range(min(abs(end), _LARGEST_INTEGER), 0, -1))
    return next((value for value in nearer if _shapes(case, {name: value})), 0)
