"""Remembers which elements have no bound. Marks are kept by memory, so views and writes share them."""

import enum

import torch

from fuzz.eager.aliasing import memory_of


class Doubt(enum.IntEnum):
    """Why an element beyond its bound may still be right. A higher one outweighs a lower."""

    NONE = 0
    MAY_OVERFLOW = 1  # a plain way to compute it leaves the range. That is no excuse for NaN or an infinity
    OVERFLOWS_BY_ORDER = 2  # a sum leaves the range or not by the order of its terms, and by fused multiply-adds
    UNPORTABLE = 3  # it comes from an infinity, a NaN or a large integer that backends treat in different ways
    ARBITRARY = 4  # random, uninitialised or in no set order, so that reruns give it no bound at all


class Marks:
    def __init__(self) -> None:
        # A doubt for each byte. Holding the tensor keeps its memory from being reused.
        self._by_memory: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def of(self, tensor: torch.Tensor) -> torch.Tensor:
        """Each element's `Doubt`, in a shape that broadcasts to the tensor's."""
        if memory_of(tensor) not in self._by_memory or not tensor.numel():
            return torch.tensor(Doubt.NONE)
        return _laid_out_as(tensor, self._bytes_by_element(tensor).amax(1).long())

    def add(self, tensor: torch.Tensor, doubts: torch.Tensor) -> None:
        """`doubts` broadcasts to the tensor's shape."""
        if not tensor.numel() or not doubts.any():
            return
        raised = self.of(tensor).maximum(doubts).expand(tensor.shape)
        unmarked = torch.zeros(tensor.untyped_storage().nbytes(), dtype=torch.uint8)
        self._by_memory.setdefault(memory_of(tensor), (tensor, unmarked))
        marks = self._bytes_by_element(tensor)
        marks[_laid_out_as(tensor, torch.arange(len(marks))).reshape(-1)] = raised.reshape(-1, 1).to(torch.uint8)

    def _bytes_by_element(self, tensor: torch.Tensor) -> torch.Tensor:
        marks, width = self._by_memory[memory_of(tensor)][1], tensor.element_size()
        return marks[: len(marks) // width * width].view(-1, width)


def _laid_out_as(tensor: torch.Tensor, flat: torch.Tensor) -> torch.Tensor:
    return flat.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
