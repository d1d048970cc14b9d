"""Records whose code a worker is running, in a file that survives its crash. Standard library only.

A worker also runs eager PyTorch: to trace a module, or to evaluate what was converted. If it dies or hangs there, the
backend is not at fault, and the case is `unchecked`. The file's first line names the owner, and each further one a
kernel that the running program calls.
"""

import contextlib
import functools
import os
from collections.abc import Iterator, Sequence

#: The environment variable that names the file.
ATTRIBUTION_FILE = "FUZZ_ATTRIBUTION_FILE"
BACKEND, EAGER = "", "eager PyTorch"
_WIDTH = 64  # bytes; each name overwrites the one before
_stack = [BACKEND]


@contextlib.contextmanager
def running(owner: str) -> Iterator[None]:
    """Attributes a death inside the block to `owner`. It is a decorator too, and does nothing outside a worker."""
    _stack.append(owner)
    _record()
    try:
        yield
    finally:
        _stack.pop()
        _record()


@contextlib.contextmanager
def calling(kernels: Sequence[str]) -> Iterator[None]:
    """A death inside the block is reported with these as its `Observation.kernels`."""
    _record_kernels(kernels)
    try:
        yield
    finally:
        _record_kernels(())


def _record() -> None:
    if path := os.environ.get(ATTRIBUTION_FILE):
        os.pwrite(_descriptor(path), _stack[-1].encode().ljust(_WIDTH), 0)


def _record_kernels(kernels: Sequence[str]) -> None:
    if path := os.environ.get(ATTRIBUTION_FILE):
        _record()
        os.ftruncate(_descriptor(path), _WIDTH)
        os.pwrite(_descriptor(path), "".join(f"\n{kernel}" for kernel in kernels).encode(), _WIDTH)


@functools.cache
def _descriptor(path: str) -> int:
    return os.open(path, os.O_WRONLY)
