"""Where tasks run. A lane runs one list of tasks at a time, on this machine or on a cluster's."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from fuzz.backends.protocol import Status
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.runner.client import Runner, RunnerDied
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
        key: status
        for key, status in statuses.items()
        if status.ready and (not status.max_jobs or position < status.max_jobs)
    }


class _LocalLane:
    batch_seconds = 0.0

    def __init__(self, ready: Mapping[str, Status]) -> None:
        self.ready = ready
        self.runner = Runner()
        self._thread = ThreadPoolExecutor(1)

    def start(self, tasks: Sequence[Task], done: Done) -> None:
        self._thread.submit(lambda: done(run_tasks(self.runner, tasks)))


class LocalLanes:
    def __init__(self, specs: Sequence[Spec], jobs: int) -> None:
        self.notices: list[str] = []
        self._lanes = [_LocalLane(ready_for(specs, position)) for position in range(jobs)]

    def current(self) -> Sequence[Lane]:
        return self._lanes

    def close(self) -> None:
        with ThreadPoolExecutor(len(self._lanes)) as threads:
            list(threads.map(Runner.close, [lane.runner for lane in self._lanes]))
