"""Draws how the tensors of a finished case are held: under which names, and in which layouts."""

from fuzz.case.model import Case, Role
from fuzz.case.profile import Profile
from fuzz.sources.generator.choices import Choices
from fuzz.sources.generator.layouts import in_channels_last, with_layouts
from fuzz.sources.generator.names import with_names

CHANNELS_LAST = "channels last"  # the theme whose inputs always have that layout


def with_names_and_layouts(choices: Choices, case: Case, profile: Profile) -> Case:
    """For a case of any theme and any source. A profile with no share for either draws nothing."""
    if not case.has_names and choices.chance(profile.names):
        case = with_names(choices, case)
    if profile.theme == CHANNELS_LAST:
        return in_channels_last(case, profile, (Role.INPUT, Role.CONSTANT) if choices.chance(0.7) else (Role.INPUT,))
    return with_layouts(choices, case, profile) if choices.chance(profile.layouts) else case
