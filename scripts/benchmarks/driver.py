"""The driver's CPU time for each case on a cluster, and from it how many workers one driver can feed."""

import contextlib
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.common import ROOT
from fuzz.backends.spec import Spec
from fuzz.campaign.events import Plan, Progress
from fuzz.campaign.loop import run_campaign

_WARM_UP = 25  # seconds
_WORKERS = 2


@contextlib.contextmanager
def _cluster(folder: str) -> Iterator[tuple[str, psutil.Process]]:
    """Started as the manual starts one. Gives its address and its scheduler."""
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
        yield address, psutil.Process(processes[0].pid)


def main(backend: str = "coreml:frontend=trace", seconds: float = 60) -> None:
    """It starts from the committed corpus, as a night does. Fixed costs count too, so the result is a lower bound."""
    with tempfile.TemporaryDirectory() as scratch, _cluster(scratch) as (address, scheduler):
        corpus, results = (shutil.copytree(ROOT / name, Path(scratch, name)) for name in ("corpus", "results"))
        plan = Plan((Spec.parse(backend),), corpus, results, 12345, _WARM_UP + seconds, cluster=address)
        samples = [
            (event.seconds, sum(it.cases for it in event.tallies), time.process_time(), sum(scheduler.cpu_times()[:2]))
            for event in run_campaign(plan)
            if isinstance(event, Progress) and event.seconds > _WARM_UP
        ]
    wall, cases, *spent = (last - first for first, last in zip(samples[0], samples[-1], strict=True))
    print(f"a worker runs {cases / wall / _WORKERS:.1f} cases a second")
    for name, cpu in zip(("driver", "scheduler"), spent, strict=True):
        print(f"{name}: {cpu / cases * 1000:.2f} ms a case, enough for {wall / cpu * _WORKERS:.0f} workers")
