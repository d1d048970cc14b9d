"""Core ML speed: cases per CPU second against a plain loop, our own overhead, a replay, and two jobs."""

import contextlib
import gc
import logging
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from unittest import mock

import coremltools as ct
import torch

from benchmarks.common import ROOT, campaign, cpu_seconds
from fuzz.backends import capture
from fuzz.backends.coreml import worker
from fuzz.backends.messages import Call, Request
from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import Spec
from fuzz.case.calls import further_inputs
from fuzz.case.model import Case
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.module import CaseModule
from fuzz.sources.draw import draw_case

_BACKEND = "coreml:frontend=trace,precision=fp32,target=iOS17"
_REPEATS = 5


def _plain(case: Case) -> None:
    module = CaseModule(case)
    with contextlib.suppress(Exception):
        inputs = module.example_inputs()
        types = [ct.TensorType(shape=x.shape, dtype=x.numpy().dtype.type) for x in inputs]
        settings = {"minimum_deployment_target": ct.target.iOS17, "compute_precision": ct.precision.FLOAT32}
        ct.convert(capture.trace(module, inputs), inputs=types, skip_model_load=True, **settings)


def _library_seconds(cases: list[Case], spec: Spec) -> tuple[float, float]:
    """What our worker spends in torch's tracer and the converter, and what it spends besides."""
    inside = 0.0

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            nonlocal inside
            inside -= time.process_time()
            try:
                return function(*args, **kwargs)
            finally:
                inside += time.process_time()

        return call

    gc.freeze()
    with mock.patch.object(ct, "convert", timed(ct.convert)), mock.patch.object(capture, "trace", timed(capture.trace)):
        start, observe = time.process_time(), worker.Converter("trace")
        for case in cases:
            observe(Request(case, dict(spec.options), {}, calls=[Call(inputs, {}) for inputs in further_inputs(case)]))
    return inside, time.process_time() - start - inside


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
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    spec = complete(Spec.parse(_BACKEND))
    profile = resolve(spec).profile()
    sample = [draw_case(1, index, profile) for index in range(cases)]
    _plain(sample[0])
    start = time.process_time()
    list(map(_plain, sample))
    plain = time.process_time() - start
    inside, besides = _library_seconds(sample, spec)
    with contextlib.closing(Examiner()) as examiner:
        examiner.examine(sample[0], spec)
        start, own = cpu_seconds(), time.process_time()
        for index in range(cases):
            examiner.examine(draw_case(1, index, profile), spec)
        ours, own = cpu_seconds() - start, time.process_time() - own
    print(f"cases a CPU second: plain {cases / plain:.1f}, ours {cases / ours:.1f}, ratio {plain / ours:.1f}")
    print(f"in our own code: {(own + besides) / (own + besides + inside):.0%}", flush=True)
    replay, script = _replay_against_its_script()
    print(
        f"seconds for one case: replay {replay:.2f}, its script {script:.2f}, ratio {replay / script:.2f}", flush=True
    )
    if seconds:
        together, apart = _cases_in(seconds, 2), _cases_in(seconds, 1, 1)
        print(f"cases in {seconds:.0f} s: two jobs {together}, two runs {apart}, ratio {together / apart:.2f}")
