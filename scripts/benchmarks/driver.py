"""The driver's CPU time for each case on a cluster, and from it how many workers one driver can feed."""

import tempfile
import time
from pathlib import Path

from distributed import LocalCluster

from fuzz.backends.spec import Spec
from fuzz.campaign.events import Finished, Plan, Progress
from fuzz.campaign.loop import run_campaign

_WARM_UP = 20  # seconds


def main(backend: str = "coreml:frontend=trace", seconds: float = 60) -> None:
    """The scheduler shares this process, so its cost is counted too."""
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, tempfile.TemporaryDirectory() as scratch:
        folders = Path(scratch, "corpus"), Path(scratch, "results")
        plan = Plan((Spec.parse(backend),), *folders, 1, _WARM_UP + seconds, cluster=cluster.scheduler_address)
        samples = [
            (event.seconds, time.process_time(), sum(tally.cases for tally in event.tallies))
            for event in run_campaign(plan)
            if isinstance(event, Progress | Finished) and event.seconds > _WARM_UP
        ]
    wall, cpu, cases = (last - first for first, last in zip(samples[0], samples[-1], strict=True))
    print(f"{cpu / cases * 1000:.2f} ms of the driver a case; a worker runs {cases / wall / 2:.1f} cases a second")
    print(f"one driver feeds about {wall / cpu * 2:.0f} workers")
