"""NNSmith's graphs and OpInfo's samples against our stream on Core ML, in equal CPU time, through one oracle."""

import contextlib
import functools
import itertools
import logging
import math
import sys
import time
from collections import Counter
from collections.abc import Callable
from typing import Any

import uv

from benchmarks.common import campaign, cpu_seconds
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError, Finding
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.models import FlatModule
from fuzz.eager.recorder import record_model
from fuzz.eager.run import run_case
from fuzz.environments.cache import cache_folder, run_installer
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.client import Runner, RunnerDied
from fuzz.runner.drawing import varied
from fuzz.runner.probe import probe_case
from fuzz.runner.replies import Filed
from fuzz.sources.draw import draw_case
from fuzz.sources.opinfo.source import OpInfo

_RATE_SECONDS = 10


def _nnsmith() -> Callable[[int], FlatModule]:
    """Installs NNSmith into the cache, and returns its generator.

    Its graphs have five ops, as by default, and tensors as small as ours.
    """
    folder = cache_folder("nnsmith")
    if not (folder / "nnsmith").exists():
        command = [uv.find_uv_bin(), "pip", "install", "--quiet", "--python", sys.executable, "--target", str(folder)]
        run_installer([*command, "nnsmith==0.1.0", "numpy==1.26.4"], print)
    sys.path.append(str(folder))
    logging.disable(logging.CRITICAL)
    from nnsmith.graph_gen import model_gen
    from nnsmith.materialize.torch import TorchModelCPU
    from nnsmith.narrow_spec import auto_opset
    from nnsmith.util import set_seed

    set_seed(0)  # NNSmith's set-up tries each op on random shapes, and fails for some seeds
    opset = auto_opset(TorchModelCPU)

    def graph(seed: int) -> FlatModule:
        set_seed(seed)
        settings: dict[str, Any] = {
            "max_nodes": 5,
            "max_elem_per_tensor": 2048,
            "dtype_choices": ["f32", "i32", "i64", "bool"],
        }
        model = TorchModelCPU.from_gir(model_gen(opset, "symbolic-cinit", seed=seed, **settings).make_concrete())
        inputs = model.torch_model.get_random_inps(use_cuda=False)
        return FlatModule(model.torch_model.eval(), tuple(inputs.values()), {})

    return graph


def _rate(make: Callable[[int], object]) -> float:
    start = time.process_time()
    for count in itertools.count(1):
        with contextlib.suppress(Exception):
            make(count)
        if time.process_time() > start + _RATE_SECONDS:
            break
    return count / (time.process_time() - start)


def _fuzz_with(make: Callable[[int], Case], cpu: float, seed: int) -> tuple[int, list[Finding]]:
    end, knowledge, findings, cases = cpu_seconds() + cpu, Knowledge(), dict[str | None, Finding](), 0
    with contextlib.closing(Examiner()) as examiner, Runner() as runner:  # a reduction can crash eager
        for index in itertools.takewhile(lambda _: cpu_seconds() < end, itertools.count()):
            try:
                case = make(seed * 10**6 + index)
            except Exception:  # NNSmith gives up on some graphs, and eager rejects others
                continue
            cases += 1
            with contextlib.suppress(CaseError, RunnerDied):
                hit = probe_case(examiner, case, varied(Spec("coreml"), seed, index), knowledge, "").hit
                found = hit and runner.session().investigate(hit.case, hit.spec)
                if isinstance(found, Filed) and (finding := found.case.finding):
                    findings.setdefault(finding.signature, finding)
                    knowledge.add(found.case)
    return cases, [finding for finding in findings.values() if finding.outcome != Outcome.UNSUPPORTED]


def main(cpu: float = 300, seeds: int = 3, first_seed: int = 1, rivals: str = "NNSmith,OpInfo") -> None:
    graph, profile, opinfo = _nnsmith(), resolve(Spec("coreml")).profile(), OpInfo()
    theirs = _rate(lambda index: (module := graph(index))(*module.example_inputs()))
    ours = _rate(lambda index: run_case(draw_case(first_seed, index, profile)))
    print(f"generated and run a CPU second: NNSmith {theirs:.0f}, ours {ours:.0f}, ratio {ours / theirs:.1f}")
    sources: dict[str, Callable[[int, int], Case]] = {
        "NNSmith": lambda seed, index: record_model(graph(index)).case,
        "OpInfo": lambda seed, index: opinfo.case(seed, index, profile),
    }
    totals = Counter[str]()
    for seed in range(first_seed, first_seed + seeds):
        done = campaign("coreml", cpu=cpu, seed=seed, seconds=cpu, jobs=1)
        found = {"ours": (done.tally.cases, [new.finding for new in done.bugs])}
        found |= {name: _fuzz_with(functools.partial(sources[name], seed), cpu, seed) for name in rivals.split(",")}
        for name, (cases, bugs) in found.items():
            causes = len({finding.family for finding in bugs})
            totals[name] += causes
            print(f"seed {seed}, {name}: {len(bugs)} signatures in {causes} causes, from {cases} cases", flush=True)
    for name in rivals.split(","):
        ratio = totals["ours"] / totals[name] if totals[name] else math.inf
        print(f"summed over the seeds: ours {totals['ours']}, {name} {totals[name]}, ratio {ratio:.1f}")
