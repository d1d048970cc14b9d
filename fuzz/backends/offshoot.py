"""Starts a forking worker's parent as a copy of this process, which has paid for imports and a model's weights."""

import contextlib
import gc
import os
import signal
import socket
import stat
import tempfile
import traceback

from fuzz.backends import serve
from fuzz.backends.protocol import Launch


class Offshoot:
    """Has what a spawner needs of a `Popen`. The launch's command is that of `python_worker`."""

    def __init__(self, launch: Launch, scratch: str, log: int, control: socket.socket) -> None:
        gc.freeze()  # a collection in the copy would write to every page, and so share none
        self._status: int | None = None
        self.pid = os.fork()
        if self.pid:
            return
        try:
            _forget_our_pipes(control.fileno())
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.setsid()
            os.chdir(scratch)
            tempfile.tempdir = scratch
            os.environ.update(launch.environment, **{serve.FORK_SOCKET: str(control.detach())})
            serve.main(launch.command[2], list(launch.command[3:]))
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)

    def poll(self) -> int | None:
        return self._reap(os.WNOHANG)

    def wait(self) -> int | None:
        return self._reap(0)

    def kill(self) -> None:
        if self._status is None:
            os.kill(self.pid, signal.SIGKILL)

    def _reap(self, how: int) -> int | None:
        if self._status is None:
            pid, status = os.waitpid(self.pid, how)
            self._status = os.waitstatus_to_exitcode(status) if pid else None
        return self._status


def _forget_our_pipes(kept: int) -> None:
    """Or their other ends would never see them close. The numbers stay taken, as objects here still hold them."""
    nothing = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            mode = os.fstat(descriptor).st_mode
            if descriptor != kept and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
                os.dup2(nothing, descriptor)
