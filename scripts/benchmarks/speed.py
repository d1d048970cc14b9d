"""Core ML speed: cases per CPU second against a plain loop, our own overhead, a replay, and two jobs."""

import contextlib
import logging
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import coremltools as ct
import torch

from benchmarks.common import ROOT, campaign
from benchmarks.shares import SEED, cost_of_cases, print_shares
from fuzz.backends import capture
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.eager.module import CaseModule
from fuzz.runner.drawing import drawn

_BACKEND = "coreml:frontend=trace,precision=fp32,target=iOS17"
_REPEATS = 5


def _plain(case: Case) -> None:
    module = CaseModule(case)
    with contextlib.suppress(Exception):
        inputs = module.example_inputs()
        types = [ct.TensorType(shape=x.shape, dtype=x.numpy().dtype.type) for x in inputs]
        settings = {"minimum_deployment_target": ct.target.iOS17, "compute_precision": ct.precision.FLOAT32}
        ct.convert(capture.trace(module, inputs), inputs=types, skip_model_load=True, **settings)


def _cases_in(seconds: float, *jobs: int) -> int:
    """The total cases of several simultaneous runs. Each starts from an empty corpus, with its number of jobs."""
    with ThreadPoolExecutor() as threads:
        runs = [
            threads.submit(campaign, _BACKEND, seed=seed, seconds=seconds, jobs=count)
            for seed, count in enumerate(jobs)
        ]
    return sum(run.result().tally.cases for run in runs)


def _replay_against_its_script() -> tuple[float, float]:
    """The median wall times of `replay` and of the case's standalone script, which are run alternately."""
    case, times = str(ROOT / "corpus/case.json"), list[float]()
    ours = [sys.executable, "-P", "-m", "fuzz"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "script.py").write_bytes(subprocess.check_output([*ours, "repro", case], cwd=folder))
        for command in [[*ours, "replay", case], [sys.executable, "script.py"]] * _REPEATS:
            start = time.monotonic()
            assert subprocess.run(command, cwd=folder, capture_output=True).returncode == 1
            times.append(time.monotonic() - start)
    return statistics.median(times[::2]), statistics.median(times[1::2])


def main(cases: int = 300, seconds: float = 90) -> None:
    """The shares are given for trace in fp32, which is the cheapest conversion, and for a default campaign's mix."""
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    sample = [drawn(Spec.parse(_BACKEND), SEED, index)[0] for index in range(cases)]
    _plain(sample[0])
    start = time.process_time()
    list(map(_plain, sample))
    plain = time.process_time() - start
    ours = cost_of_cases(_BACKEND, cases)
    print(
        f"cases a CPU second: plain {cases / plain:.1f}, ours {cases / ours.total:.1f}, ratio {plain / ours.total:.1f}"
    )
    print(_BACKEND)
    print_shares(_BACKEND, ours, cases, seconds)
    print("coreml")
    print_shares("coreml", cost_of_cases("coreml", cases), cases, seconds)
    replay, script = _replay_against_its_script()
    print(
        f"seconds for one case: replay {replay:.2f}, its script {script:.2f}, ratio {replay / script:.2f}", flush=True
    )
    if seconds:
        together, apart = _cases_in(seconds, 2), _cases_in(seconds, 1, 1)
        print(f"cases in {seconds:.0f} s: two jobs {together}, two runs {apart}, ratio {together / apart:.2f}")
