"""Copies of tensors that keep their strides. `Tensor.clone` loses those of a sliced or an expanded tensor."""

from collections.abc import Sequence

import torch

from fuzz.case.strides import restrided, span, unless_row_major


def strides_of(tensor: torch.Tensor) -> list[int] | None:
    """None if they are those of a new tensor."""
    return unless_row_major(tensor.shape, tensor.stride())


def laid_out(values: torch.Tensor, strides: Sequence[int] | None) -> torch.Tensor:
    """A new, detached tensor with these strides. Along an axis of stride 0, every element is the first of `values`."""
    if strides is None:
        return values.detach().clone(memory_format=torch.contiguous_format)
    memory = values.new_zeros(span(values.shape, strides))
    distinct = tuple(slice(None if stride else 1) for stride in strides)
    result = memory.set_(memory.untyped_storage(), 0, values.shape, strides)  # not a view, so its `_base` is None
    result[distinct] = values.detach()[distinct]
    return result


def laid_out_like(values: torch.Tensor, example: torch.Tensor) -> torch.Tensor:
    """A new, detached tensor with the example's layout, though its sizes may differ."""
    return laid_out(values, restrided(example.shape, strides_of(example), values.shape))


def copy_of(tensor: torch.Tensor) -> torch.Tensor:
    """A new, detached tensor with the same values and strides."""
    has_strides = tensor.layout == torch.strided and not tensor.is_quantized
    return laid_out(tensor, strides_of(tensor)) if has_strides else tensor.detach().clone()
