"""How a user's converted model will be called, as their arguments for the converter say. Standard library only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fuzz.case.model import Sizes


@dataclass(frozen=True)
class Axis:
    """A flexible axis. Those with one name have one size in every call."""

    name: str
    sizes: Sizes
    default: int | None = None

    @property
    def least(self) -> int:
        return min(self.sizes) if isinstance(self.sizes, list) else self.sizes["min"]

    @property
    def most(self) -> int | None:
        return max(self.sizes) if isinstance(self.sizes, list) else self.sizes.get("max")


@dataclass(frozen=True)
class Pixels:
    """An image input: the module sees `scale * pixel + bias`, for whole pixels from 0 to 255."""

    scale: float
    bias: Sequence[float]  # for each channel


@dataclass(frozen=True)
class Port:
    """One input."""

    name: str = ""
    shapes: Sequence[Sequence[int]] = ()  # all that it takes, if they are listed; one, if it is fixed
    axes: Mapping[int, Axis] = field(default_factory=dict)
    pixels: Pixels | None = None


@dataclass(frozen=True)
class Interface:
    inputs: Sequence[Port] = ()  # none if the user has not described them
    states: Sequence[str] = ()  # the module's buffers that the converted model keeps from call to call
    implies_states: Sequence[str] = ()  # the frontends under which, without `states`, every written buffer is one
    options: Mapping[str, str] = field(default_factory=dict)  # those that stand for the user's arguments
    exact: Mapping[str, str] = field(default_factory=dict)  # those that give `Variant.EXACT`
    unused: Sequence[str] = ()  # the user's arguments that mean nothing to this backend
