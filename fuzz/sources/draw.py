"""Draws a campaign's cases from every source."""

import functools
import random
from collections.abc import Iterable
from dataclasses import replace

from fuzz.case.model import Case
from fuzz.case.profile import Profile
from fuzz.sources.generator.stream import Generator
from fuzz.sources.opinfo.source import OpInfo
from fuzz.sources.protocol import NothingToGenerate, Source
from fuzz.sources.windows.source import Windows

__all__ = ["SOURCES", "NothingToGenerate", "draw_case", "op_names", "ops_named", "themes_of"]

SOURCES: tuple[Source, ...] = (Generator(), Windows(), OpInfo())


def draw_case(seed: int, index: int, profile: Profile) -> Case:
    """The case depends only on the arguments. With no theme, a source's chance is the sum of its themes' shares."""
    plain = replace(profile, theme="")
    candidates = [(source, themes) for source in _sources_for(profile) if (themes := source.themes(plain))]
    if owners := [source for source, themes in candidates if profile.theme in themes]:
        return owners[0].case(seed, index, profile)
    if not candidates:
        raise NothingToGenerate("no case can be generated from these ops")
    weights = [sum(themes.values()) for _, themes in candidates]
    source, _ = random.Random(f"source/{seed}/{index}").choices(candidates, weights)[0]
    return source.case(seed, index, plain)


def themes_of(profile: Profile) -> dict[str, float]:
    """The themes of every source, with their starting shares."""
    return {theme: share for source in _sources_for(profile) for theme, share in source.themes(profile).items()}


def _sources_for(profile: Profile) -> list[Source]:
    """The sources that can make one of the ops that the profile focuses on, if it has a focus."""
    return [source for source in SOURCES if not profile.focus or not profile.focus.isdisjoint(source.ops)]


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


@functools.cache
def _ops() -> frozenset[str]:
    return frozenset().union(*(source.ops for source in SOURCES))
