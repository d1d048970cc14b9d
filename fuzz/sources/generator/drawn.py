"""The chooser that draws each decision from a Hypothesis strategy, so that a case can shrink."""

import functools
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np
from hypothesis import strategies as st

T = TypeVar("T")

_RAREST = Fraction(1, 100)  # finer chances would only give the shrinker more values to search
_FULL_DETAIL = 30  # the odds of full detail, against each lower level
_SEEDS = 2**16

_integers = functools.cache(st.integers)


class Drawn:
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw
        self._decide: Callable[[], Any] = lambda: None
        self._group = _group(self)  # made once, since making a strategy costs more than drawing from it

    def integer(self, low: int, high: int) -> int:
        return self._draw(_integers(low, high))

    def chance(self, share: float, simplest: bool) -> bool:
        odds = _odds(share if simplest else 1 - share)
        return (self.integer(0, odds.denominator - 1) < odds.numerator) == simplest

    def detail(self, most: int) -> int:
        return min(self.integer(0, most + _FULL_DETAIL - 1), most)

    def generator(self) -> np.random.Generator:
        """Each tensor has its own seed, so that its values stay as they are while the others shrink."""
        return np.random.default_rng(self.integer(0, _SEEDS - 1))

    def group(self, decide: Callable[[], T]) -> T:
        self._decide = decide
        result: T = self._draw(self._group)
        return result

    def decide_with(self, draw: st.DrawFn) -> Any:
        outer, self._draw = self._draw, draw
        try:
            return self._decide()
        finally:
            self._draw = outer


@st.composite
def _group(draw: st.DrawFn, chooser: Drawn) -> Any:
    """To the shrinker, the draws of one strategy are a unit, which it can make as simple as possible in one move."""
    return chooser.decide_with(draw)


@functools.cache
def _odds(share: float) -> Fraction:
    return min(max(Fraction(share).limit_denominator(_RAREST.denominator), _RAREST), 1 - _RAREST)
