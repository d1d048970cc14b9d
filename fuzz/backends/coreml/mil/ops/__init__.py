"""The kernels, by family. Importing a module registers its ops."""

from . import (
    activation,
    convolution,
    creation,
    elementwise,
    indexing,
    linear,
    normalization,
    recurrent,
    reduction,
    resizing,
    slicing,
    transformation,
)

__all__ = [
    "activation",
    "convolution",
    "creation",
    "elementwise",
    "indexing",
    "linear",
    "normalization",
    "recurrent",
    "reduction",
    "resizing",
    "slicing",
    "transformation",
]
