"""Tells from an example what kind of data an input holds, so that other data for it stays valid."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

import torch

from fuzz.backends.interface import Pixels, Port
from fuzz.case.dtypes import kind
from fuzz.diagnose.model.recorded import CASTS, RecordedCall
from fuzz.diagnose.model.sizes import with_whole_pixels
from fuzz.eager.strides import laid_out_like

_MASK_SIZE = 1e4  # a negative float this large masks a position
_HUGE = 1e30  # it stands for an infinity
_NEED_SORTED = ("searchsorted", "bucketize")  # their result on unsorted boundaries is not defined


class Kind(Enum):
    NUMBERS = auto()
    SORTED = auto()  # numbers that must stay in order
    INTEGERS = auto()  # tokens, indices or lengths, perhaps held as floats
    MASK = auto()
    FIXED = auto()  # no other data is known to be valid


@dataclass(frozen=True)
class Input:
    example: torch.Tensor
    kind: Kind
    pixels: Pixels | None = None

    @property
    def mask_values(self) -> tuple[float, float]:
        """What a mask holds at a position that is off, and at one that is on."""
        least = self.example.min().item()
        return (least, 0) if least < 0 else (0, 1)

    def holding(self, values: torch.Tensor) -> torch.Tensor:
        """The values with the example's dtype and strides. For an image, the nearest that whole pixels give."""
        values = values.to(self.example.dtype)
        values = with_whole_pixels(values, self.pixels) if self.pixels else values
        return laid_out_like(values, self.example).requires_grad_(self.example.requires_grad)


def inputs_of(call: RecordedCall, ports: Sequence[Port]) -> list[Input]:
    steps, types, found = call.recording.case.steps, call.eager.types, []
    has_sorted = any(step.name in _NEED_SORTED for step in steps)
    integer_casts = [step for step in steps if step.name in CASTS and kind(types[step.outs[0]].dtype) == "int"]
    for index, (name, example) in enumerate(zip(call.recording.case.inputs, call.inputs, strict=True)):
        pixels = ports[index].pixels if index < len(ports) else None
        is_cast = any(step.operands[0] == name for step in integer_casts)
        found_kind = Kind.NUMBERS if pixels else _kind_of(example.detach(), len(call.inputs) == 1, is_cast)
        if has_sorted and found_kind == Kind.NUMBERS and example.dim() and (example.diff() >= 0).all():
            found_kind = Kind.SORTED
        found.append(Input(example, found_kind, pixels))
    return found


def _kind_of(example: torch.Tensor, is_alone: bool, is_cast: bool) -> Kind:
    """Floats that are all 0 or 1 are a mask only beside another input. Zeros alone are a first state."""
    if not example.numel():
        return Kind.FIXED
    if example.is_complex():
        return Kind.NUMBERS
    values = example.double()
    is_binary = bool(((values == 0) | (values == 1)).all())
    if not example.is_floating_point():
        is_mask = example.dtype == torch.bool or (is_binary and values.any() and values.numel() > 1)
        return Kind.MASK if is_mask else Kind.INTEGERS
    least = values.min()
    if least <= -_MASK_SIZE and ((values == 0) | (values == least)).all():
        return Kind.MASK
    if not (values.abs() < _HUGE).all():
        return Kind.FIXED
    if is_binary and values.any() and values.numel() > 1 and not is_alone:
        return Kind.MASK
    return Kind.INTEGERS if is_cast and values.equal(values.round()) else Kind.NUMBERS
