"""Our side of the wire: asks a worker about a case, and outlives whatever the worker does."""

import contextlib
import os
import re
import select
import signal
import time
from collections.abc import Callable
from dataclasses import replace

import msgspec
import psutil

from fuzz.backends.messages import Failure, Observation, Request
from fuzz.backends.processes import Process, Spawner
from fuzz.backends.protocol import Launch
from fuzz.case.document import to_document

#: `Failure.stage` when the worker died, and `Failure.type` when we ended it.
DIED, TIMEOUT, MEMORY_LIMIT = "process", "Timeout", "MemoryLimit"

_POLL = 0.1  # seconds between looks at a silent worker's memory
_START_ALLOWANCE = 120  # seconds more for a worker's first case, which pays for imports on a cold disk
_BYTES_PER_TIMEOUT, _STEPS_PER_TIMEOUT = 2**24, 200  # a real model gets the launch's timeout once more for each
_LONGEST_MESSAGE = 6000  # characters; some libraries print a whole graph
_GRACE = 2  # seconds for a worker to leave by itself, closing its device, before it is killed
_decoder = msgspec.json.Decoder(Observation)


class _Lost(Exception):
    """The worker will not answer. The argument says why we gave up, and is empty if the worker ended by itself."""


class Worker:
    """Starts its process on demand, and again after a death, a `restart` or the launch's lifetime."""

    def __init__(self, launch: Launch, clean_up: Callable[[int], None] = lambda pid: None) -> None:
        self._launch = launch
        self._clean_up = clean_up
        self._spawner = Spawner(launch)
        self._process: Process | None = None
        self._served = 0

    @property
    def running(self) -> bool:
        return self._process is not None

    def observe(self, request: Request) -> Observation:
        """A death, a hang or a memory blow-up comes back as a failure at the stage `DIED`."""
        if self._process is None:
            self._process, self._served = self._spawner.spawn(), 0
        else:
            self._spawner.clear_log()
        cases = {"case": request.case, "compiled_for": request.compiled_for}
        documents = {key: to_document(replace(case, finding=None)) for key, case in cases.items() if case}
        message = msgspec.json.encode(vars(request) | documents) + b"\n"
        scale = 1 + len(message) / _BYTES_PER_TIMEOUT + len(request.case.steps) / _STEPS_PER_TIMEOUT
        allowance = self._launch.timeout * scale + (0 if self._served else _START_ALLOWANCE)
        try:
            observation = _decoder.decode(self._exchange(self._process, message, time.monotonic() + allowance))
        except _Lost as lost:
            status = self.stop(grace=0 if str(lost) else _GRACE)
            return Observation(failure=Failure(DIED, str(lost) or describe_exit(status), scrub(self._spawner.log())))
        except msgspec.DecodeError as error:
            self.stop(grace=0)
            return Observation(gap=f"the worker's reply cannot be read: {error}")
        self._served += 1
        if observation.restart or self._served >= self._launch.lifetime:
            self.stop()
        if failure := observation.failure:
            failure = replace(failure, message=scrub(failure.message), traceback=scrub(failure.traceback))
        return replace(observation, failure=failure, gap=scrub(observation.gap))

    def stop(self, grace: float = _GRACE) -> int:
        """Ends the process, if there is one, and returns its exit status."""
        process, self._process = self._process, None
        if process is None:
            return 0
        os.close(process.requests)
        select.select([process.replies], [], [], grace)  # readable once the worker has closed its end
        process.kill()
        os.close(process.replies)
        status = process.wait()
        self._clean_up(process.pid)
        return status

    def abandon(self) -> None:
        """Ends the process at once. Safe from another thread, while a case is running."""
        if (process := self._process) is not None:
            process.kill()
            self._clean_up(process.pid)

    def close(self) -> None:
        self.stop()
        self._spawner.close()

    def _exchange(self, process: Process, message: bytes, deadline: float) -> bytes:
        unsent, chunks = memoryview(message), []
        while True:
            readable, writable, _ = select.select([process.replies], [process.requests] if unsent else [], [], _POLL)
            if writable:
                try:
                    unsent = unsent[os.write(process.requests, unsent) :]
                except BrokenPipeError:
                    raise self._ended(process) from None
            if readable:
                chunks.append(os.read(process.replies, 2**20))
                if not chunks[-1]:
                    raise self._ended(process)
                if chunks[-1].endswith(b"\n"):
                    return b"".join(chunks)
            if time.monotonic() > deadline:
                raise _Lost(TIMEOUT)
            if not readable and not writable and resident_bytes(process.pid) > self._launch.memory:
                raise _Lost(MEMORY_LIMIT)

    def _ended(self, process: Process) -> _Lost:
        """Lets a worker that has closed its pipes finish dying, so that its status is its own and not our kill's."""
        deadline = time.monotonic() + _GRACE
        with contextlib.suppress(psutil.Error):
            while psutil.Process(process.pid).status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.002)
        return _Lost("")


def scrub(text: str) -> str:
    """Without this machine's folders, addresses and terminal colours, since it may be committed."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", text[:_LONGEST_MESSAGE])
    text = re.sub(r"(?<![\w.)\]/:])/[^\s\"']*?(site-packages|registry/src/[^/]+)/", "", text)
    text = re.sub(r"(?<![\w.)\]/:])/(?:[^\s/\"']+/){2,}", "", text)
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
