"""Finds which tensors share memory, and lists the ops for which torch does not specify it."""

import torch

#: These ops return their operand, a view or a copy, depending on strides and dtype. torch's docs say not to rely on
#: which, so a program that writes into their operand or result has no defined behaviour.
MAY_COPY = frozenset(
    """
    atleast_1d atleast_2d atleast_3d broadcast_tensors contiguous dropout einsum feature_dropout flatten meshgrid
    positive ravel reshape reshape_as to type_as
    """.split()
)


def memory_of(tensor: torch.Tensor) -> int:
    """A key that is equal for tensors that share memory. It is valid while they are alive."""
    return tensor.untyped_storage()._cdata
