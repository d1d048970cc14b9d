"""A campaign imports once, and its clock starts when its backends are ready."""

import sys
import threading
from types import SimpleNamespace

import psutil
import pytest

from fuzz.backends.protocol import Status
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign import ledger
from fuzz.campaign.events import Plan
from fuzz.campaign.lanes import LocalLanes
from fuzz.campaign.loop import run_campaign
from fuzz.campaign.starting import wait_until_ready
from fuzz.runner.tasks import Task

CONTROL, LIBTORCH = Spec("control"), Spec("libtorch")


class HeldLanes:
    """One lane, whose tasks end only when the test says so."""

    ready = dict.fromkeys(("control", "libtorch"), Status(True))

    def __init__(self):
        self.notices, self.started = [], []

    def current(self):
        return [self]

    def start(self, tasks, done):
        self.started.append((tasks, done))

    def close(self):
        pass


def test_progress_names_the_backends_that_are_not_ready(tmp_path):
    lanes = HeldLanes()
    events = wait_until_ready(Plan((CONTROL, LIBTORCH), tmp_path, tmp_path, 0), lanes, threading.Event())
    assert next(events).starting == ("control", "libtorch")
    lanes.started[0][1]([BackendError("it is broken, which its first case will report")])
    assert next(events).starting == ("libtorch",)
    lanes.started[1][1]([None])
    assert not list(events)
    assert [tasks for tasks, _ in lanes.started] == [[Task("warm_up", (spec,))] for spec in (CONTROL, LIBTORCH)]


def test_the_time_that_a_start_takes_is_not_the_budgets(tmp_path, monkeypatch):
    now, stop = [0], threading.Event()
    monkeypatch.setattr(ledger, "time", SimpleNamespace(monotonic=lambda: now[0]))
    events = run_campaign(Plan((CONTROL,), tmp_path / "c", tmp_path / "r", 0, seconds=60), stop, HeldLanes())
    assert next(events).starting
    now[0] = 100
    stop.set()
    (finished,) = events
    assert finished.seconds == 0 and finished.unchecked() == ["control ran no case"]


@pytest.mark.parametrize(("text", "count"), [("control", 1), ("coreml", 2), ("coreml:frontend=export", 1)])
def test_a_backend_lists_each_kind_of_worker_once(text, count):
    assert len(resolve(Spec.parse(text)).one_for_each_launch()) == count


@pytest.mark.skipif(sys.platform != "linux", reason="runners are forked only on Linux")
def test_jobs_share_one_parent_and_their_workers_another(tmp_path):
    lanes = LocalLanes([LIBTORCH], 2, [CONTROL])
    try:
        list(wait_until_ready(Plan((LIBTORCH,), tmp_path, tmp_path, 0), lanes, threading.Event()))
        parent = psutil.Process(lanes._parent._parent.process.pid)
        # Two runners, and LibTorch's parent with two workers. Nothing has asked for the control.
        assert sorted(len(child.children()) for child in parent.children()) == [0, 0, 2]
        processes = [parent, *parent.children(recursive=True)]
    finally:
        lanes.close()
    assert not [process for process in processes if process.is_running()]
