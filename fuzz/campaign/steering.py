"""Learns which kinds of step fail, so that most can be cut from a case before they hide something else."""

from collections import Counter
from collections.abc import Iterable, Mapping

from fuzz.runner.steering_keys import coarse

_MOST = 0.97  # some always run, which is how a fix is noticed and a second cause behind the first
_DOUBT = 0.1  # imagined passes, so that one failure is not yet certainty
_LEAST = 0.3  # below this, a step fails for its context, and cutting it would hide that context's other faults


class Steering:
    def __init__(self, saved: Mapping[str, list[int]] | None = None) -> None:
        self._blamed = Counter({key: counts[0] for key, counts in (saved or {}).items()})
        self._passed = Counter({key: counts[1] for key, counts in (saved or {}).items()})

    def learn(self, passed: Iterable[str], blamed: Iterable[str]) -> None:
        for counter, keys in ((self._passed, passed), (self._blamed, blamed)):
            for key in keys:
                counter.update((key, coarse(key)))

    def saved(self) -> dict[str, list[int]]:
        return {key: [self._blamed[key], self._passed[key]] for key in sorted(self._relevant())}

    def chances(self) -> dict[str, float]:
        shares = {key: self._blamed[key] / (self._blamed[key] + self._passed[key] + _DOUBT) for key in self._relevant()}
        return {key: min(share, _MOST) * (share >= _LEAST) for key, share in shares.items()}

    def _relevant(self) -> list[str]:
        return [key for key in self._blamed.keys() | self._passed.keys() if self._blamed[coarse(key)]]
