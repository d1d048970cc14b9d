"""What a campaign needs from a source of cases."""

from collections.abc import Mapping
from typing import Protocol

from fuzz.case.model import Case
from fuzz.case.profile import Profile


class NothingToGenerate(ValueError):
    """The profile allows no case."""


class Source(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def ops(self) -> frozenset[str]:
        """The full names, such as `aten.add.Tensor`, of the ops that it can put in a case on request."""

    def themes(self, profile: Profile) -> Mapping[str, float]:
        """Its kinds of case, such as idioms, each with its starting share. No two sources use one name."""

    def case(self, seed: int, index: int, profile: Profile) -> Case:
        """A case that suits the profile and depends only on the arguments. Raises `NothingToGenerate` if none does."""
