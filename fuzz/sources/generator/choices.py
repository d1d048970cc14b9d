"""Every decision of the generator, and the seeded chooser that makes them in a campaign.

Each decision has a simplest answer, towards which Hypothesis shrinks it: the first option, the number nearest to 0,
or the usual side of a chance. So recipes put their plainest option first.
"""

import functools
import struct
from collections.abc import Callable, Sequence
from random import Random
from typing import Any, Concatenate, ParamSpec, Protocol, TypeVar

import numpy as np

T = TypeVar("T")
P = ParamSpec("P")
C = TypeVar("C", bound="Choices")

_BLOCK = struct.Struct("<48I")  # the numbers that are taken from the seeded stream at once


class Chooser(Protocol):
    """What makes the decisions: `Seeded`, or Hypothesis through `Drawn`."""

    def integer(self, low: int, high: int) -> int:
        """Both ends are included, and differ."""

    def chance(self, share: float, simplest: bool) -> bool:
        """`share` is above 0 and below 1."""

    def detail(self, most: int) -> int:
        """How much to keep of something that was drawn. It is there to be shrunk: a new case seldom has less."""

    def generator(self) -> np.random.Generator:
        """For the elements of one tensor. A decision for each element would cost more than running the case."""

    def group(self, decide: Callable[[], T]) -> T:
        """Calls `decide`, whose decisions belong together and can be shrunk as one."""


class Seeded:
    """Decisions that depend only on a seed, or on the state of a `Random`."""

    def __init__(self, seed: int | str | bytes | Random) -> None:
        self._stream, self._numbers = seed if isinstance(seed, Random) else Random(seed), list[int]()
        self._generator = np.random.default_rng(self._number())

    def _number(self) -> int:
        if not self._numbers:
            self._numbers = list(_BLOCK.unpack(self._stream.randbytes(_BLOCK.size)))
        return self._numbers.pop()

    def integer(self, low: int, high: int) -> int:
        return low + self._number() % (high - low + 1)

    def chance(self, share: float, simplest: bool) -> bool:
        return self._number() < share * 2**32

    def detail(self, most: int) -> int:
        return most

    def generator(self) -> np.random.Generator:
        return self._generator

    def group(self, decide: Callable[[], T]) -> T:
        return decide()


def grouped(function: Callable[Concatenate[C, P], T]) -> Callable[Concatenate[C, P], T]:
    """Makes the decisions of each call one group, such as those of a shape or of a step."""

    @functools.wraps(function)
    def call(choices: C, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return choices.chooser.group(lambda: function(choices, *args, **kwargs))

    return call


class Choices:
    def __init__(self, chooser: Chooser) -> None:
        self.chooser = chooser

    @property
    def random(self) -> np.random.Generator:
        """For the elements of a tensor, and nothing else: what it gives cannot shrink."""
        return self.chooser.generator()

    def between(self, low: int, high: int) -> int:
        """Both ends included."""
        return low if high <= low else self.chooser.integer(low, high)

    def chance(self, share: float, simplest: bool | None = None) -> bool:
        """The simplest answer is the likelier one, or False for an even chance, unless `simplest` gives it."""
        if not 0 < share < 1:
            return share >= 1
        return self.chooser.chance(share, share > 0.5 if simplest is None else simplest)

    def flag(self) -> bool:
        return self.chance(0.5)

    def pick(self, items: Sequence[T], simplest: int = 0) -> T:
        """`simplest` is the index of the simplest item."""
        return items[simplest + self.between(-simplest, len(items) - 1 - simplest)]

    def one_of(self, *items: Any) -> Any:
        return self.pick(items)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        rest = list(items)
        return [rest.pop(self.between(0, len(rest) - 1)) for _ in items]

    def maybe(self, share: float = 0.5, **arguments: Any) -> dict[str, Any]:
        """Keeps each of these optional arguments with the chance `share`."""
        return {name: value for name, value in arguments.items() if self.chance(share, simplest=False)}

    def maybe_positional(self, share: float, *arguments: Any) -> tuple[Any, ...]:
        """All of these trailing arguments with the chance `share`, or else none."""
        return arguments if self.chance(share, simplest=False) else ()
