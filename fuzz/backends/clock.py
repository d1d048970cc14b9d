"""The time for which a process can be blamed, which a busy machine does not lengthen."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

_LONGEST_STEP = 0.5  # seconds; after a longer gap between two looks we were starved or stopped ourselves
_FAMILY_EVERY = 1.0  # seconds between searches for children, which read the whole process table
#: A process that waits for a disk, or was stopped, is not at fault. Only after this many times its allowance with no
#: work done at all is it taken to be stuck in a driver.
_PATIENCE = 20


class Clock:
    """Counts the time in which a process or its children compute, and the time in which all of them sleep.

    So it runs for one that spins and for one that is stuck, and stands still for one that waits for a core.
    """

    def __init__(self, pid: int) -> None:
        self._pid, self._charged, self._stalled = pid, 0.0, 0.0
        self._family: list[psutil.Process] = []
        self._used: dict[int, float] = {}
        self._asleep = False
        self._looked, self._searched = time.monotonic(), -_FAMILY_EVERY

    def has_passed(self, allowance: float) -> bool:
        """To be asked often, as it learns only by looking."""
        now = time.monotonic()
        elapsed, self._looked = now - self._looked, now
        if now > self._searched + _FAMILY_EVERY:
            self._searched, self._family = now, list(_family(self._pid))
        worked, asleep = 0.0, True
        for process in self._family:
            with contextlib.suppress(psutil.Error):
                used = sum(process.cpu_times()[:4])
                worked += used - self._used.get(process.pid, used)
                self._used[process.pid] = used
                asleep = asleep and _sleeps(process)
        slept = min(elapsed, _LONGEST_STEP) if asleep and self._asleep else 0
        self._asleep = asleep
        self._charged += min(elapsed, max(worked, slept))
        self._stalled = 0 if worked else self._stalled + min(elapsed, _LONGEST_STEP)
        return self._charged > allowance or self._stalled > allowance * _PATIENCE


def _family(pid: int) -> Iterator[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        yield (process := psutil.Process(pid))
        yield from process.children(recursive=True)


def _sleeps(process: psutil.Process) -> bool:
    """Every thread of it, where the system tells them apart: one may wait for another that waits for a core."""
    if not psutil.LINUX:
        return process.status() in (psutil.STATUS_SLEEPING, psutil.STATUS_ZOMBIE)
    try:
        states = [it.read_bytes().rpartition(b") ")[2][:1] for it in Path(f"/proc/{process.pid}/task").glob("*/stat")]
    except OSError:  # a thread has just ended
        return False
    return all(state in (b"S", b"Z") for state in states)
