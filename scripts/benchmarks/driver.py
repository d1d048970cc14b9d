"""The driver's CPU time for each case on a cluster, and from it how many workers one driver can feed."""

import contextlib
import itertools
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.common import ROOT
from fuzz.backends.spec import Spec
from fuzz.campaign import table_writer
from fuzz.campaign.events import Plan, Progress
from fuzz.campaign.loop import run_campaign

_WARM_UP = 100  # cases; until then, runners are starting and being taught the corpus
_WORKERS = 2


@contextlib.contextmanager
def _cluster(folder: str) -> Iterator[tuple[str, list[psutil.Process]]]:
    """Started as the manual starts one. Gives its address, and its scheduler followed by its workers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    commands = [f"scheduler --host 127.0.0.1 --port {port}", *[f"worker {address} --nthreads 1 --no-nanny"] * _WORKERS]
    with contextlib.ExitStack() as stack:
        processes = []
        for command in commands:
            words = [sys.executable, "-m", "dask", *command.split(), "--no-dashboard"]
            processes.append(stack.enter_context(subprocess.Popen(words, cwd=folder, stderr=subprocess.DEVNULL)))
            stack.callback(processes[-1].terminate)
        yield address, [psutil.Process(each.pid) for each in processes]


def _spent(scheduler: psutil.Process) -> tuple[float, float, float]:
    """CPU seconds: of the driver without its thread for the tables, of the scheduler, and of that thread."""
    ids = {each.native_id for each in threading.enumerate() if each.name.startswith(table_writer.THREAD)}
    tables = sum(each.user_time + each.system_time for each in psutil.Process().threads() if each.id in ids)
    return time.process_time() - tables, sum(scheduler.cpu_times()[:2]), tables


def main(backend: str = "coreml:frontend=trace", seconds: float = 60) -> None:
    """It starts from the committed corpus, as a night does.

    Fixed costs are what the same campaign spends in as long again, with every runner paused.
    """
    stop, marks = threading.Event(), list[tuple[float, ...]]()
    with tempfile.TemporaryDirectory() as scratch, _cluster(scratch) as (address, (scheduler, *workers)):
        corpus, results = (shutil.copytree(ROOT / name, Path(scratch, name)) for name in ("corpus", "results"))
        plan = Plan((Spec.parse(backend),), corpus, results, 12345, cluster=address)
        with contextlib.ExitStack() as paused:
            for event in run_campaign(plan, stop):
                if not isinstance(event, Progress) or stop.is_set():
                    continue
                cases: float = sum(each.cases for each in event.tallies)
                if event.seconds > marks[-1][0] + seconds if marks else cases > _WARM_UP:
                    marks.append((event.seconds, cases, *_spent(scheduler)))
                    for runner in (it for worker in workers for it in worker.children()) if len(marks) == 2 else ():
                        runner.suspend()
                        paused.callback(runner.resume)
                if len(marks) == 3:
                    paused.close()
                    stop.set()
    (wall, cases, *busy), (rest, _, *idle) = (
        [b - a for a, b in zip(*it, strict=True)] for it in itertools.pairwise(marks)
    )
    rate = cases / wall / _WORKERS
    print(f"{cases:.0f} cases; a worker runs {rate:.1f} a second")
    for name, whole, fixed in zip(("driver", "scheduler"), busy, (each / rest for each in idle), strict=False):
        each = (whole - fixed * wall) / cases
        fed = f", enough for {(1 - fixed) / each / rate:.0f} workers" if each > 0 else ""
        print(f"{name}: {each * 1000:.2f} ms a case beyond a fixed {fixed:.1%} of a core{fed}")
    print(f"deriving the tables, off the loop: {(busy[2] + idle[2]) / (wall + rest):.1%} of a core")
