import contextlib
import json
import subprocess
import sys
import time
from dataclasses import replace

import psutil
import pytest
from support import spec

from fuzz.campaign.events import Plan, Progress
from fuzz.campaign.loop import run_campaign
from fuzz.eager.uninitialised import UNINITIALISED

pytest.importorskip("distributed")
CASES = 700


@contextlib.contextmanager
def dask(role, *arguments):
    command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0", *arguments]) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_campaign_outlives_a_killed_worker_with_nothing_lost_or_doubled(tmp_path):
    file, backend = tmp_path / "scheduler.json", spec("control:fault=raise,op=tanh")
    joining = ("--scheduler-file", file, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path)
    with (
        dask("scheduler", "--port", "0", "--scheduler-file", file),
        dask("worker", *joining),
        dask("worker", *joining) as doomed,
    ):
        for _ in range(600):
            if file.exists() and file.read_text().endswith("}"):
                break
            time.sleep(0.1)
        plan = Plan((backend,), tmp_path / "corpus", tmp_path / "results", seed=1, cases=CASES, steer=False)
        for event in run_campaign(replace(plan, cluster=json.loads(file.read_text())["address"])):
            under_way = isinstance(event, Progress) and any(each.cases > 50 for each in event.tallies)
            if under_way and doomed.poll() is None and psutil.Process(doomed.pid).children():
                doomed.kill()
        assert doomed.poll() == -9
    (alone,) = list(run_campaign(replace(plan, corpus=tmp_path / "c", results=tmp_path / "r")))[-1].tallies
    (tally,) = event.tallies
    assert (tally.cases, tally.outcomes["error"]) == (CASES, alone.outcomes["error"])
    assert set(tally.agreed_ops) ^ set(alone.agreed_ops) <= UNINITIALISED  # whose results are never the same twice
    assert {each.culprit for each in tally.new} == {"tanh"}
