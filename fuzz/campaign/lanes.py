"""Where tasks run. A lane runs one list of tasks at a time, on this machine or on a cluster's."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from fuzz.backends.protocol import Status
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.runner.client import Runner, RunnerDied, RunnerParent
from fuzz.runner.tasks import Task

#: A callback that gets the result of each task that ran. For a task that raised, the result is the exception.
Done = Callable[[list[object]], None]


class LanesLost(Exception):
    """No lane can run tasks any more."""


class Lane(Protocol):
    ready: Mapping[str, Status]  # by spec, as text
    batch_seconds: float  # how much work to send at once

    def start(self, tasks: Sequence[Task], done: Done) -> None: ...


class Lanes(Protocol):
    notices: list[str]  # messages for the user; the caller that shows them empties the list

    def current(self) -> Sequence[Lane]:
        """The lanes that are alive. The tasks of a lane that has left are never reported. Raises `LanesLost`."""

    def close(self) -> None: ...


def run_tasks(runner: Runner, tasks: Sequence[Task]) -> list[object]:
    """Stops if the runner dies, since its replacement lacks the state that the earlier tasks set up."""
    results: list[object] = []
    for task in tasks:
        try:
            results.append(runner.run(task))
        except Exception as error:
            results.append(error)
            if isinstance(error, RunnerDied):
                break
    return results


def ready_for(specs: Sequence[Spec], position: int) -> dict[str, Status]:
    """The backends that a machine's lane at this position may run."""
    statuses = {str(spec): resolve(spec).status() for spec in specs}
    return {
        key: status for key, status in statuses.items() if status.ready and position < status.jobs_allowed(position + 1)
    }


def close_runners(runners: Sequence[Runner], parent: RunnerParent) -> None:
    if not any(runner.running for runner in runners):
        parent.close()  # it may still be importing, and a runner that waits for it cannot be closed
    with ThreadPoolExecutor(max(1, len(runners))) as threads:
        list(threads.map(Runner.close, runners))
    parent.close()


class _LocalLane:
    batch_seconds = 0.0

    def __init__(self, ready: Mapping[str, Status], parent: RunnerParent) -> None:
        self.ready = ready
        self.runner = Runner(parent)
        self._thread = ThreadPoolExecutor(1)

    def start(self, tasks: Sequence[Task], done: Done) -> None:
        self._thread.submit(lambda: done(run_tasks(self.runner, tasks)))


class LocalLanes:
    """The backends start in the background as soon as this is made."""

    def __init__(self, specs: Sequence[Spec], jobs: int, compared: Sequence[Spec] = ()) -> None:
        self.notices: list[str] = []
        ready = [ready_for(specs, position) for position in range(jobs)]
        self._parent = RunnerParent([spec for spec in specs if str(spec) in ready[0]], compared)
        self._lanes = [_LocalLane(statuses, self._parent) for statuses in ready]

    def current(self) -> Sequence[Lane]:
        return self._lanes

    def close(self) -> None:
        close_runners([lane.runner for lane in self._lanes], self._parent)
