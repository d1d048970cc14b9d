"""Learns which kinds of step fail, so that most can be cut from a case before they hide something else."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fuzz.runner.steering_keys import coarse

_MAX_CHANCE = 0.97  # of cutting a step; some always run, so that a fix or a second cause is noticed
_PRIOR = 0.1  # passes credited to every key, so that one failure does not give a rate of 1
_MIN_RATE = 0.3  # a step that fails less often depends on its context, and cutting it would hide other faults
_WORTH_STORING = 0.05  # a change of the chance; a smaller one barely changes which cases run


class Steering:
    def __init__(self, saved: Mapping[str, Sequence[int]] | None = None) -> None:
        self._blamed = Counter({key: counts[0] for key, counts in (saved or {}).items()})
        self._passed = Counter({key: counts[1] for key, counts in (saved or {}).items()})
        self._saved = saved or {}
        self._touched = set(self._saved)
        self._reported: dict[str, float] = {}
        self._unblamed: dict[str, set[str]] = defaultdict(set)  # keys that wait until their coarse key is blamed

    def learn(self, passed: Iterable[str], blamed: Iterable[str]) -> None:
        for counter, keys in ((self._passed, passed), (self._blamed, blamed)):
            for key in keys:
                for counted in (key, coarse(key)):
                    counter[counted] += 1
                    self._touched.add(counted)

    def news(self) -> dict[str, tuple[int, int]]:
        """The counts to store: those that are new, or whose chance has moved. So a run's record stays small."""
        relevant = (key for key in self._blamed.keys() | self._passed.keys() if self._blamed[coarse(key)])
        counts = {key: (self._blamed[key], self._passed[key]) for key in sorted(relevant)}
        return {
            key: pair
            for key, pair in counts.items()
            if key not in self._saved or abs(_chance(*pair) - _chance(*self._saved[key])) >= _WORTH_STORING
        }

    def changed_chances(self) -> dict[str, float]:
        """The chance to cut each kind of step, for those whose chance has changed since the last call."""
        touched, self._touched = self._touched, set()
        for key in touched:
            self._unblamed[coarse(key)].add(key)
        chances = {
            key: _chance(self._blamed[key], self._passed[key])
            for kind in set(map(coarse, touched))
            if self._blamed[kind]
            for key in self._unblamed.pop(kind)
        }
        changed = {key: chance for key, chance in chances.items() if self._reported.get(key) != chance}
        self._reported |= changed
        return changed


def _chance(blamed: int, passed: int) -> float:
    """The chance to cut a step. It is rounded to hundredths, so that most cases leave it unchanged."""
    share = blamed / (blamed + passed + _PRIOR)
    return round(min(share, _MAX_CHANCE), 2) if share >= _MIN_RATE else 0
