"""How far a palette may leave each value: as far as its nearest entry, in a table that spans the values."""

import math

import numpy as np
import torch

from fuzz.backends.coreml.mil.ops.compression import blocked
from fuzz.backends.coreml.mil.registry import Array

# k-means stops once its centres move by a tenth of a standard deviation (`tol=1e-2` in coremltools), so a centre may
# still be about that far from the mean of its members.
_UNSETTLED = 0.25
_DISTANCES_AT_ONCE = 1 << 22


def palette_allowance(
    target: Array, lut: Array, vector_axis: int, precision: np.finfo, slack: float, made_for_target: bool
) -> Array:
    """`lut` has the iOS18 layout, and later rounding may have cost each value `slack` more.

    The span is checked only for scalars, and only where each table was made for just the values that it now serves.
    """
    *counts, entries, length = lut.shape
    sizes = [size // length if axis == vector_axis else size for axis, size in enumerate(target.shape)]
    vectors = target.reshape(*sizes[: vector_axis + 1], length, *sizes[vector_axis + 1 :])
    blocks = blocked(np.moveaxis(vectors, vector_axis + 1, -1), [*counts, 1])
    order = [*range(0, blocks.ndim, 2), *range(1, blocks.ndim, 2)]
    groups = blocks.transpose(order)
    tables = torch.tensor(lut.astype(np.float32).reshape(-1, entries, length))
    values = torch.tensor(groups.reshape(len(tables), -1, length))

    # A uniform table and its indices are worked out in the weight's own dtype, in four roundings of its range.
    flat = tables.flatten(1)
    size = 4 * (flat.amax(1, keepdim=True) - flat.amin(1, keepdim=True)) + flat.abs().amax(1, keepdim=True)
    tolerance = (size * float(precision.eps) + entries * float(precision.smallest_subnormal) + slack) * math.sqrt(
        length
    )
    if length > 1:
        parts = values.split(max(_DISTANCES_AT_ONCE // (len(tables) * entries), 1), dim=1)
        distances = torch.cat([torch.cdist(part.double(), tables.double()).amin(2).float() for part in parts], dim=1)
    else:
        scalars, ordered = values[..., 0], flat.sort().values
        nearest = ordered.gather(1, torch.searchsorted((ordered[:, 1:] + ordered[:, :-1]) / 2, scalars))
        distances = (scalars - nearest).abs()
        for outwards in (1, -1) if made_for_target else ():
            distances -= _misplacement(outwards * scalars, outwards * nearest, tolerance)
    allowed = (distances.clamp(min=0) + tolerance).numpy().repeat(length, axis=1).reshape(groups.shape)
    allowed = allowed.transpose(np.argsort(order)).reshape(*sizes, length)
    return np.moveaxis(allowed, -1, vector_axis + 1).reshape(target.shape)


def _misplacement(values: torch.Tensor, nearest: torch.Tensor, tolerance: torch.Tensor) -> torch.Tensor:
    """For the members of each group's top entry, how far that entry is from where any mode would put it.

    That is between the mean of its members, as in k-means, and the largest value, as in a uniform table.
    """
    top = nearest.amax(1, keepdim=True)
    members = nearest == top
    short = ((values - top) * members).sum(1, keepdim=True) / members.sum(1, keepdim=True)
    short -= _UNSETTLED * values.std(1, correction=0, keepdim=True)
    off = torch.maximum(short, top - values.amax(1, keepdim=True))
    return torch.where(members & (off > tolerance), off, 0)
