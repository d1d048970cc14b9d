"""Seeded streams of cases.

Hypothesis is driven by `fuzz_one_input` with seeded bytes. Under `@given` alone, a stream would repeat itself, and
would depend on which other modules are imported.
"""

import functools
import random
import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fuzz.case.model import Case
from fuzz.case.profile import Profile
from fuzz.sources.generator.strategy import build_case, themes_of
from fuzz.sources.generator.table import OPS
from fuzz.sources.protocol import NothingToGenerate

_BYTES = 6000  # several times what the longest case draws
_ATTEMPTS = 2000
_ATTEMPTS_PER_THEME = 8  # then another theme is tried, since the profile may lack this one's ops


class Generator:
    """The source of random chains and idioms."""

    name = "generated"
    ops = frozenset(OPS)

    def themes(self, profile: Profile) -> Mapping[str, float]:
        return themes_of(profile)

    def case(self, seed: int, index: int, profile: Profile) -> Case:
        return generate_case(seed, index, profile)


def generate_case(seed: int, index: int, profile: Profile) -> Case:
    """The case depends only on the arguments."""
    rng = random.Random(f"{seed}/{index}")
    themed, shares = profile, themes_of(profile)
    for attempt in range(_ATTEMPTS):
        if attempt % _ATTEMPTS_PER_THEME == 0 and (attempt or not profile.theme):
            themed = replace(profile, theme=rng.choices(list(shares), list(shares.values()))[0])
        torch.default_generator.manual_seed(0)  # what a random op returns decides which ops fit after it
        with warnings.catch_warnings(action="ignore"):
            case = _driver().case(themed, rng.randbytes(_BYTES))
        if case is not None:
            return case
    raise NothingToGenerate("no case can be generated from these ops")


class _Driver:
    """One Hypothesis test serves every profile, since making a test costs as much as several cases."""

    def __init__(self) -> None:
        self._profile = Profile()
        self._made: list[Case | None] = []

        @settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
        @given(st.composite(lambda draw: build_case(draw, self._profile))())
        def keep(case: Case | None) -> None:
            self._made.append(case)

        test: Any = keep
        self._fuzz_one_input = test.hypothesis.fuzz_one_input

    def case(self, profile: Profile, data: bytes) -> Case | None:
        self._profile = profile
        self._fuzz_one_input(data)
        return self._made.pop() if self._made else None


_driver = functools.cache(_Driver)
