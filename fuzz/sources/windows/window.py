"""A window: a case whose leaves have no values, only a summary of those that they held in the model."""

from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
import torch

from fuzz.case.document import from_document, to_document
from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Tensor
from fuzz.eager.arrays import encode_number

_REACH = 3.0  # the largest magnitude of a float, as in most generated cases
_GRAIN = 32  # floats are multiples of 1/32, which are easy to read and exact in float16


class Contents(msgspec.Struct, frozen=True, omit_defaults=True):
    """Numbers from `low` to `high`, or only those `among` a few."""

    low: float = -_REACH
    high: float = _REACH
    among: tuple[bool | int | float | str, ...] = ()


@dataclass(frozen=True)
class Window:
    case: Case
    contents: dict[str, Contents]

    def filled(self, rng: np.random.Generator) -> Case:
        tensors = {name: _filled(tensor, self.contents[name], rng) for name, tensor in self.case.tensors.items()}
        return replace(self.case, tensors=tensors)

    def to_json(self) -> bytes:
        return msgspec.json.encode([to_document(self.case), self.contents])

    @staticmethod
    def from_json(text: bytes | msgspec.Raw) -> "Window":
        document, contents = msgspec.json.decode(text, type=tuple[dict[str, Any], dict[str, Contents]])
        return Window(from_document(document), contents)


def contents_of(values: torch.Tensor, is_fixed: bool) -> Contents:
    """Summarises a tensor. `is_fixed` says that its values do not depend on the model's weights or inputs."""
    if values.dtype == torch.bool or not values.numel():
        return Contents(among=tuple(values.unique().tolist()) if is_fixed else (False, True))
    low, high = (bound.item() for bound in values.aminmax())
    is_mask = low < -1e3 and high == 0
    if (is_fixed or is_mask) and ((values == low) | (values == high)).all():
        return Contents(among=tuple(map(encode_number, dict.fromkeys([low, high]))))
    if not values.is_floating_point():
        return Contents(low, high)
    if low < 0:
        return Contents()
    return Contents(4 / _GRAIN if low > 0 else 0, 1 if high <= 1 else _REACH)


def _filled(tensor: Tensor, contents: Contents, rng: np.random.Generator) -> Tensor:
    if contents.among:
        data = [contents.among[index] for index in rng.integers(len(contents.among), size=tensor.size)]
    else:
        grain = _GRAIN if kind(tensor.dtype) == "float" else 1
        whole = rng.integers(int(contents.low * grain), int(contents.high * grain) + 1, tensor.size)
        data = (whole if grain == 1 else whole / grain).tolist()
    return replace(tensor, data=data)
