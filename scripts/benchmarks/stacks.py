"""Cases a CPU second on Core AI and ExecuTorch against a plain loop, a case's fixed cost, and our own share."""

import contextlib
import logging
import os
import subprocess
import sys
import time
from dataclasses import replace
from typing import Any

import torch

from benchmarks.common import cpu_seconds
from benchmarks.shares import cost_of_cases, print_shares
from fuzz.backends.exported.backend import ExportedBackend
from fuzz.backends.protocol import Fault
from fuzz.backends.registry import complete, prepare, resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import DEATHS, PASSES
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.module import CaseModule
from fuzz.sources.draw import draw_case

_BACKENDS = "coreai,executorch:delegate=portable,executorch:delegate=xnnpack"
_TRIVIAL_RUNS = 10


def main(cases: int = 60, backends: str = _BACKENDS, seconds: float = 0) -> None:
    """The plain loop exports each case and runs it as a reproducer does. It compares nothing.

    A case that crashes would end that loop, so neither side counts such a case. The shares are for a campaign's cases,
    which are packed; with `seconds`, a campaign of that length is measured too.
    """
    torch.set_num_threads(1)
    for text in backends.split(","):
        backend = resolve(prepare(text, print, install=True))
        spec = backend.spec
        with contextlib.closing(Examiner()) as examiner:
            examiner.examine(backend.trivial_case(), spec)
            kept, passed, ours = list[int](), 0, 0.0
            for index in range(cases):
                start = cpu_seconds()
                outcome = examiner.examine(_case(spec, index), spec).outcome
                if outcome in DEATHS:
                    examiner.examine(backend.trivial_case(), spec)
                else:
                    kept, passed, ours = [*kept, index], passed + (outcome in PASSES), ours + cpu_seconds() - start
            start = cpu_seconds()
            for _ in range(_TRIVIAL_RUNS):
                examiner.examine(backend.trivial_case(), spec)
            fixed = (cpu_seconds() - start) / _TRIVIAL_RUNS
        program = f"from benchmarks.stacks import plain_loop; plain_loop({text!r}, {kept})"
        variables = dict(backend.launch().environment)
        done = subprocess.run([sys.executable, "-c", program], env=os.environ | variables, capture_output=True)
        done.check_returncode()
        plain, count = float(done.stdout.split()[-1]), len(kept)
        print(f"{text}: {count / ours:.1f} cases a CPU second, plain {count / plain:.1f}, ratio {plain / ours:.1f}")
        print(f"  a one-op case costs {fixed * count / ours:.0%} of the mean; {passed / count:.0%} pass", flush=True)
        print_shares(text, cost_of_cases(text, cases), cases, seconds)


def _case(spec: Spec, index: int) -> Case:
    """A generated case with a single call, so that both sides do the same work."""
    return draw_case(1, index, replace(resolve(spec).profile(), flexible=0, state=0, complex=0))


def plain_loop(text: str, indices: list[int]) -> None:
    """Prints the CPU seconds of the plain loop. Must run in a process that has the backend's packages."""
    logging.disable(logging.CRITICAL)
    torch.set_num_threads(1)
    spec, names = complete(Spec.parse(text)), dict[str, Any](torch=torch)
    backend = resolve(spec).declared
    assert isinstance(backend, ExportedBackend)
    first = backend.trivial_case(spec)
    exec(backend.script_part(Fault(first, spec, "", "", None, {}, "", "")), names)
    modules, start = [CaseModule(first), *(CaseModule(_case(spec, index)) for index in indices)], 0.0
    for module in modules:
        with contextlib.suppress(Exception):
            names["run"](torch.export.export(module, module.example_inputs()), [module.example_inputs()])
        start = start or time.process_time()
    print("\n", time.process_time() - start)
