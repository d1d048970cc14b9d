"""How a user's converted model will be called, according to their converter arguments. Standard library only."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fuzz.case.model import Sizes

#: The two ways to capture a module: `torch.jit.trace` and `torch.export`.
TRACE, EXPORT = "trace", "export"


@dataclass(frozen=True)
class Axis:
    """A dynamic axis. Axes with the same name have the same size in every call."""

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
    """An image input: the module sees `scale * pixel + bias`, for integer pixels from 0 to 255."""

    scale: float
    bias: Sequence[float]  # one value per channel


@dataclass(frozen=True)
class Port:
    """One input of the converted model."""

    name: str = ""
    shapes: Sequence[Sequence[int]] = ()  # every shape that it accepts, if they are enumerated or there is only one
    axes: Mapping[int, Axis] = field(default_factory=dict)
    pixels: Pixels | None = None


@dataclass(frozen=True)
class Interface:
    inputs: Sequence[Port] = ()  # empty if the user has not described them
    states: Sequence[str] = ()  # the module's buffers that the converted model keeps from call to call
    #: The capture methods with which every buffer that the module writes is a state, though `states` is empty.
    implies_states: Sequence[str] = ()
    options: Mapping[str, str] = field(default_factory=dict)  # the backend options that match the user's arguments
    exact: Mapping[str, str] = field(default_factory=dict)  # the backend options that give `Variant.EXACT`
    unused: Sequence[str] = ()  # the user's arguments that this backend does not take
    exact_note: str = ""  # shown when the model passes, and so does `Variant.EXACT`
    overflow_note: str = ""  # shown with a cause whose outcome is `overflow`
