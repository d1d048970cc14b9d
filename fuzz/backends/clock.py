"""A clock for timeouts that does not count the time in which a process waits for a core."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

_LONGEST_STEP = 0.5  # seconds; a longer gap between two checks means that our own process was not running
_SEARCH_INTERVAL = 1.0  # seconds between searches for children, which read the whole process table
#: A process that waits for a disk, or was stopped, is not at fault. It counts as stuck in a driver only after it has
#: used no CPU for this many times its allowance.
_STALL_FACTOR = 20
#: Sampling costs milliseconds, and nearly every reply comes within this share of its allowance, which is not counted.
_UNWATCHED = 0.1


class Clock:
    """Counts the time in which a process or its children compute, and the time in which all of them sleep.

    So it advances during a busy loop or a deadlock, but not while the process waits for a core.
    """

    def __init__(self, pid: int) -> None:
        self._pid, self._charged, self._stalled = pid, 0.0, 0.0
        self._process_tree: list[psutil.Process] = []
        self._used: dict[int, float] = {}
        self._asleep = False
        self._started = self._checked = time.monotonic()
        self._searched = -_SEARCH_INTERVAL

    def has_passed(self, allowance: float) -> bool:
        """Call this often: the clock advances only by sampling the processes here."""
        now = time.monotonic()
        elapsed, self._checked = now - self._checked, now
        if now < self._started + allowance * _UNWATCHED:
            return False
        if now > self._searched + _SEARCH_INTERVAL:
            self._searched, self._process_tree = now, list(_process_tree(self._pid))
        worked, asleep = 0.0, True
        for process in self._process_tree:
            with contextlib.suppress(psutil.Error):
                used = sum(process.cpu_times()[:4])
                worked += used - self._used.get(process.pid, used)
                self._used[process.pid] = used
                asleep = asleep and _sleeps(process)
        slept = min(elapsed, _LONGEST_STEP) if asleep and self._asleep else 0
        self._asleep = asleep
        self._charged += min(elapsed, max(worked, slept))
        self._stalled = 0 if worked else self._stalled + min(elapsed, _LONGEST_STEP)
        return self._charged > allowance or self._stalled > allowance * _STALL_FACTOR


def _process_tree(pid: int) -> Iterator[psutil.Process]:
    with contextlib.suppress(psutil.Error):
        yield (process := psutil.Process(pid))
        yield from process.children(recursive=True)


def _sleeps(process: psutil.Process) -> bool:
    """Whether all of its threads sleep. One sleeping thread may be waiting for another, which waits for a core."""
    if not psutil.LINUX:
        return process.status() in (psutil.STATUS_SLEEPING, psutil.STATUS_ZOMBIE)
    try:
        stat_files = Path(f"/proc/{process.pid}/task").glob("*/stat")
        states = [file.read_bytes().rpartition(b") ")[2][:1] for file in stat_files]
    except OSError:  # a thread has just ended
        return False
    return all(state in (b"S", b"Z") for state in states)
