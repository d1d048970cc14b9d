"""Picks a few items that together have every feature."""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

T = TypeVar("T")


def cover(items: Iterable[T], features_of: Callable[[T], set[Hashable]]) -> list[T]:
    """Always has the first item. Each further one adds the most features, and the earlier item wins a tie."""
    left = [(item, features_of(item)) for item in items]
    chosen: list[T] = []
    while left:
        item, covered = max(left, key=lambda pair: len(pair[1])) if chosen else left[0]
        chosen.append(item)
        left = [(other, rest) for other, features in left if (rest := features - covered)]
    return chosen
