"""The driver's CPU time for each case on a cluster, and an estimate of how many workers it could serve."""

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

_WARM_UP = 100  # cases that are not measured, while runners start and load the corpus
_WORKERS = 2


@contextlib.contextmanager
def _cluster(folder: str) -> Iterator[tuple[str, list[psutil.Process]]]:
    """Starts a Dask cluster on loopback. Yields its address and its processes, the scheduler first."""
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
        yield address, [psutil.Process(process.pid) for process in processes]


def _spent(scheduler: psutil.Process) -> tuple[float, float, float]:
    """The CPU seconds of the driver's loop, of the scheduler, and of the driver's thread that writes the CSV files."""
    ids = {thread.native_id for thread in threading.enumerate() if thread.name.startswith(table_writer.THREAD)}
    tables = sum(thread.user_time + thread.system_time for thread in psutil.Process().threads() if thread.id in ids)
    return time.process_time() - tables, sum(scheduler.cpu_times()[:2]), tables


def main(backend: str = "coreml:frontend=trace", seconds: float = 60) -> None:
    """The campaign starts from the committed corpus, as a night does.

    It runs for `seconds`, and then for as long again with every runner paused, which measures the fixed costs.
    """
    stop, marks = threading.Event(), list[tuple[float, ...]]()
    with tempfile.TemporaryDirectory() as scratch, _cluster(scratch) as (address, (scheduler, *workers)):
        corpus, results = (shutil.copytree(ROOT / name, Path(scratch, name)) for name in ("corpus", "results"))
        plan = Plan((Spec.parse(backend),), corpus, results, 12345, cluster=address)
        with contextlib.ExitStack() as paused:
            for event in run_campaign(plan, stop):
                if not isinstance(event, Progress) or stop.is_set():
                    continue
                cases: float = sum(tally.cases for tally in event.tallies)
                if event.seconds > marks[-1][0] + seconds if marks else cases > _WARM_UP:
                    marks.append((event.seconds, cases, *_spent(scheduler)))
                    for runner in (
                        (child for worker in workers for child in worker.children(recursive=True))
                        if len(marks) == 2
                        else ()
                    ):
                        runner.suspend()
                        paused.callback(runner.resume)
                if len(marks) == 3:
                    paused.close()
                    stop.set()
    (wall, cases, *busy), (rest, _, *idle) = (
        [b - a for a, b in zip(*pair, strict=True)] for pair in itertools.pairwise(marks)
    )
    rate = cases / wall / _WORKERS
    print(f"{cases:.0f} cases; a worker runs {rate:.1f} a second")
    for name, whole, fixed in zip(("driver", "scheduler"), busy, (spent / rest for spent in idle), strict=False):
        per_case = (whole - fixed * wall) / cases
        fed = f", which extrapolates to {(1 - fixed) / per_case / rate:.0f} workers" if per_case > 0 else ""
        print(f"{name}: {per_case * 1000:.2f} ms a case beyond a fixed {fixed:.1%} of a core{fed}")
    print(f"writing the CSV files, in another thread: {(busy[2] + idle[2]) / (wall + rest):.1%} of a core")
