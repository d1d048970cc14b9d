"""The bytes of constants: the weight file, and integers of less than a byte."""

import mmap
import struct
from pathlib import Path

import numpy as np

from .errors import InvalidProgram, NotCovered
from .registry import Array

# What stands before each blob: a sentinel, a dtype, a size in bytes and where the data starts. The source is
# coremltools' MILBlob/Blob/StorageFormat.hpp.
_BLOB_HEADER = struct.Struct("<IIQQ")
_SENTINEL = 0xDEADBEEF


class WeightFiles:
    """Maps each file once. A mapping outlives its file's name, so the package may then be deleted."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._mapped: dict[str, mmap.mmap] = {}

    def blob(self, name: str, offset: int) -> Array:
        """The bytes of the blob at this offset, as a read-only array."""
        if name not in self._mapped:
            self._mapped[name] = self._map(Path(name).name)
        data = self._mapped[name]
        if offset + _BLOB_HEADER.size <= len(data):
            sentinel, _, size, start = _BLOB_HEADER.unpack_from(data, offset)
            if sentinel == _SENTINEL and start + size <= len(data):
                return np.frombuffer(data, np.uint8, size, start)
        raise InvalidProgram(f"{Path(name).name} is damaged: it has no whole weight at byte {offset}")

    def _map(self, name: str) -> mmap.mmap:
        if self._folder is None:
            raise NotCovered("a model that comes without its weights")
        try:
            with Path(self._folder, name).open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except (OSError, ValueError) as error:
            raise NotCovered(f"a model whose {name} cannot be read: {error}") from None


def unpacked(packed: Array, bits: int, count: int, signed: bool = False) -> Array:
    """`count` integers, a byte each, from fields that fill each byte from its least significant bit."""
    if packed.size != -(-count * bits // 8):
        raise InvalidProgram(f"{packed.size} bytes for {count} elements of {bits} bits")
    # Eight fields fill `bits` bytes exactly, so each of the eight starts at a fixed bit of its row.
    rows = np.pad(packed.ravel().astype(np.uint8, copy=False), (0, -packed.size % bits)).reshape(-1, bits)
    fields: Array = np.empty((len(rows), 8), np.uint8)
    for field in range(8):
        byte, shift = divmod(field * bits, 8)
        fields[:, field] = rows[:, byte] >> shift
        if shift + bits > 8:
            fields[:, field] |= rows[:, byte + 1] << 8 - shift
    at_top = fields.ravel()[:count] << 8 - bits
    return (at_top.view(np.int8) if signed else at_top) >> 8 - bits
