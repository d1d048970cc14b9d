"""The number formats that backends compute in, and rounding float64 values to them."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import torch


@dataclass(frozen=True)
class Precision:
    bits: int  # of the mantissa, without the hidden one
    range_of: torch.dtype  # the dtype with the same exponent range

    @functools.cached_property
    def epsilon(self) -> float:
        return 2.0**-self.bits

    @functools.cached_property
    def largest(self) -> float:
        return torch.finfo(self.range_of).max

    @functools.cached_property
    def smallest_normal(self) -> float:
        return torch.finfo(self.range_of).tiny

    @functools.cached_property
    def _is_coarser_than_dtype(self) -> bool:
        return self.epsilon > torch.finfo(self.range_of).eps

    def round(self, values: torch.Tensor) -> torch.Tensor:
        if self._is_coarser_than_dtype:
            mantissa, exponent = torch.frexp(values)
            scale = 2.0 ** (self.bits + 1)
            values = torch.ldexp((mantissa * scale).round() / scale, exponent.to(values.dtype))
        return values.to(self.range_of).to(values.dtype)


PRECISIONS = {
    "float64": Precision(52, torch.float64),
    "float32": Precision(23, torch.float32),
    "tfloat32": Precision(10, torch.float32),
    "float16": Precision(10, torch.float16),
    "bfloat16": Precision(7, torch.bfloat16),
}
_PARTS = {"complex128": "float64", "complex64": "float32", "complex32": "float16"}


def coarsest(names: Iterable[str]) -> Precision:
    """The fewest bits and the narrowest range among the named formats. Names of other dtypes are ignored."""
    return _coarsest(frozenset(names))


@functools.cache
def _coarsest(names: frozenset[str]) -> Precision:
    floats = (_PARTS.get(name, name) for name in sorted(names))
    formats = [PRECISIONS[name] for name in floats if name in PRECISIONS] or [PRECISIONS["float64"]]
    return Precision(
        min(precision.bits for precision in formats), min(formats, key=lambda precision: precision.largest).range_of
    )


def short_name(name: str) -> str:
    """As people write it: `fp16` for `float16`."""
    return name.replace("bfloat", "bf").replace("tfloat", "tf").replace("float", "fp")
