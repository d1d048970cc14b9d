"""The option `image`: the first input is an image, whose pixels the model scales and shifts. Standard library only."""

import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fuzz.backends.grammar import Grammar, Parts
from fuzz.case.model import Tensor

SCALE = 1 / 16
_LAYOUTS = {"rgb": "RGB", "bgr": "BGR", "grey": "G"}
_BIASES = (-8.0, -7.5, -8.5)  # one for each channel, so that a wrong order shows


@dataclass(frozen=True)
class Picture:
    layout: str
    channels_last: bool

    @property
    def biases(self) -> list[float]:
        return list(_BIASES[: len(self.layout)])

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape that the input must have, where 0 means any size."""
        return (1, 0, 0, len(self.layout)) if self.channels_last else (1, len(self.layout), 0, 0)

    @property
    def arguments(self) -> dict[str, Any]:
        """The arguments for `ct.ImageType`."""
        bias = self.biases if self.biases[1:] else self.biases[0]
        return {"color_layout": self.layout, "scale": SCALE, "bias": bias, "channel_first": not self.channels_last}

    def fits(self, tensor: Tensor | None) -> bool:
        """Whether some image gives exactly this tensor's values, once it is scaled and shifted."""
        if tensor is None or tensor.dtype != "float32" or tensor.varies() or len(tensor.shape) != len(self.shape):
            return False
        shaped = all(wanted in (0, size) for wanted, size in zip(self.shape, tensor.shape, strict=True))
        return shaped and all(abs(float(value)) <= 7 and float(value) % SCALE == 0 for value in tensor.data or ["nan"])


def picture_in(options: Mapping[str, str]) -> Picture | None:
    return next((Picture(_LAYOUTS[head], bool(words)) for head, *words in IMAGE.parts(options.get("image", ""))), None)


def _drawn(source: random.Random, options: Mapping[str, str]) -> Parts:
    if "compress" in options or source.random() >= 0.015:
        return []
    layout = source.choice(["rgb", *_LAYOUTS])
    return [[layout, "last"] if source.random() < 0.3 else [layout]]


IMAGE = Grammar(dict.fromkeys(_LAYOUTS, ("last",)), _drawn)
