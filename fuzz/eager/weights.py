"""Tells whether two processes have built a user's model with the same numbers."""

import zlib

import numpy as np
import torch

from fuzz.eager.models import load_model


def checksum_of(target: str) -> int:
    """Of the model's parameters and buffers, and of the tensors and arrays that are its modules' plain attributes."""
    checksum = 0
    for module in load_model(target).module.wrapped.modules():
        for value in (*module.parameters(recurse=False), *module.buffers(recurse=False), *vars(module).values()):
            checksum = zlib.crc32(_bytes_of(value), checksum)
    return checksum


def _bytes_of(value: object) -> bytes:
    """Empty for anything but a dense array of numbers."""
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        return value.tobytes()
    if type(value) not in (torch.Tensor, torch.nn.Parameter):
        return b""
    assert isinstance(value, torch.Tensor)
    if not value.is_cpu or value.is_nested or value.layout != torch.strided:
        return b""
    values = value.int_repr() if value.is_quantized else value.detach().resolve_conj().resolve_neg()
    return values.new_empty(values.numel()).copy_(values.flatten()).view(torch.uint8).numpy().tobytes()
