"""Counts the CPU time that workers spend inside the backend, for the benchmarks. Standard library only.

Inside are capture, conversion, compression, lowering and the real runtime. A worker's imports and its warm-up are not,
nor is our evaluator, nor a call in which the worker died. Core ML, ExecuTorch and Core AI are counted.
"""

import contextlib
import os
import resource
import time
from collections.abc import Iterator
from pathlib import Path

#: The environment variable that names a file, to which each worker appends its seconds. Without it, nothing is counted.
ACCOUNT_FILE = "FUZZ_CPU_ACCOUNT"


class _Account:
    def __init__(self) -> None:
        self.descriptor: int | None = None
        self._entered: float | None = None  # when the backend was entered, if it is running

    def switch(self, inside: bool) -> bool:
        """Returns whether the backend was running until now."""
        if self.descriptor is None:
            return False
        entered, now = self._entered, _cpu_seconds()
        self._entered = now if inside else None
        if entered is not None:
            os.write(self.descriptor, b"%.6f\n" % (now - entered))
        return entered is not None


_account = _Account()


def start_counting() -> None:
    """A worker calls this when it is warm."""
    if path := os.environ.get(ACCOUNT_FILE):
        _account.descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)


@contextlib.contextmanager
def in_backend(inside: bool = True) -> Iterator[None]:
    """Counts the block as the backend's. `in_backend(False)` is for our own code, where the backend calls it."""
    before = _account.switch(inside)
    try:
        yield
    finally:
        _account.switch(before)


def backend_seconds(account: Path) -> float:
    """The total so far, of all the workers that were given this file."""
    return sum(map(float, account.read_bytes().split())) if account.exists() else 0.0


def _cpu_seconds() -> float:
    """With the programs that have run for this process, such as ExecuTorch's serialiser."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime
