"""Starts a fork server by forking this process, so that it shares our imports and a loaded model's weights."""

import contextlib
import gc
import os
import signal
import socket
import stat
import sys
import tempfile
import traceback

from fuzz.backends import serve
from fuzz.backends.forking import FORK_SOCKET
from fuzz.backends.protocol import Launch


class ForkedParent:
    """Has the methods of `Popen` that a `Parent` uses. The launch's command must come from `python_worker`."""

    def __init__(self, launch: Launch, scratch: str, log: int, control: socket.socket) -> None:
        gc.freeze()  # a garbage collection in the child would write to every page, so none would stay shared
        self._status: int | None = None
        self.pid = os.fork()
        if self.pid:
            return
        try:
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            _close_inherited_pipes(control.fileno())
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.setsid()
            os.chdir(scratch)
            tempfile.tempdir = scratch
            os.environ.update(launch.environment, **{FORK_SOCKET: str(control.detach())})
            sys.argv = list(launch.command[1:])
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


def _close_inherited_pipes(kept: int) -> None:
    """Closes inherited pipes and sockets, or their other ends would never see EOF.

    Each descriptor is redirected to the null device, since inherited objects still refer to its number.
    """
    null_device = os.open(os.devnull, os.O_RDWR)
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            mode = os.fstat(descriptor).st_mode
            if descriptor != kept and (stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode)):
                os.dup2(null_device, descriptor)
