"""Real campaigns, on a control backend with a fault, ended in every way."""

import contextlib
import signal
import subprocess
import time

import pandas as pd
import psutil
import pytest
from support import COMMAND, fuzz, real_processes

from fuzz.store.corpus import Corpus
from fuzz.store.results import Results

FAULTY = ("--backend", "control:precision=fp32,fault=scale,op=tanh", "--ops", "tanh", "--no-compare", "--jobs", "1")


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@contextlib.contextmanager
def running(folder, *flags):
    with subprocess.Popen([*COMMAND, "run", *FAULTY, *flags], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


@real_processes
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=lambda number: number.name)
def test_a_signal_loses_no_finding_and_leaves_no_worker(tmp_path, number):
    with running(tmp_path, "--time", "10m") as process:
        wait_for(lambda: list(tmp_path.glob("corpus/*.json")))
        children = psutil.Process(process.pid).children(recursive=True)
        process.send_signal(number)
        said = process.communicate(timeout=300)[0]
    wait_for(lambda: all(map(is_gone, children)), 120)
    corpus = Corpus(tmp_path / "corpus")
    assert corpus.entries and not corpus.unreadable
    if number == signal.SIGKILL:
        fuzz("run", *FAULTY, "--cases", 1, cwd=tmp_path, status=0)
    else:
        assert "Stopped after" in said
    assert set(pd.read_csv(tmp_path / "results/findings.csv")["signature"]) == set(Corpus(tmp_path / "corpus").entries)


@real_processes
def test_ctrl_c_while_modules_load_prints_no_traceback(tmp_path):
    (tmp_path / "typer.py").write_text("import os, signal, time\nos.kill(os.getpid(), signal.SIGINT)\ntime.sleep(60)")
    assert not fuzz("run", cwd=tmp_path, status=130, PYTHONPATH=str(tmp_path)).stderr


def test_a_folder_of_refused_files_does_not_end_as_if_all_were_well(tmp_path):
    (tmp_path / "bad.json").write_text("{")
    assert fuzz("replay", tmp_path, status=2).stdout.strip() == "1 file was refused. Nothing could be checked."


def test_two_runs_share_a_folder_and_a_known_finding_changes_no_file(tmp_path):
    flags = ("--cases", "8", "--seed", "1", "--fail-on-new", "--no-steer")
    with running(tmp_path, *flags) as first, running(tmp_path, *flags) as second:
        assert 1 in (first.wait(), second.wait())
    before = {path: path.read_bytes() for path in tmp_path.glob("corpus/*")}
    fuzz("run", *FAULTY, *flags, cwd=tmp_path, status=0)
    assert {path: path.read_bytes() for path in tmp_path.glob("corpus/*")} == before
    runs, sightings, findings = (
        pd.read_csv(tmp_path / f"results/{name}.csv") for name in ("runs", "sightings", "findings")
    )
    assert runs["cases"].tolist() == [8] * 3
    assert findings["hits"].sum() == sightings["hits"].sum() > 10
    assert Results(tmp_path / "results").finding_records().keys() == set(findings["signature"])


@pytest.mark.parametrize(("fault", "outcome"), [("crash", "crash"), ("raise", "error")])
def test_a_campaign_goes_on_past_a_dying_worker(tmp_path, fault, outcome):
    backend = f"control:precision=fp32,fault={fault},op=tanh"
    fuzz("run", "-b", backend, "--ops", "tanh,exp", "--cases", 30, "--seed", 1, "--no-compare", cwd=tmp_path, status=0)
    (run,) = pd.read_csv(tmp_path / "results/runs.csv").to_dict("records")
    assert run["cases"] == 30 and run["agree"] and run[outcome]
    assert {(row["outcome"], row["ops"]) for row in Results(tmp_path / "results").findings().values()} == {
        (outcome, "tanh")
    }
