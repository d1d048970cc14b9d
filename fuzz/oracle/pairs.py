"""The oracle sees a complex number as a pair of floats."""

from collections.abc import Callable

import torch


def is_inexact(tensor: torch.Tensor) -> bool:
    return tensor.is_floating_point() or tensor.is_complex()


def as_pairs(tensor: torch.Tensor) -> torch.Tensor:
    """A complex tensor gains a last axis of two. Any other stays as it is."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


def by_parts(tensor: torch.Tensor, change: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """Applies a function of floats to a float tensor, or to the pairs of a complex one, whose layout it keeps."""
    if not tensor.is_complex():
        return change(tensor)
    changed = torch.empty_like(tensor)
    torch.view_as_real(changed).copy_(change(as_pairs(tensor)))
    return changed
