"""Every decision of the generator, drawn from Hypothesis."""

import random
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

T = TypeVar("T")

#: A draw from Hypothesis costs as much as running a step, so one draw supplies many decisions.
_NUMBERS = struct.Struct("<48I")
_BLOCK = st.integers(0, 256**_NUMBERS.size - 1)


class Seeded:
    """Choices that depend only on a seed, for `Builder(Seeded(seed), profile)`."""

    def __init__(self, seed: int | str | bytes) -> None:
        self._random = random.Random(seed)

    def __call__(self, strategy: object) -> int:
        return int.from_bytes(self._random.randbytes(_NUMBERS.size))


class Choices:
    def __init__(self, draw: Callable[[st.SearchStrategy[int]], int]) -> None:
        self._draw, self._numbers = draw, list[int]()
        #: Fills tensors. Drawing each element from Hypothesis would cost more than running the case.
        self.random = np.random.default_rng(self._number())

    def _number(self) -> int:
        if not self._numbers:
            self._numbers = list(_NUMBERS.unpack(self._draw(_BLOCK).to_bytes(_NUMBERS.size)))
        return self._numbers.pop()

    def between(self, low: int, high: int) -> int:
        """Both ends included."""
        return low if high <= low else low + self._number() % (high - low + 1)

    def chance(self, share: float) -> bool:
        return share >= 1 or (share > 0 and self._number() < share * 2**32)

    def flag(self) -> bool:
        return self.chance(0.5)

    def pick(self, items: Sequence[T]) -> T:
        return items[self.between(0, len(items) - 1)]

    def one_of(self, *items: Any) -> Any:
        return self.pick(items)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        rest = list(items)
        return [rest.pop(self.between(0, len(rest) - 1)) for _ in items]

    def maybe(self, share: float = 0.5, **arguments: Any) -> dict[str, Any]:
        """Keeps each of these optional arguments with the chance `share`."""
        return {name: value for name, value in arguments.items() if self.chance(share)}

    def maybe_positional(self, share: float, *arguments: Any) -> tuple[Any, ...]:
        """All of these trailing arguments with the chance `share`, or else none."""
        return arguments if self.chance(share) else ()
