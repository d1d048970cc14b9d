"""The generated ops, with one module for each group. The overloads are those that `torch.export` records."""

from fuzz.sources.generator.record import OPS
from fuzz.sources.generator.table import (
    core,
    elementwise,
    factory,
    fourier,
    in_place,
    indexing,
    linear,
    norm,
    reduction,
    shape,
    spatial,
)

__all__ = [
    "OPS",
    "core",
    "elementwise",
    "factory",
    "fourier",
    "in_place",
    "indexing",
    "linear",
    "norm",
    "reduction",
    "shape",
    "spatial",
]
