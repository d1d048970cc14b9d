"""Divides a campaign's cases between themes, by how many new causes each theme finds per second."""

import random
from collections import defaultdict
from collections.abc import Mapping
from itertools import accumulate

from fuzz.case.outcomes import SILENT, Outcome
from fuzz.findings.facts import Facts
from fuzz.findings.rank import Usage, usage_of
from fuzz.runner.aim import Choice

_FLOOR = 0.5  # a theme always keeps this much of its starting share, since a bug may take thousands of cases to show
_PRIOR = 2.0  # worth credited to every theme or backend at the mean rate, so that one lucky find does not dominate
_DECAY = 0.98  # applied to the totals at each new cause, so that a theme's past finds fade after about 50
_REFRESH = 50  # cases between updates of the shares
_WORTH = {Usage.UNUSUAL: 0.6, Usage.CONTRIVED: 0.3, Usage.DEGENERATE: 0.1, Usage.REFUSED: 0.05, Usage.ARTIFICIAL: 0.05}
_SILENT_TIMES = 2  # a silent fault is worth more than an error, which users at least notice


def worth_of(outcome: str, facts: Facts | None) -> float:
    """The worth of a new cause. An error in ordinary code is worth 1."""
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
        """Charges the theme for running a case or reducing it, so that finding known causes lowers its rate."""
        self._seconds[choice.theme] += seconds

    def earned(self, choice: Choice, worth: float) -> None:
        for table in (self._seconds, self._worth):
            for theme in table:
                table[theme] *= _DECAY
        self._worth[choice.theme] += worth

    def shares(self) -> dict[str, float]:
        """Each theme's share of the cases. Above the floor, it scales with the theme's rate relative to the mean."""
        rates = relative_rates({theme: (self._worth[theme], self._seconds[theme]) for theme in self._start})
        earned = normalised({theme: share * rates[theme] for theme, share in self._start.items()})
        return {theme: _FLOOR * share + (1 - _FLOOR) * earned[theme] for theme, share in self._start.items()}


def relative_rates(totals: Mapping[str, tuple[float, float]]) -> dict[str, float]:
    """From each key's worth and seconds, its rate over the mean rate. It is 1 for a key that has had no time."""
    mean = sum(worth for worth, _ in totals.values()) / (sum(seconds for _, seconds in totals.values()) or 1)
    return {key: (worth + _PRIOR) / (mean * seconds + _PRIOR) for key, (worth, seconds) in totals.items()}


def normalised(weights: Mapping[str, float]) -> dict[str, float]:
    """Scales the weights to sum to 1, and drops those that are 0."""
    total = sum(weights.values())
    return {key: weight / total for key, weight in weights.items() if weight > 0}
