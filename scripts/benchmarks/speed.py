"""Core ML cases a CPU second against a plain conversion loop, our share of the time, and two jobs against one."""

import contextlib
import gc
import logging
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import coremltools as ct
import torch

from benchmarks.common import campaign, cpu_seconds
from fuzz.backends.capture import FRONTENDS, trace
from fuzz.backends.coreml import worker
from fuzz.backends.messages import Request
from fuzz.backends.registry import complete, find_backend
from fuzz.backends.spec import Spec
from fuzz.campaign.events import Progress
from fuzz.case.model import Case
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.module import CaseModule
from fuzz.sources.generated.stream import generate_case

_BACKEND = "coreml:frontend=trace,precision=fp32,target=iOS17"


def _plain(case: Case) -> None:
    module = CaseModule(case)
    with contextlib.suppress(Exception):
        inputs = module.example_inputs()
        types = [ct.TensorType(shape=each.shape, dtype=each.numpy().dtype.type) for each in inputs]
        settings = {"minimum_deployment_target": ct.target.iOS17, "compute_precision": ct.precision.FLOAT32}
        ct.convert(trace(module, inputs), inputs=types, skip_model_load=True, **settings)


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
    with mock.patch.object(ct, "convert", timed(ct.convert)), mock.patch.dict(FRONTENDS, trace=timed(trace)):
        start, observe = time.process_time(), worker.Converter("trace")
        for case in cases:
            observe(Request(case, dict(spec.options), {}))
    return inside, time.process_time() - start - inside


def _seconds_for(cases: int, jobs: int) -> float:
    """The same cases and so nearly the same reductions, timed from the first result on."""
    times: list[float] = []

    def watch(progress: Progress) -> None:
        times.extend(progress.seconds for tally in progress.tallies if tally.cases)

    return campaign(_BACKEND, watch=watch, seed=1, cases=cases, jobs=jobs, steer=False).finished.seconds - times[0]


def main(cases: int = 200, campaign_cases: int = 600) -> None:
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    spec = complete(Spec.parse(_BACKEND))
    profile = find_backend("coreml").profile(spec)
    sample = [generate_case(1, index, profile) for index in range(cases)]
    _plain(sample[0])
    start = time.process_time()
    list(map(_plain, sample))
    plain = time.process_time() - start
    inside, besides = _library_seconds(sample, spec)
    with contextlib.closing(Examiner()) as examiner:
        examiner.examine(sample[0], spec)
        start, own = cpu_seconds(), time.process_time()
        for index in range(cases):
            examiner.examine(generate_case(1, index, profile), spec)
        ours, own = cpu_seconds() - start, time.process_time() - own
    print(f"cases a CPU second: plain {cases / plain:.1f}, ours {cases / ours:.1f}, ratio {plain / ours:.1f}")
    print(f"in our own code: {(own + besides) / (own + besides + inside):.0%}", flush=True)
    if campaign_cases:
        one, two = _seconds_for(campaign_cases, 1), _seconds_for(campaign_cases, 2)
        print(f"seconds for {campaign_cases} cases: one job {one:.0f}, two {two:.0f}, ratio {one / two:.2f}")
