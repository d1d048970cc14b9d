"""Lanes on a Dask cluster: one for each thread of each worker. For trusted networks only."""

import contextlib
import importlib.metadata
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from fuzz.backends.protocol import Status
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.lanes import Done, Lane, LanesLost, ready_for, run_tasks
from fuzz.runner.client import Runner, RunnerDied
from fuzz.runner.tasks import Task

_CONNECT_SECONDS = 15
_ROLL_CALL = 1.0  # seconds between looks at which workers there are
_EMPTY_SECONDS = 60  # to wait for a worker to join a cluster that has none

_runners: dict[tuple[str, int], Runner] = {}  # on a worker: by campaign and position


def _survey(specs: Sequence[Spec], threads: int, version: str) -> list[dict[str, Status]]:
    if importlib.metadata.version("opchain-fuzz") != version:
        raise BackendError(f"it has another version of fuzz than the driver's {version}")
    return [ready_for(specs, position) for position in range(threads)]


def _run(campaign: str, position: int, tasks: Sequence[Task]) -> list[object]:
    if (campaign, position) not in _runners:
        _runners[campaign, position] = Runner()
    return run_tasks(_runners[campaign, position], tasks)


def _dismiss(campaign: str) -> None:
    for key in [key for key in _runners if key[0] == campaign]:
        _runners.pop(key).close()


class _ClusterLane:
    batch_seconds = 5.0  # a Dask task costs some milliseconds in the scheduler and in the driver

    def __init__(self, client: Any, campaign: str, worker: str, position: int, ready: Mapping[str, Status]) -> None:
        self.ready = ready
        self._client, self._place, self._worker = client, (campaign, position), worker
        self._future: Any = None
        self.is_cut_off = False

    def start(self, tasks: Sequence[Task], done: Done) -> None:
        def report(future: Any) -> None:
            try:
                done(future.result())
            except Exception as error:
                self.is_cut_off = future.status != "error"  # no fault of the task's, so it is run again
                if future is self._future and not self.is_cut_off:
                    done([RunnerDied(f"the cluster lost the task: {error}")])

        # Pinned, so that Dask never runs it again elsewhere: the driver alone decides that, and counts it once.
        try:
            self._future = self._client.submit(_run, *self._place, _Opaque(tasks), workers=[self._worker], pure=False)
            self._future.add_done_callback(report)
        except Exception:  # the scheduler is gone, which the next roll call will say
            self.is_cut_off = True

    def leave(self) -> None:
        future, self._future = self._future, None
        if future is not None:
            future.cancel()


class _Opaque(Sequence[Task]):
    """Keeps Dask from searching every task's arguments for futures."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        self._tasks = tasks

    def __getitem__(self, index: Any) -> Any:
        return self._tasks[index]

    def __len__(self) -> int:
        return len(self._tasks)


class ClusterLanes:
    def __init__(self, address: str, specs: Sequence[Spec]) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise BackendError("--cluster needs Dask: install this package with its `cluster` extra") from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BackendError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._specs, self._campaign = address, list(specs), uuid.uuid4().hex
        self._surveys: dict[str, Any] = {}
        self._lanes: dict[str, list[_ClusterLane]] = {}
        self._called, self._last_alive = -_ROLL_CALL, time.monotonic()
        self.notices: list[str] = []

    def current(self) -> Sequence[Lane]:
        if time.monotonic() >= self._called + _ROLL_CALL:
            self._called = time.monotonic()
            self._call_the_roll()
        lanes = [lane for each in self._lanes.values() for lane in each]
        if lanes:
            self._last_alive = time.monotonic()
        elif time.monotonic() > self._last_alive + _EMPTY_SECONDS:
            raise LanesLost(f"the cluster has had no usable worker for {_EMPTY_SECONDS} s")
        return lanes

    def close(self) -> None:
        with contextlib.closing(self._client), contextlib.suppress(Exception):  # of a scheduler that is gone
            for lanes in self._lanes.values():
                for lane in lanes:
                    lane.leave()
            if self._client.status == "running":
                self._client.run(_dismiss, self._campaign, on_error="ignore")

    def _call_the_roll(self) -> None:
        try:
            self._take_the_roll(self._client.nthreads())
        except Exception as error:
            raise LanesLost(f"the Dask scheduler at {self._address} is gone ({type(error).__name__})") from None

    def _take_the_roll(self, threads: Mapping[str, int]) -> None:
        cut_off = {worker for worker, lanes in self._lanes.items() if any(lane.is_cut_off for lane in lanes)}
        for worker in (self._surveys.keys() - threads.keys()) | cut_off:
            del self._surveys[worker]
            for lane in self._lanes.pop(worker, ()):
                lane.leave()
        version = importlib.metadata.version("opchain-fuzz")
        for worker, count in threads.items():
            if worker not in self._surveys:
                self._surveys[worker] = self._client.submit(
                    _survey, self._specs, count, version, workers=[worker], pure=False
                )
            if worker not in self._lanes and self._surveys[worker].done():
                self._lanes[worker] = self._enlist(worker)

    def _enlist(self, worker: str) -> list[_ClusterLane]:
        try:
            found = self._surveys[worker].result()
        except Exception as error:
            self.notices.append(f"the worker {worker} is not used: {error}")
            return []
        return [
            _ClusterLane(self._client, self._campaign, worker, position, ready) for position, ready in enumerate(found)
        ]
