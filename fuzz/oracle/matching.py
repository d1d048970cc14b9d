"""Whether a known trigger explains a case. Needs no torch; `fuzz.oracle.trigger` says what a trigger is."""

from collections.abc import Sequence

from fuzz.case.stand_ins import STAND_IN_NAMES

#: The trait of a step that writes into memory which another value shares.
THROUGH_VIEW = "view"


def essential(trigger: Sequence[str]) -> list[str]:
    """Without the steps that only stand in for some producer or consumer, unless they are all that there is."""
    kept = [
        each
        for each in filter(None, trigger)
        if each.split(".")[0] not in STAND_IN_NAMES or THROUGH_VIEW in each.split(".")[1:]
    ]
    return kept or list(filter(None, trigger))


def matching_step(known: Sequence[str], found: Sequence[str]) -> int | None:
    """If every essential step of a known trigger is among those found, the place of the last of them."""
    place = None
    for wanted in essential(known):
        place = next((index for index, each in enumerate(found) if _covers(each, wanted)), None)
        if place is None:
            return None
    return place


def _covers(found: str, wanted: str) -> bool:
    (name, *traits), (wanted_name, *wanted_traits) = found.split("."), wanted.split(".")
    any_write = THROUGH_VIEW in wanted_traits and wanted_name in STAND_IN_NAMES
    return (any_write or wanted_name in (name, name.removesuffix("_"))) and set(wanted_traits) <= set(traits)
