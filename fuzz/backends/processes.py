"""Starts and ends the operating-system processes behind a runner or a worker."""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fuzz.backends.attribution import ATTRIBUTION_FILE
from fuzz.backends.forked_parent import ForkedParent
from fuzz.backends.forking import FORK_SOCKET, Child, kill_group, request_fork, socket_pair
from fuzz.backends.log_tail import log_tail
from fuzz.backends.protocol import Launch
from fuzz.backends.spec import BackendError

#: Cases are tiny and jobs already fill the cores, so threads only add cost. A fixed hash seed makes runs repeatable.
QUIET_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    # Keeps oneDNN off its AVX512-FP16 and AMX kernels: eager's fp16 conv2d has crashed on a processor with both.
    "ONEDNN_MAX_CPU_ISA": os.environ.get("ONEDNN_MAX_CPU_ISA") or "AVX512_CORE_BF16",
    "PYTHONHASHSEED": "0",
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for a real model's tensors, or page faults take most of its time
    "TORCH_CPP_LOG_LEVEL": "ERROR",
}
_LOG_TAIL = 4000  # bytes; enough for a native library's crash message

#: The control sockets of the fork servers that this process shares with others. A runner inherits them from its parent.
shared_parents: dict[Launch, socket.socket] = {}


@dataclass(frozen=True)
class Process:
    pid: int
    requests: int  # descriptors
    replies: int
    wait: Callable[[], int]  # the exit status, negative for a signal

    def kill(self) -> None:
        """Kills the process and every process that it started."""
        kill_group(self.pid)

    def signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.pid, number)


def can_fork(launch: Launch) -> bool:
    return launch.forks and sys.platform == "linux"


class Scratch:
    """A process's `TMPDIR`, which also has its log."""

    def __init__(self, is_working_folder: bool = True) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="fuzz-", ignore_cleanup_errors=True)
        self.path, self._is_working_folder = self._folder.name, is_working_folder
        self.log = Path(self.path, "worker.log").open("ab+", buffering=0)  # noqa: SIM115 - until close()
        self.attribution = Path(self.path, "attribution")
        self.attribution.touch()
        self.variables = {"TMPDIR": self.path, ATTRIBUTION_FILE: str(self.attribution)}

    def start(self, launch: Launch, extra: dict[str, str], **streams: Any) -> subprocess.Popen[bytes]:
        folder = self.path if self._is_working_folder else None
        environment = os.environ | QUIET_ENVIRONMENT | self.variables | dict(launch.environment) | extra
        try:
            return subprocess.Popen(
                launch.command, env=environment, cwd=folder, stderr=self.log, start_new_session=True, **streams
            )
        except OSError as error:
            raise BackendError(f"cannot start {launch.command[0]}: {error.strerror}") from None

    def close(self) -> None:
        self.log.close()
        self._folder.cleanup()


class Parent:
    """The process of a fork server, which serves `control`. With `inherit`, it is a fork of this process."""

    def __init__(self, launch: Launch, scratch: Scratch, control: socket.socket, inherit: bool = False) -> None:
        self.scratch = scratch
        self.process: subprocess.Popen[bytes] | ForkedParent
        if inherit:
            launch = replace(launch, environment=(*launch.environment, *scratch.variables.items()))
            self.process = ForkedParent(launch, scratch.path, scratch.log.fileno(), control)
        else:
            streams = {"stdin": subprocess.DEVNULL, "stdout": scratch.log, "pass_fds": [control.fileno()]}
            self.process = scratch.start(launch, {FORK_SOCKET: str(control.fileno())}, **streams)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Spawner:
    """Starts one process at a time for a launch. They share one scratch folder."""

    def __init__(
        self, launch: Launch, in_scratch: bool = True, inherit: bool = False, shared: socket.socket | None = None
    ) -> None:
        """Without `in_scratch`, they run in our own folder. With `inherit`, a fork server of our own is our fork.

        `shared` is the control socket of another's fork server, which is used for as long as it lives.
        """
        self._launch, self._inherit, self._shared = launch, inherit, shared
        self._scratch = Scratch(in_scratch)
        self._parent: tuple[Parent, socket.socket] | None = None

    def spawn(self) -> Process:
        self.clear_log()
        self._scratch.attribution.write_bytes(b"")
        (request_read, request_write), (reply_read, reply_write) = os.pipe(), os.pipe()
        os.set_blocking(request_write, False)
        try:
            child = self._start(request_read, reply_write)
        except BaseException:
            os.close(request_write)
            os.close(reply_read)
            raise
        finally:
            os.close(request_read)
            os.close(reply_write)
        return Process(child.pid, request_write, reply_read, child.wait)

    def clear_log(self) -> None:
        self._scratch.log.truncate(0)

    def log(self) -> str:
        return log_tail(self._scratch.log.fileno(), _LOG_TAIL).strip()

    def last_running(self) -> tuple[str, list[str]]:
        """Whose code the process was running when it ended, which is empty for the backend's, and which kernels."""
        owner, *kernels = self._scratch.attribution.read_text(encoding="utf-8").split("\n")
        return owner.strip(), kernels

    def close(self) -> None:
        self._end_parent()
        self._scratch.close()

    def _start(self, requests: int, replies: int) -> Child | subprocess.Popen[bytes]:
        request = (requests, replies, self._scratch.log.fileno(), self._scratch.variables)
        if self._shared and (child := request_fork(self._shared, *request)):
            return child
        if not can_fork(self._launch):
            return self._scratch.start(self._launch, {}, stdin=requests, stdout=replies)
        if self._parent is None or self._parent[0].process.poll() is not None:
            self._end_parent()
            ours, theirs = socket_pair()
            with theirs:
                self._parent = Parent(self._launch, self._scratch, theirs, self._inherit), ours
        if child := request_fork(self._parent[1], *request):
            return child
        raise BackendError(f"the worker did not start:\n{self.log()}")

    def _end_parent(self) -> None:
        if self._parent is not None:
            parent, control = self._parent
            control.close()
            parent.kill()
            self._parent = None
