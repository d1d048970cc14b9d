"""Draws a campaign's cases from every source."""

import random
from collections.abc import Iterable

from fuzz.case.model import Case
from fuzz.case.profile import Profile
from fuzz.sources.generated.stream import Generator
from fuzz.sources.protocol import NothingToGenerate, Source

__all__ = ["SOURCES", "NothingToGenerate", "draw_case", "op_names", "ops_named"]

SOURCES: tuple[Source, ...] = (Generator(),)


def draw_case(seed: int, index: int, profile: Profile) -> Case:
    """It depends on these three alone. Each source that has an op of the profile's focus is as likely as the next."""
    able = [source for source in SOURCES if not profile.focus or not profile.focus.isdisjoint(source.ops)]
    if not able:
        raise NothingToGenerate("no case can be generated from these ops")
    return random.Random(f"source/{seed}/{index}").choice(able).case(seed, index, profile)


def ops_named(names: Iterable[str]) -> frozenset[str]:
    """The full names of the sources' ops for names such as `add` or `aten.add.Tensor`."""
    found: set[str] = set()
    for name in names:
        matching = {op for op in _ops() if name in (op, op.removeprefix("aten."), op.split(".")[1])}
        if not matching:
            raise NothingToGenerate(f'"{name}" is not an op that is generated')
        found |= matching
    return frozenset(found)


def op_names() -> list[str]:
    """The short name, such as `add`, of every op that a source can make, in order."""
    return sorted({op.split(".")[1] for op in _ops()})


def _ops() -> frozenset[str]:
    return frozenset().union(*(source.ops for source in SOURCES))
