"""A fork server imports once, and then forks a process for each request. Standard library only.

A request is one packet on the server's control socket, so any number of clients can share that socket. It holds the
child's environment variables, its two pipes, its log and a private socket. On the last, the server reports the child's
id, and then its exit status.
"""

import contextlib
import ctypes
import json
import os
import selectors
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass

#: The environment variable with the descriptor of a fork server's control socket.
FORK_SOCKET = "FUZZ_FORK_SOCKET"
_LONGEST_REQUEST = 2**16  # bytes


@dataclass(frozen=True)
class Child:
    pid: int
    _reports: socket.socket

    def wait(self) -> int:
        """The exit status, negative for a signal."""
        with self._reports:
            status = _read_number(self._reports)
        return -signal.SIGKILL if status is None else status


def socket_pair() -> tuple[socket.socket, socket.socket]:
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def request_fork(
    control: socket.socket, requests: int, replies: int, log: int, variables: Mapping[str, str]
) -> Child | None:
    """Waits until the server has finished its imports. None if it has ended."""
    ours, theirs = socket_pair()
    with theirs, contextlib.suppress(OSError):
        socket.send_fds(control, [json.dumps(variables).encode()], [requests, replies, log, theirs.fileno()])
    if (pid := _read_number(ours)) is None:
        ours.close()
        return None
    return Child(pid, ours)


def _read_number(reports: socket.socket) -> int | None:
    try:
        packet = reports.recv(32)
    except OSError:
        return None
    return int(packet) if packet else None


def end_with_parent() -> None:
    """Has Linux kill this process when its parent dies. A hung worker would not notice that its pipe has closed."""
    if sys.platform == "linux":
        set_parent_death_signal = 1
        ctypes.CDLL(None).prctl(set_parent_death_signal, int(signal.SIGKILL))


def kill_group(pid: int) -> None:
    """Kills the process and every process that it started."""
    for send in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            send(pid, signal.SIGKILL)


class ForkServer:
    """It runs no request of its children, so each of them starts from the same state."""

    def __init__(self, control: socket.socket, kills_orphans: bool = True) -> None:
        """With `kills_orphans`, a child is killed when the client that asked for it is gone."""
        self._control, self._kills_orphans = control, kills_orphans
        self._children: dict[int, socket.socket] = {}
        self._selector = selectors.PollSelector()
        self._signals, self._wake_up = socket.socketpair()

    def watch(self, other: socket.socket, on_readable: Callable[[], None]) -> None:
        """`serve` calls the function once, when the socket can be read."""
        self._selector.register(other, selectors.EVENT_READ, on_readable)

    def serve(self) -> tuple[int, int] | None:
        """In a child, returns its two pipes. In the server, returns None once every client has closed its socket."""
        self._wake_up.setblocking(False)
        signal.set_wakeup_fd(self._wake_up.fileno(), warn_on_full_buffer=False)
        handler = signal.signal(signal.SIGCHLD, lambda *_: None)
        self._selector.register(self._control, selectors.EVENT_READ)
        self._selector.register(self._signals, selectors.EVENT_READ)
        while True:
            key, _ = self._selector.select()[0]
            if key.fileobj is self._signals:
                self._signals.recv(4096)
                self._report_exits()
            elif key.fileobj is not self._control:
                self._selector.unregister(key.fileobj)
                key.data()
            else:
                packet, descriptors, _, _ = socket.recv_fds(self._control, _LONGEST_REQUEST, 4)
                if not packet:
                    return None
                if pipes := self._fork(json.loads(packet), *descriptors):
                    signal.signal(signal.SIGCHLD, handler or signal.SIG_DFL)
                    return pipes

    def _fork(
        self, variables: dict[str, str], requests: int, replies: int, log: int, reports: int
    ) -> tuple[int, int] | None:
        sys.stdout.flush()
        if (pid := os.fork()) == 0:
            signal.set_wakeup_fd(-1)
            for inherited in (self._control, self._signals, self._wake_up, *self._children.values()):
                inherited.close()
            os.setpgid(0, 0)
            os.dup2(log, 1)
            os.dup2(log, 2)
            os.close(log)
            os.close(reports)
            os.set_inheritable(requests, False)
            os.set_inheritable(replies, False)
            os.environ.update(variables)
            tempfile.tempdir = None
            return requests, replies
        for descriptor in (requests, replies, log):
            os.close(descriptor)
        self._children[pid] = client = socket.socket(fileno=reports)
        _report(client, pid)
        self.watch(client, lambda: kill_group(pid) if self._kills_orphans else None)
        return None

    def _report_exits(self) -> None:
        for pid in list(self._children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                with self._children.pop(pid) as client:
                    with contextlib.suppress(KeyError):
                        self._selector.unregister(client)
                    _report(client, os.waitstatus_to_exitcode(status))


def _report(client: socket.socket, number: int) -> None:
    with contextlib.suppress(OSError):
        client.send(b"%d" % number)
