"""A window: a case whose leaves have no numbers, only a word on what kind they held in the model."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import torch

from fuzz.case.document import from_document, to_document
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Tensor
from fuzz.eager.arrays import spell

_REACH = 3.0  # of floats, as for the generator's usual ones
_GRAIN = 32  # floats are multiples of one over this: they read well, and are exact in float16


class Contents(msgspec.Struct, frozen=True, omit_defaults=True):
    """Numbers from `low` to `high`, or only those `among` a few."""

    low: float = -_REACH
    high: float = _REACH
    among: tuple[bool | int | float | str, ...] = ()


@dataclass(frozen=True)
class Window:
    case: Case
    contents: dict[str, Contents]

    def filled(self, random: np.random.Generator) -> Case:
        tensors = {name: _filled(it, self.contents[name], random) for name, it in self.case.tensors.items()}
        return replace(self.case, tensors=tensors)

    def to_json(self) -> bytes:
        return msgspec.json.encode([to_document(self.case), self.contents])

    @staticmethod
    def from_json(text: bytes | msgspec.Raw) -> "Window":
        document, contents = msgspec.json.decode(text, type=tuple[dict[str, Any], dict[str, Contents]])
        return Window(from_document(document), contents)


def contents_of(values: torch.Tensor, is_fixed: bool) -> Contents:
    """`is_fixed` says that they are the same whatever the model's weights and inputs."""
    if values.dtype == torch.bool or not values.numel():
        return Contents(among=tuple(values.unique().tolist()) if is_fixed else (False, True))
    low, high = (each.item() for each in values.aminmax())
    is_mask = low < -1e3 and high == 0
    if (is_fixed or is_mask) and ((values == low) | (values == high)).all():
        return Contents(among=tuple(map(spell, dict.fromkeys([low, high]))))
    if not values.is_floating_point():
        return Contents(low, high)
    if low < 0:
        return Contents()
    return Contents(4 / _GRAIN if low > 0 else 0, 1 if high <= 1 else _REACH)


def _filled(tensor: Tensor, contents: Contents, random: np.random.Generator) -> Tensor:
    if contents.among:
        data = [contents.among[place] for place in random.integers(len(contents.among), size=tensor.size)]
    else:
        grain = _GRAIN if kind(tensor.dtype) == "float" else 1
        whole = random.integers(int(contents.low * grain), int(contents.high * grain) + 1, tensor.size)
        data = (whole if grain == 1 else whole / grain).tolist()
    return replace(tensor, data=data)
