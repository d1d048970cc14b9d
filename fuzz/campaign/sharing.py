"""Shares a campaign's cases between themes, by the new causes that each yields in a second."""

import random
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate

from fuzz.case.outcomes import SILENT, Outcome
from fuzz.findings.facts import Facts
from fuzz.findings.rank import Usage, usage_of
from fuzz.runner.aim import Choice

_FLOOR = 0.5  # of its starting share, which a theme always keeps: a pass's bug may take thousands of cases
_DOUBT = 2.0  # imagined worth, earned at the mean rate, so that one lucky cause does not win the campaign
_MEMORY = 0.98  # of the past, after each new cause: a theme that has run dry is forgotten in about 50
_REFRESH = 50  # cases between two workings-out of the shares
_WORTH = {Usage.UNUSUAL: 0.6, Usage.CONTRIVED: 0.3, Usage.DEGENERATE: 0.1, Usage.REFUSED: 0.05, Usage.ARTIFICIAL: 0.05}
_SILENT_TIMES = 2  # an error is at least noticed


def worth_of(outcome: str, facts: Facts | None) -> float:
    """Of a new cause, where an error in ordinary code has 1."""
    return _WORTH.get(usage_of(outcome, facts), 1) * (_SILENT_TIMES if outcome in (*SILENT, Outcome.OVERFLOW) else 1)


class Sharing:
    def __init__(self, start: Mapping[str, float], seed: int) -> None:
        self._start, self._random = normalised(start), random.Random(f"sharing {seed}")
        self._seconds, self._worth = defaultdict[str, float](float), defaultdict[str, float](float)
        self._bounds, self._chosen = list[float](), 0

    def choose(self) -> Choice:
        if self._chosen % _REFRESH == 0:
            self._bounds = list(accumulate(self.shares().values()))
        self._chosen += 1
        return Choice(self._random.choices(list(self._start), cum_weights=self._bounds)[0] if self._start else "")

    def spent(self, choice: Choice, seconds: float) -> None:
        """On a case, or on reducing it: a theme that keeps leading to known causes pays for that."""
        self._seconds[choice.theme] += seconds

    def earned(self, choice: Choice, worth: float) -> None:
        for table in (self._seconds, self._worth):
            for theme in table:
                table[theme] *= _MEMORY
        self._worth[choice.theme] += worth

    def shares(self) -> dict[str, float]:
        """Of the cases. Above the floor, each starting share is scaled by the theme's rate against the mean."""
        mean = sum(self._worth.values()) / (sum(self._seconds.values()) or 1)
        luck = {it: (self._worth[it] + _DOUBT) / (mean * self._seconds[it] + _DOUBT) for it in self._start}
        earned = normalised({theme: share * luck[theme] for theme, share in self._start.items()})
        return {theme: _FLOOR * share + (1 - _FLOOR) * earned[theme] for theme, share in self._start.items()}


def normalised(weights: Mapping[str, float]) -> dict[str, float]:
    """Without those of no weight."""
    total = sum(weights.values())
    return {key: weight / total for key, weight in weights.items() if weight > 0}
