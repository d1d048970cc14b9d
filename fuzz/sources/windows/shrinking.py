"""Gives a window small sizes, and nothing that it lacked: no new axis of size 1, and no two sizes newly equal.

New sizes are guessed from how the old ones multiply and add up. Eager PyTorch says whether a guess holds.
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
#: For each guess, the largest size that stays as it is. Filters mostly have up to 7 taps, and keep them if they can.
_KEPT = (7,) * 30 + (3,) * 60 + (2,) * 60
_LARGEST_INTEGER = 7

Shapes = Mapping[str, list[int]]
Relations = dict[int, list[tuple[bool, list[int]]]]  # a size is the product, or else the sum, of these


def shrunk(cut: Cut, source: random.Random) -> Window | None:
    case = cut.window.case
    numbers = {size for shape in cut.shapes.values() for size in shape}.union(*map(sizes_in, case.steps))
    relations = _relations(case, cut.shapes)
    for number, kept in enumerate(_KEPT):
        sizes = _guess(sorted(numbers), relations, kept, source, loosely=number % 3 / 2)
        if sizes and all(math.prod(map(sizes.__getitem__, it.shape)) <= MOST_ELEMENTS for it in case.tensors.values()):
            small = resized(case, sizes)
            if (shapes := _shapes(small, {})) and _is_alike(cut.shapes, shapes):
                return _with_small_integers(replace(cut.window, case=small))
    return None


def _relations(case: Case, shapes: Shapes) -> Relations:
    """Those that a reshape, a concatenation or a split depends on."""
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
            one.append(left.pop()) if math.prod(one) < math.prod(two) else two.append(right.pop())
        yield sorted([one, two], key=len)


def _guess(
    numbers: list[int], relations: Relations, kept: int, source: random.Random, loosely: float
) -> dict[int, int]:
    """`loosely` is the chance that a size follows a relation which may be a coincidence. Empty if two sizes meet."""
    new: dict[int, int] = {}
    for size in numbers:
        if size <= kept:
            options = [size]
        elif size in relations:
            options = [(math.prod if times else sum)(new[each] for each in parts) for times, parts in relations[size]]
        else:
            options = sorted(_loose(size, new))[:4] if source.random() < loosely else []
            options = options or [each for each in range(2, len(new) + 6) if each not in new.values()][:3]
        if not (options := [each for each in options if each not in new.values()]):
            return {}
        new[size] = source.choice(options)
    return new


def _loose(size: int, new: Mapping[int, int]) -> set[int]:
    multiples = {new[it] * new.get(size // it, min(size // it, 2)) for it in new if it > 1 and size % it == 0}
    sums = {new[it] + new.get(size - it, size - it) for it in new if size - it in new or size - it < 3}
    return (multiples | sums) - set(new.values())


def _shapes(case: Case, integers: Mapping[str, int]) -> Shapes | None:
    """None if it does not run, or is too large. Integers are zero, or as given."""
    given = {
        name: torch.full(it.shape, integers.get(name, kind(it.dtype) != "int"), dtype=getattr(torch, it.dtype))
        for name, it in case.tensors.items()
    }
    try:
        types = run_once(case, given).types
    except CaseError:
        return None
    return (
        {name: it.shape for name, it in types.items()}
        if all(0 < it.size <= MOST_ELEMENTS for it in types.values())
        else None
    )


def _is_alike(before: Shapes, after: Shapes) -> bool:
    if any(len(before[name]) != len(after[name]) for name in before):
        return False
    pairs = {pair for name in before for pair in zip(before[name], after[name], strict=True)}
    return len({new for _, new in pairs}) == len(pairs) and all((old == 1) == (new == 1) for old, new in pairs)


def _with_small_integers(window: Window) -> Window:
    """They may be indices, so each reaches as far as the new sizes allow."""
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
    nearer = (sign * each for each in range(min(abs(end), _LARGEST_INTEGER), 0, -1))
    return next((each for each in nearer if _shapes(case, {name: each})), 0)
