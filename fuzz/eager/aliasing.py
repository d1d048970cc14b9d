"""Which values share memory, and where torch leaves that open."""

import torch

#: These return their operand, a view or a copy as its strides and dtype happen to allow. torch's docs say not to rely
#: on which, so a program that writes into their operand or result has no one meaning.
MAY_COPY = frozenset(
    """
    atleast_1d atleast_2d atleast_3d broadcast_tensors contiguous dropout einsum feature_dropout flatten meshgrid
    positive ravel reshape reshape_as to type_as
    """.split()
)


def memory_of(tensor: torch.Tensor) -> int:
    """Equal for tensors that share memory, for as long as they live."""
    return tensor.untyped_storage()._cdata
