"""Lanes on a Dask cluster: one for each thread of each worker. For trusted networks only."""

import contextlib
import importlib.metadata
import threading
import time
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from fuzz.backends.protocol import Status
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.lanes import Done, Lane, LanesLost, close_runners, ready_for, run_tasks
from fuzz.runner.client import Runner, RunnerDied, RunnerParent
from fuzz.runner.tasks import Task

_CONNECT_SECONDS = 15
_POLL_SECONDS = 1.0  # between requests for the list of workers
_EMPTY_SECONDS = 60  # to wait for a worker to join a cluster that has none

#: On a worker: for each campaign, the parent of its runners, and those by position.
_campaigns: dict[str, tuple[RunnerParent, dict[int, Runner]]] = {}
_starting = threading.Lock()


class _Campaign:
    """Not a dataclass, whose fields Dask would search for futures."""

    def __init__(self, specs: Sequence[Spec], compared: Sequence[Spec]) -> None:
        self.name, self.specs, self.compared = uuid.uuid4().hex, list(specs), list(compared)


def _ready_backends(specs: Sequence[Spec], threads: int, version: str) -> list[dict[str, Status]]:
    if importlib.metadata.version("opchain-fuzz") != version:
        raise BackendError(f"it has another version of fuzz than the driver's {version}")
    return [ready_for(specs, position) for position in range(threads)]


def _run(campaign: _Campaign, position: int, tasks: Sequence[Task]) -> list[object]:
    with _starting:
        if campaign.name not in _campaigns:
            ready = ready_for(campaign.specs, 0)
            fuzzed = [spec for spec in campaign.specs if str(spec) in ready]
            _campaigns[campaign.name] = RunnerParent(fuzzed, campaign.compared), {}
        parent, runners = _campaigns[campaign.name]
        if position not in runners:
            runners[position] = Runner(parent)
    return run_tasks(runners[position], tasks)


def _close_runners(campaign: str) -> None:
    if campaign in _campaigns:
        parent, runners = _campaigns.pop(campaign)
        close_runners(list(runners.values()), parent)


class _ClusterLane:
    batch_seconds = 5.0  # a Dask task costs some milliseconds in the scheduler and in the driver

    def __init__(
        self, client: Any, campaign: _Campaign, worker: str, position: int, ready: Mapping[str, Status]
    ) -> None:
        self.ready = ready
        self._client, self._runner_key, self._worker = client, (campaign, position), worker
        self._future: Any = None
        self.is_disconnected = False

    def start(self, tasks: Sequence[Task], done: Done) -> None:
        def report(future: Any) -> None:
            try:
                done(future.result())
            except Exception as error:
                self.is_disconnected = future.status != "error"  # the task did not raise, so it is run again
                if future is self._future and not self.is_disconnected:
                    done([RunnerDied(f"the cluster lost the task: {error}")])

        # The task is pinned to its worker. Only the driver retries a task, so that each case is counted once.
        try:
            self._future = self._client.submit(
                _run, *self._runner_key, _Opaque(tasks), workers=[self._worker], pure=False
            )
            self._future.add_done_callback(report)
        except Exception:  # the scheduler is gone, which the next poll will report
            self.is_disconnected = True

    def cancel(self) -> None:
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
    def __init__(self, address: str, specs: Sequence[Spec], compared: Sequence[Spec] = ()) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise BackendError("--cluster needs Dask: install this package with its `cluster` extra") from None
        try:
            self._client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise BackendError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        self._address, self._campaign = address, _Campaign(specs, compared)
        self._readiness: dict[str, Any] = {}
        self._lanes: dict[str, list[_ClusterLane]] = {}
        self._last_poll, self._last_alive = -_POLL_SECONDS, time.monotonic()
        self.notices: list[str] = []

    def current(self) -> Sequence[Lane]:
        if time.monotonic() >= self._last_poll + _POLL_SECONDS:
            self._last_poll = time.monotonic()
            self._poll_workers()
        lanes = [lane for worker_lanes in self._lanes.values() for lane in worker_lanes]
        if lanes:
            self._last_alive = time.monotonic()
        elif time.monotonic() > self._last_alive + _EMPTY_SECONDS:
            raise LanesLost(f"the cluster has had no usable worker for {_EMPTY_SECONDS} s")
        return lanes

    def close(self) -> None:
        with contextlib.closing(self._client), contextlib.suppress(Exception):  # the scheduler may be gone
            for lanes in self._lanes.values():
                for lane in lanes:
                    lane.cancel()
            if self._client.status == "running":
                self._client.run(_close_runners, self._campaign.name, on_error="ignore")

    def _poll_workers(self) -> None:
        try:
            self._update_lanes(self._client.nthreads())
        except Exception as error:
            raise LanesLost(f"the Dask scheduler at {self._address} is gone ({type(error).__name__})") from None

    def _update_lanes(self, threads: Mapping[str, int]) -> None:
        disconnected = {worker for worker, lanes in self._lanes.items() if any(lane.is_disconnected for lane in lanes)}
        for worker in (self._readiness.keys() - threads.keys()) | disconnected:
            del self._readiness[worker]
            for lane in self._lanes.pop(worker, ()):
                lane.cancel()
        version = importlib.metadata.version("opchain-fuzz")
        for worker, count in threads.items():
            if worker not in self._readiness:
                self._readiness[worker] = self._client.submit(
                    _ready_backends, self._campaign.specs, count, version, workers=[worker], pure=False
                )
            if worker not in self._lanes and self._readiness[worker].done():
                self._lanes[worker] = self._lanes_on(worker)

    def _lanes_on(self, worker: str) -> list[_ClusterLane]:
        try:
            found = self._readiness[worker].result()
        except Exception as error:
            self.notices.append(f"the worker {worker} is not used: {error}")
            return []
        return [
            _ClusterLane(self._client, self._campaign, worker, position, ready) for position, ready in enumerate(found)
        ]
