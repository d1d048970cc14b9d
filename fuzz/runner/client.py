"""The driver's handle on a runner process."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any

import psutil

from fuzz.backends.processes import QUIET_ENVIRONMENT
from fuzz.backends.worker import describe_exit, resident_bytes, scrub

#: Resident bytes for eager and the oracle. The float64 reruns of a real model take several times its weights.
MEMORY_LIMIT = int(os.environ.get("FUZZ_MEMORY_LIMIT") or min(12 * 2**30, psutil.virtual_memory().total // 2))
_POLL = 0.05  # seconds between looks at a busy runner's memory
_GRACE = 5  # seconds for a runner to end its workers


@dataclass(frozen=True)
class Task:
    """`function` is `module.name` under `fuzz.campaign.inside`. It is called with an `Examiner`, then `arguments`."""

    function: str
    arguments: tuple[Any, ...] = ()


class RunnerDied(Exception):
    """Eager PyTorch crashed, or ran out of memory or time. Never a finding."""


class Runner:
    """Starts its process on demand, and again after a death. What a task raises is raised here."""

    def __init__(self) -> None:
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def call(self, function: str, *arguments: Any) -> Any:
        return self.run(Task(function, arguments))

    def run(self, task: Task) -> Any:
        process = self._process or self._start()
        try:
            self._connection.send(task)
            while not self._connection.poll(_POLL):
                if resident_bytes(process.pid) > MEMORY_LIMIT:
                    self._stop()
                    raise RunnerDied(
                        f"eager PyTorch needs more than the limit of {MEMORY_LIMIT / 2**30:.1f} GB of memory"
                    )
            result = self._connection.recv()
        except (EOFError, OSError):
            raise RunnerDied(self._last_words(process)) from None
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        """Safe from another thread, while a task is running."""
        self._closed = True
        self._stop()

    def _start(self) -> subprocess.Popen[bytes]:
        if self._closed:
            raise RunnerDied("the run was stopped")
        self._scratch = tempfile.mkdtemp(prefix="fuzz-")
        ours, theirs = socket.socketpair()
        # -P keeps the user's folder off the path, where a checkout named after a backend would hide the installed one.
        command = [sys.executable, "-P", "-m", "fuzz.runner.main", str(theirs.fileno()), self._scratch]
        own = {"TMPDIR": self._scratch, "HYPOTHESIS_STORAGE_DIRECTORY": self._scratch}
        with theirs, open(f"{self._scratch}/runner.log", "wb") as log:
            self._process = subprocess.Popen(
                command,
                env=os.environ | QUIET_ENVIRONMENT | own,
                stdin=subprocess.PIPE,  # never written: its end tells the runner that we are gone
                stdout=log,
                stderr=log,
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
        self._connection = Connection(ours.detach())
        return self._process

    def _last_words(self, process: subprocess.Popen[bytes]) -> str:
        log = ""
        with contextlib.suppress(OSError), open(f"{self._scratch}/runner.log", errors="replace") as file:
            log = scrub(file.read().strip().rpartition("\n")[2])
        self._stop()
        cause = describe_exit(process.wait())
        if cause == "SIGPROF":
            return "eager PyTorch runs out of time"
        return f"eager PyTorch ends with {cause}" + (f": {log}" if process.returncode > 0 else "")

    def _stop(self) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        assert process.stdin is not None
        process.stdin.close()
        try:
            process.wait(_GRACE)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
        shutil.rmtree(self._scratch, ignore_errors=True)
