"""CPU time and peak memory of `fuzz reduce`, against a plain process that loads, traces and converts the model."""

import contextlib
import os
import subprocess
import sys
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.common import cpu_seconds
from fuzz.case.outcomes import FINDINGS

_ZOO = Path(__file__).with_name("zoo.py")
_PLAIN = """
import coremltools as ct, torch
from benchmarks import zoo
model, inputs, settings = zoo.{name}()
settings.setdefault("inputs", [ct.TensorType(shape=x.shape, dtype=x.numpy().dtype.type) for x in inputs])
ct.convert(torch.jit.trace(model, inputs, check_trace=False), **settings)
"""
_SAMPLE_EVERY = 0.25  # seconds


@dataclass
class Cost:
    seconds: float = 0  # until the first cause is printed, or else the end
    megabytes: float = 0  # proportional: a page that several processes share counts once
    failed: bool = False


def _measure(*command: str) -> Cost:
    cost, start, done = Cost(), cpu_seconds(), threading.Event()
    own = -time.process_time()  # the CPU time that sampling takes, which is not charged to the command

    def sample(root: psutil.Process) -> None:
        while not done.wait(_SAMPLE_EVERY):
            with contextlib.suppress(psutil.Error):
                sizes = (member.memory_full_info() for member in (root, *root.children(recursive=True)))
                cost.megabytes = max(cost.megabytes, sum(getattr(size, "pss", size.uss) for size in sizes) / 2**20)

    with tempfile.TemporaryDirectory() as folder:
        variables = os.environ | {"PYTHONPATH": str(_ZOO.parents[1])}
        process = psutil.Popen(
            command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
        )
        threading.Thread(target=sample, args=(process,)).start()
        causes = (
            line
            for line in process.stdout
            if line.strip().startswith(tuple(f"{outcome.upper()} " for outcome in FINDINGS))
        )
        cost.failed = next(causes, None) is not None
        if not cost.failed:
            cost.failed = process.wait() != 0
        cost.seconds = cpu_seconds() - start - (own + time.process_time())
        done.set()
        if process.poll() is None:
            process.terminate()
            process.wait()
    return cost


def main(
    models: str = "resnet18,minilm_flexible,minilm,dinov2,smollm2", backend: str = "coreml:frontend=trace"
) -> None:
    """A model that fails is measured up to its first cause."""
    for name in models.split(","):
        plain = _measure(sys.executable, "-c", _PLAIN.format(name=name))
        ours = _measure(sys.executable, "-m", "fuzz", "reduce", f"{_ZOO}:{name}", "--backend", backend)
        what = "first cause" if ours.failed else "healthy"
        cpu = f"{ours.seconds:.1f} against {plain.seconds:.1f} CPU s ({ours.seconds / plain.seconds:.2f})"
        memory = f"{ours.megabytes:.0f} against {plain.megabytes:.0f} MB ({ours.megabytes / plain.megabytes:.2f})"
        print(f"{name:18}{what:13}{cpu}, {memory}", flush=True)
