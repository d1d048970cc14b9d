"""The kernels, grouped by kind of op. Importing a module registers its ops."""

from . import (
    activation,
    compression,
    convolution,
    creation,
    detection,
    elementwise,
    indexing,
    linear,
    lists,
    normalization,
    recurrent,
    reduction,
    resizing,
    slicing,
    transformation,
)

__all__ = [
    "activation",
    "compression",
    "convolution",
    "creation",
    "detection",
    "elementwise",
    "indexing",
    "linear",
    "lists",
    "normalization",
    "recurrent",
    "reduction",
    "resizing",
    "slicing",
    "transformation",
]
