"""How a user's converted model will be called, according to their converter arguments. Standard library only."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fuzz.case.model import Sizes

#: The two ways to capture a module: `torch.jit.trace` and `torch.export`.
TRACE, EXPORT = "trace", "export"
#: The option, and its value, with which a converted model's states start from the module's buffers.
FIRST_STATE, FROM_MODULE = "first_state", "module"
#: The option, and its value, with which a part of a user's model is converted with that model's own settings.
SETTINGS, OWN = "settings", "own"
#: The option, and its value, with which a model is exported and converted under `torch.no_grad()`.
GRADIENTS, OFF = "gradients", "off"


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
    first_state_note: str = ""  # shown with the cause that a state does not start from the module's buffer
    first_state_lines: str = ""  # with which a user mends that, as the option `FIRST_STATE` does
    #: Every key of a model's dict that this backend takes. None if it does not say, and then no key is an error.
    arguments: Sequence[str] | None = None
    hides_states: bool = False  # the states cannot be read back, so only the outputs of later calls show them
    notes: Sequence[str] = ()  # shown with the result: what the arguments leave open
    unchecked: Sequence[str] = ()  # what a package leaves open, so that the model cannot pass
    #: Completes this from the loaded `Model`, for what depends on its signature, its buffers or its example inputs.
    for_model: Callable[["Interface", Any], "Interface"] | None = None
