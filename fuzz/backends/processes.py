"""Starts and ends the operating-system processes behind a runner or a worker."""

import contextlib
import os
import signal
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
from fuzz.backends.protocol import Launch
from fuzz.backends.serve import FORK_SOCKET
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


@dataclass(frozen=True)
class Process:
    pid: int
    requests: int  # descriptors
    replies: int
    wait: Callable[[], int]  # the exit status, negative for a signal

    def kill(self) -> None:
        """Kills the process and every process that it started."""
        for send in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                send(self.pid, signal.SIGKILL)


class Spawner:
    """Starts one process at a time for a launch. They share one scratch folder, `TMPDIR`, which also has their log."""

    def __init__(self, launch: Launch, in_scratch: bool = True, inherit: bool = False) -> None:
        """Without `in_scratch`, they run in our own folder. With `inherit`, the fork server is our fork."""
        self._launch, self._in_scratch, self._inherit = launch, in_scratch, inherit
        self._scratch = tempfile.TemporaryDirectory(prefix="fuzz-", ignore_cleanup_errors=True)
        self._log = Path(self._scratch.name, "worker.log").open("ab+", buffering=0)  # noqa: SIM115 - until close()
        self._attribution = Path(self._scratch.name, "attribution")
        self._parent: tuple[subprocess.Popen[bytes] | ForkedParent, socket.socket] | None = None

    def spawn(self) -> Process:
        self.clear_log()
        self._attribution.write_bytes(b"")
        (request_read, request_write), (reply_read, reply_write) = os.pipe(), os.pipe()
        os.set_blocking(request_write, False)
        try:
            if self._launch.forks and sys.platform == "linux":
                pid, wait = self._fork(request_read, reply_write)
            else:
                process = self._start({}, stdin=request_read, stdout=reply_write)
                pid, wait = process.pid, process.wait
        finally:
            os.close(request_read)
            os.close(reply_write)
        return Process(pid, request_write, reply_read, wait)

    def clear_log(self) -> None:
        self._log.truncate(0)

    def log(self) -> str:
        size = os.fstat(self._log.fileno()).st_size
        text = os.pread(self._log.fileno(), _LOG_TAIL, max(0, size - _LOG_TAIL)).decode(errors="replace")
        return text.strip()

    def last_owner(self) -> str:
        """Whose code the process was running when it ended. Empty for the backend's."""
        return self._attribution.read_text(encoding="utf-8").strip()

    def close(self) -> None:
        self._end_parent()
        self._log.close()
        self._scratch.cleanup()

    def _variables(self) -> dict[str, str]:
        return {"TMPDIR": self._scratch.name, ATTRIBUTION_FILE: str(self._attribution)}

    def _start(self, extra: dict[str, str], **streams: Any) -> subprocess.Popen[bytes]:
        folder = self._scratch.name if self._in_scratch else None
        environment = os.environ | QUIET_ENVIRONMENT | self._variables()
        environment |= dict(self._launch.environment) | extra
        try:
            return subprocess.Popen(
                self._launch.command, env=environment, cwd=folder, stderr=self._log, start_new_session=True, **streams
            )
        except OSError as error:
            raise BackendError(f"cannot start {self._launch.command[0]}: {error.strerror}") from None

    def _fork(self, requests: int, replies: int) -> tuple[int, Callable[[], int]]:
        if self._parent is None or self._parent[0].poll() is not None:
            self._end_parent()
            ours, theirs = socket.socketpair()
            with theirs:
                streams = {"stdin": subprocess.DEVNULL, "stdout": self._log, "pass_fds": [theirs.fileno()]}
                if self._inherit:
                    launch = replace(self._launch, environment=(*self._launch.environment, *self._variables().items()))
                    self._parent = ForkedParent(launch, self._scratch.name, self._log.fileno(), theirs), ours
                else:
                    self._parent = self._start({FORK_SOCKET: str(theirs.fileno())}, **streams), ours
        control = self._parent[1]
        with contextlib.suppress(OSError):
            socket.send_fds(control, [b"f"], [requests, replies])
        pid = _read_number(control)
        if pid is None:
            raise BackendError(f"the worker did not start:\n{self.log()}")

        def wait() -> int:
            status = _read_number(control)
            return -signal.SIGKILL if status is None else status

        return pid, wait

    def _end_parent(self) -> None:
        if self._parent is not None:
            process, control = self._parent
            control.close()
            process.kill()
            process.wait()
            self._parent = None


def _read_number(control: socket.socket) -> int | None:
    """Reads one line from the fork server. Returns None if the server has exited."""
    line = b""
    while not line.endswith(b"\n"):
        try:
            byte = control.recv(1)
        except OSError:
            return None
        if not byte:
            return None
        line += byte
    return int(line)
