"""Waits until every lane has started its workers, so that none of a campaign's budget goes on imports."""

import queue
import threading
import time
from collections.abc import Iterator

from fuzz.campaign.events import Notice, Plan, Progress
from fuzz.campaign.lanes import Lane, Lanes
from fuzz.runner.tasks import session_proxy

_TICK = 0.25  # seconds between progress events
_LONGEST_WAIT = 300  # seconds; a backend that is not ready by then starts within the budget, or runs no case


def wait_until_ready(plan: Plan, lanes: Lanes, stop: threading.Event) -> Iterator[Progress | Notice]:
    """A backend that does not start is not reported here, but by the first case that is sent to it.

    Only a cluster's first lanes are waited for, or one that keeps growing would never begin.
    """
    waiting: dict[Lane, list[str]] = {}  # the backends that each lane has yet to start; it is busy with the first
    done: queue.SimpleQueue[Lane] = queue.SimpleQueue()
    specs, began = {str(spec): spec for spec in plan.backends}, time.monotonic()

    def start_next(lane: Lane) -> None:
        if waiting[lane]:
            session = session_proxy(lambda task: lane.start([task], lambda results: done.put(lane)))
            session.warm_up(specs[waiting[lane][0]])

    while not stop.is_set() and time.monotonic() < began + _LONGEST_WAIT:
        alive = lanes.current()
        yield from map(Notice, lanes.notices)
        lanes.notices.clear()
        if not waiting:
            if not alive and plan.seconds is not None and time.monotonic() > began + plan.seconds:
                return
            for lane in alive:
                waiting[lane] = list(lane.ready)
                start_next(lane)
        names = {name for lane in alive for name in waiting.get(lane, ())}
        if waiting and not names:
            return
        yield Progress(0, [], starting=tuple(name for name in specs if name in names or not waiting))
        try:
            lane = done.get(timeout=_TICK)
        except queue.Empty:
            continue
        del waiting[lane][0]
        start_next(lane)
