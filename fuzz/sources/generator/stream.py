"""Seeded streams of cases.

A campaign runs the strategy of `fuzz.cases` with seeded decisions. Under Hypothesis's own engine a stream would be
slower, would repeat itself, and would depend on which other modules are imported.
"""

import random
from collections.abc import Mapping
from dataclasses import replace

from fuzz.case.model import Case
from fuzz.case.profile import Profile
from fuzz.sources.generator.choices import Seeded
from fuzz.sources.generator.strategy import build_case, themes_of
from fuzz.sources.generator.table import OPS
from fuzz.sources.protocol import NothingToGenerate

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
        if (case := build_case(Seeded(rng), themed)) is not None:
            return case
    raise NothingToGenerate("no case can be generated from these ops")
