"""The driver's handles on a runner process, and on the parent that a campaign's runners are forked from."""

import contextlib
import math
import os
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import psutil

from fuzz.backends.forking import socket_pair
from fuzz.backends.processes import Parent, Scratch, Spawner
from fuzz.backends.protocol import Launch
from fuzz.backends.spec import Spec
from fuzz.backends.supervisor import Overrun, ProcessLost, Supervisor
from fuzz.diagnose.records import Tell
from fuzz.environments.overlay import Overlay, python_path
from fuzz.runner import wire
from fuzz.runner.tasks import Task, session_proxy

if TYPE_CHECKING:
    from fuzz.runner.session import Session

#: Resident bytes for eager and the oracle. The float64 reruns of a real model take several times its weights.
MEMORY_LIMIT = int(os.environ.get("FUZZ_MEMORY_LIMIT") or min(12 * 2**30, psutil.virtual_memory().total // 2))
_GRACE = 10  # seconds for a runner in the middle of a task to notice that it is to end


class RunnerDied(Exception):
    """Eager PyTorch crashed, or ran out of memory or time. Never a finding."""


class OutOfTime(Exception):
    """The time that the user gave is up."""


class RunnerParent:
    """Starts importing at once, and does not wait for that. Where forking is not safe, it has no process."""

    def __init__(self, fuzzed: Sequence[Spec], compared: Sequence[Spec] = ()) -> None:
        self.control: socket.socket | None = None
        self._parent: Parent | None = None
        if sys.platform == "linux":
            specs = wire.encode((fuzzed, compared)).decode()
            launch = _launch_in(None, "fuzz.runner.parent", specs)
            self.control, theirs = socket_pair()
            with theirs:
                self._parent = Parent(launch, Scratch(is_working_folder=False), theirs)

    def close(self) -> None:
        """Also ends every worker that is left."""
        parent, self._parent = self._parent, None
        if parent and self.control:
            assert isinstance(parent.process, subprocess.Popen)
            parent.process.terminate()
            with contextlib.suppress(subprocess.TimeoutExpired):
                parent.process.wait(_GRACE)
            parent.kill()
            self.control.close()
            parent.scratch.close()


class Runner:
    """Starts its process on demand, and again after a death. What a task raises is raised here."""

    def __init__(self, parent: RunnerParent | None = None) -> None:
        self._supervisor = _supervisor_in(None, parent)
        self._overlay: Overlay | None = None
        self._busy = threading.Lock()
        self._closed = False

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def running(self) -> bool:
        return self._supervisor.running

    def move_to(self, overlay: Overlay | None) -> None:
        """Later tasks run with these packages in front of our own. If that is a change, they get a new session."""
        with self._busy:
            if overlay != self._overlay:
                self._supervisor.close()
                self._supervisor, self._overlay = _supervisor_in(overlay), overlay

    def session(self, tell: Tell = lambda news: None, until: float = math.inf) -> "Session":
        """The runner's session. Each method call is sent to the runner through `run`, and waits for the reply."""
        return session_proxy(lambda task: self.run(task, tell, until))

    def run(self, task: Task, tell: Tell = lambda news: None, until: float = math.inf) -> Any:
        """`tell` receives the task's progress and causes. Raises `OutOfTime` when `time.monotonic()` passes `until`."""
        with self._busy:
            if self._closed:
                raise RunnerDied("the run was stopped")
            self._supervisor.send(wire.encode(task))
            if self._closed:  # while its process was being started
                self._supervisor.hang_up()
            try:
                while isinstance(reply := wire.decode(self._supervisor.receive(MEMORY_LIMIT, until=until)), wire.News):
                    tell(reply.content)
            except ProcessLost as lost:
                if lost.overrun == Overrun.TIME:
                    raise OutOfTime from None
                raise RunnerDied(_describe_death(lost)) from None
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        """Safe from another thread, while a task is running."""
        self._closed = True
        self._supervisor.hang_up()
        while not self._busy.acquire(timeout=_GRACE):
            self._supervisor.abandon()
        try:
            self._supervisor.close()
        finally:
            self._busy.release()


def _launch_in(overlay: Overlay | None, module: str, *arguments: str) -> Launch:
    path = python_path(overlay.folder) if overlay else python_path()
    # -P keeps the user's folder off the path, where a checkout named after a backend would hide the installed one.
    return Launch((sys.executable, "-P", "-m", module, *arguments), (("PYTHONPATH", path),) if path else ())


def _supervisor_in(overlay: Overlay | None, parent: RunnerParent | None = None) -> Supervisor:
    launch = _launch_in(overlay, "fuzz.runner.main")
    return Supervisor(Spawner(launch, in_scratch=False, shared=parent.control if parent else None))


def _describe_death(lost: ProcessLost) -> str:
    if lost.overrun == Overrun.MEMORY:
        return f"eager PyTorch needs more than the limit of {MEMORY_LIMIT / 2**30:.1f} GB of memory"
    if lost.status == -signal.SIGPROF:
        return "eager PyTorch runs out of time"
    last_line = lost.log.rpartition("\n")[2]
    return f"eager PyTorch ends with {lost}" + (f": {last_line}" if lost.status > 0 else "")
