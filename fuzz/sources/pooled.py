"""A source that draws from a pool. Each group of the pool is a theme."""

import abc
import functools
import itertools
import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fuzz.case.model import Case
from fuzz.case.origin import WINDOWS, model_of
from fuzz.case.profile import Profile
from fuzz.sources.fitting import fitted
from fuzz.sources.generator.choices import Choices, Seeded
from fuzz.sources.generator.held import with_names_and_layouts
from fuzz.sources.pool import Sample
from fuzz.sources.protocol import NothingToGenerate

_ATTEMPTS = 500


class _Group:
    """Picks samples with rare ops more often, so that the few most common ops do not take all the time."""

    def __init__(self, samples: list[Sample]) -> None:
        counts = Counter(op for sample in samples for op in set(sample.ops))
        self.samples = samples
        weights = (min(counts[op] for op in sample.ops) ** -0.5 for sample in samples)
        self._totals = list(itertools.accumulate(weights))

    def pick(self, rng: random.Random) -> Sample:
        return rng.choices(self.samples, cum_weights=self._totals)[0]


class PooledSource(abc.ABC):
    name: str
    shares: Mapping[str, float]  # each group's share of cases, where the generator's themes sum to 1

    def __init__(self) -> None:
        self._groups = functools.cache(self._grouped)

    @abc.abstractmethod
    def read(self) -> Sequence[Sample]: ...

    @abc.abstractmethod
    def build(self, sample: Sample, profile: Profile, rng: random.Random) -> Case | None:
        """A random case built from the sample, or None. The caller checks that it runs and suits the profile."""

    @functools.cached_property
    def samples(self) -> Sequence[Sample]:
        return self.read()

    @functools.cached_property
    def ops(self) -> frozenset[str]:
        return frozenset(op for sample in self.samples for op in sample.ops)

    def themes(self, profile: Profile) -> Mapping[str, float]:
        return {f"{self.name}:{group}": self.shares[group] for group in self._groups(replace(profile, theme=""))}

    def case(self, seed: int, index: int, profile: Profile) -> Case:
        rng, groups = random.Random(f"{self.name}/{seed}/{index}"), self._groups(replace(profile, theme=""))
        names = [group for group in groups if profile.theme in ("", f"{self.name}:{group}")]
        with warnings.catch_warnings(action="ignore"):
            for _ in range(_ATTEMPTS if names else 0):
                sample = groups[rng.choices(names, [self.shares[name] for name in names])[0]].pick(rng)
                if (case := self.build(sample, profile, rng)) and (case := fitted(case, profile, rng)):
                    return _held(case, profile, f"held/{seed}/{index}")
        raise NothingToGenerate(f"the source {self.name} has no such case")

    def _grouped(self, profile: Profile) -> dict[str, _Group]:
        found = defaultdict(list)
        for sample in self.samples:
            if sample.suits(profile):
                found[sample.group].append(sample)
        return {group: _Group(samples) for group, samples in found.items()}


def _held(case: Case, profile: Profile, seed: str) -> Case:
    """With other names or layouts, a window is no longer a part of its model as that was published."""
    other = with_names_and_layouts(Choices(Seeded(seed)), case, profile)
    return replace(other, origin=WINDOWS) if other != case and model_of(case) else other
