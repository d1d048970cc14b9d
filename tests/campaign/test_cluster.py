import contextlib
import json
import re
import subprocess
import sys
import time
from dataclasses import replace

import pandas as pd
import psutil
import pytest
from support import COMMAND, fuzz, only_with_all, spec

from fuzz.campaign.events import Plan, Progress
from fuzz.campaign.loop import run_campaign
from fuzz.eager.uninitialised import UNINITIALISED
from fuzz.store.results import Results

pytest.importorskip("distributed")
pytestmark = only_with_all
CASES = 450


@contextlib.contextmanager
def dask(role, *arguments):
    command = [sys.executable, "-m", f"distributed.cli.dask_{role}", "--host", "127.0.0.1", "--no-dashboard"]
    with subprocess.Popen([*command, "--dashboard-address", "127.0.0.1:0", *arguments]) as process:
        try:
            yield process
        finally:
            process.kill()


def address_in(file):
    for _ in range(1200):
        if file.exists() and file.read_text().endswith("}"):
            break
        time.sleep(0.1)
    return json.loads(file.read_text())["address"]


def test_no_worker_and_a_lost_scheduler_exit_125_and_say_so(tmp_path):
    file = tmp_path / "scheduler.json"
    with dask("scheduler", "--port", "0", "--scheduler-file", file) as scheduler:
        flags = ("run", "--backend", "control", "--no-compare", "--cluster", address_in(file))
        done = fuzz(*flags, "--time", "1s", cwd=tmp_path, status=125)
        assert "no usable worker" in done.stderr and "No case could be judged" in done.stdout
        with (
            dask("worker", "--scheduler-file", file, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path),
            subprocess.Popen(
                [*COMMAND, *flags, "--time", "10m"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
            ) as run,
        ):
            while run.poll() is None and not any(
                int(row["cases"]) for row in Results(tmp_path / "results").table("runs")
            ):
                time.sleep(0.5)
            scheduler.kill()
            said = run.communicate(timeout=300)[1]
    assert (run.returncode, "is gone" in said, "Traceback" in said) == (125, True, False), said
    assert pd.read_csv(tmp_path / "results/runs.csv")["cases"].sum() > 0


def test_a_sweep_on_a_cluster_runs_each_cell_once_and_counts_for_this_machine_too(tmp_path):
    file, flags = (
        tmp_path / "scheduler.json",
        ("sweep", "-b", "control:precision=fp32", "--ops", "flip", "--no-compare"),
    )
    with (
        dask("scheduler", "--port", "0", "--scheduler-file", file),
        dask("worker", "--scheduler-file", file, "--nthreads", "2", "--no-nanny", "--local-directory", tmp_path),
    ):
        said = fuzz(*flags, "--cluster", address_in(file), cwd=tmp_path, status=0).stdout
    assert f"100% of {pd.read_csv(tmp_path / 'results/runs.csv')['cases'].sum()} cells" in said
    assert "Nothing is left to try" in fuzz(*flags, "--jobs", 1, cwd=tmp_path, status=0).stdout


def test_a_campaign_outlives_a_killed_worker_with_nothing_lost_or_doubled(tmp_path):
    file, backend = tmp_path / "scheduler.json", spec("control:fault=raise,op=tanh")
    joining = ("--scheduler-file", file, "--nthreads", "1", "--no-nanny", "--local-directory", tmp_path)
    with (
        dask("scheduler", "--port", "0", "--scheduler-file", file),
        dask("worker", *joining),
        dask("worker", *joining) as doomed,
    ):
        plan = Plan((backend,), tmp_path / "corpus", tmp_path / "results", seed=1, cases=CASES, steer=False)
        for event in run_campaign(replace(plan, cluster=address_in(file))):
            under_way = isinstance(event, Progress) and any(tally.cases > 50 for tally in event.tallies)
            if under_way and doomed.poll() is None and psutil.Process(doomed.pid).children():
                doomed.kill()
        assert doomed.poll() == -9
    (alone,) = list(run_campaign(replace(plan, corpus=tmp_path / "c", results=tmp_path / "r")))[-1].tallies
    (tally,) = event.tallies
    assert (tally.cases, tally.outcomes["error"]) == (CASES, alone.outcomes["error"])
    differing = set(tally.agreed_ops) ^ set(alone.agreed_ops)
    assert not {
        op for op in differing - UNINITIALISED if not re.search("rand|normal|uniform|bernoulli|multinomial", op)
    }  # those two kinds agree only by chance
    assert {finding.culprit for finding in tally.new} == {"tanh"}
