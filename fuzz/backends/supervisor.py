"""Exchanges lines with a child process (a runner or a worker), and survives its crashes, hangs and memory growth."""

import contextlib
import math
import os
import re
import select
import signal
import socket
import threading
import time
from collections.abc import Callable
from enum import StrEnum

import psutil

from fuzz.backends.clock import Clock
from fuzz.backends.processes import Process, Spawner

_POLL = 0.1  # seconds between checks of a process that has not replied
_LONGEST_MESSAGE = 6000  # characters; some libraries print a whole graph
_GRACE = 5  # seconds, by its `Clock`, for a process to exit by itself; it may close a device or end its children


class Overrun(StrEnum):
    TIME = "Timeout"
    MEMORY = "MemoryLimit"


class ProcessLost(Exception):
    """The process will not answer, and has been ended."""

    def __init__(self, overrun: Overrun | None, status: int, log: str) -> None:
        super().__init__(overrun or describe_exit(status))
        self.overrun, self.status, self.log = overrun, status, log


class Supervisor:
    """Starts its process on demand, and again after it has ended."""

    def __init__(self, spawner: Spawner, clean_up: Callable[[int], None] = lambda pid: None) -> None:
        self._spawner, self._clean_up = spawner, clean_up
        self._process: Process | None = None
        self._listening = False  # whether its input is still open
        self._paused = False
        self._hanging_up = threading.Lock()
        self._unsent, self._received = memoryview(b""), bytearray()

    @property
    def running(self) -> bool:
        return self._process is not None

    def send(self, line: bytes) -> None:
        """Queues the line. `receive` writes it, so that a process which reads nothing cannot block us."""
        if self._process is None:
            self._process, self._listening, self._received = self._spawner.spawn(), True, bytearray()
        else:
            self._spawner.clear_log()
            self._resume()
        self._unsent = memoryview(line + b"\n")

    def receive(self, memory: float, seconds: float = math.inf, until: float = math.inf) -> bytes:
        """The next line. Raises `ProcessLost` if the process ends first, or needs more memory or time than this.

        `seconds` are by its `Clock`, and `until` is by `time.monotonic()`.
        """
        process, searched = self._process, 0
        assert process is not None
        clock, next_check = Clock(process.pid), time.monotonic() + _POLL
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            if not self._pump(process):
                raise self._lost(None)
            if time.monotonic() > next_check:
                next_check = time.monotonic() + _POLL
                if resident_bytes(process.pid) > memory:
                    raise self._lost(Overrun.MEMORY)
                if time.monotonic() > until or (seconds < math.inf and clock.has_passed(seconds)):
                    raise self._lost(Overrun.TIME)
        line, self._received = bytes(self._received[:end]), self._received[end + 1 :]
        return line

    def pause(self) -> None:
        """Stops all of its threads, until it is next sent a line or asked to exit."""
        if self._process is not None:
            self._paused = True
            self._process.signal(signal.SIGSTOP)

    def hang_up(self) -> None:
        """Closes its input, which asks it to exit. Safe from another thread."""
        with self._hanging_up:
            if self._listening and self._process is not None:
                self._listening = False
                os.close(self._process.requests)
                self._resume()

    def abandon(self) -> None:
        """Ends the process at once. Safe from another thread."""
        if (process := self._process) is not None:
            process.kill()
            self._clean_up(process.pid)

    def stop(self, gently: bool = True) -> int:
        """Ends the process, if there is one, and returns its exit status."""
        self.hang_up()
        process, self._process = self._process, None
        if process is None:
            return 0
        clock = Clock(process.pid)
        while gently and not _has_ended(process) and not clock.has_passed(_GRACE):
            pass
        process.kill()
        os.close(process.replies)
        status = process.wait()
        self._clean_up(process.pid)
        return status

    def close(self) -> None:
        self.stop()
        self._spawner.close()

    def _resume(self) -> None:
        if self._paused and self._process is not None:
            self._paused = False
            self._process.signal(signal.SIGCONT)

    def _pump(self, process: Process) -> bool:
        """Writes and reads as much as the pipes allow. Returns False once the process has closed its end."""
        with self._hanging_up if self._unsent else contextlib.nullcontext():
            writing = [process.requests] if self._unsent and self._listening else []
            readable, writable, _ = select.select([process.replies], writing, [], _POLL)
            try:
                if writable:
                    self._unsent = self._unsent[os.write(process.requests, self._unsent) :]
            except BrokenPipeError:
                return False
        if readable:
            self._received += (chunk := os.read(process.replies, 2**20))
            return bool(chunk)
        return True

    def _lost(self, overrun: Overrun | None) -> ProcessLost:
        """A process that is already exiting may finish, so that we report its own status and not our SIGKILL."""
        status = self.stop(gently=overrun is None)
        return ProcessLost(overrun, status, scrub(self._spawner.log()))


def _has_ended(process: Process) -> bool:
    """Waits briefly for the process, and discards its remaining output."""
    if select.select([process.replies], [], [], _POLL)[0] and not os.read(process.replies, 2**20):
        time.sleep(0.002)
    try:
        return psutil.Process(process.pid).status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def scrub(text: str) -> str:
    """Removes local folders, the host, memory addresses and terminal colours, since the text may be committed."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text[:_LONGEST_MESSAGE])
    text = re.sub(r"(?<![\w.)\]/:])/[^\s\"']*?(site-packages|registry/src/[^/]+)/", "", text)
    text = re.sub(r"(?<![\w.)\]/:])/(?:[^\s/\"']+/){2,}", "", text)
    host = re.escape(socket.gethostname().partition(".")[0])
    text = re.sub(rf"\[{host}(\.[\w.-]+)?:\d+\] ", "", text)  # as Open MPI starts each line of a backtrace
    return re.sub(r"\b0x[0-9a-f]{6,}\b", "0x...", text)


def resident_bytes(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.Error:
        return 0


def describe_exit(status: int) -> str:
    """`SIGSEGV` for -11, `Exit1` for 1."""
    if status >= 0:
        return f"Exit{status}"
    return signal.Signals(-status).name if -status in set(signal.Signals) else f"Signal{-status}"
