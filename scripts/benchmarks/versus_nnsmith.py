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

from benchmarks.rivals import Yield, fuzz_with, our_yield, side_by_side
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.eager.models import FlatModule
from fuzz.eager.recorder import record_model
from fuzz.eager.run import run_case
from fuzz.environments.cache import cache_folder, run_installer
from fuzz.sources.draw import draw_case
from fuzz.sources.opinfo.source import OpInfo

_RATE_SECONDS = 10
_MOST_WEIGHTS = 2**22


def _nnsmith() -> Callable[[int], FlatModule]:
    """Installs NNSmith into the cache, and returns its generator.

    Its graphs have five ops, as by default, and tensors as small as ours. That limit does not cover a convolution's
    weights, which can take gigabytes, so a graph with very many raises.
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
        if sum(weight.numel() for weight in model.torch_model.parameters()) > _MOST_WEIGHTS:
            raise MemoryError("too many weights")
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


def _nnsmith_yield(cpu: float, seed: int) -> Yield:
    graph = _nnsmith()
    return fuzz_with(lambda index: record_model(graph(seed * 10**6 + index)).case, "coreml", cpu, seed)


def _opinfo_yield(cpu: float, seed: int) -> Yield:
    profile, opinfo = resolve(Spec("coreml")).profile(), OpInfo()
    return fuzz_with(lambda index: opinfo.case(seed, seed * 10**6 + index, profile), "coreml", cpu, seed)


def _compare_generation(seed: int) -> None:
    graph, profile = _nnsmith(), resolve(Spec("coreml")).profile()
    theirs = _rate(lambda index: (module := graph(index))(*module.example_inputs()))
    ours = _rate(lambda index: run_case(draw_case(seed, index, profile)))
    print(f"generated and run a CPU second: NNSmith {theirs:.0f}, ours {ours:.0f}, ratio {ours / theirs:.1f}")


def main(cpu: float = 300, seeds: int = 3, first_seed: int = 1, rivals: str = "NNSmith,OpInfo") -> None:
    known = {"NNSmith": _nnsmith_yield, "OpInfo": _opinfo_yield}
    sources: dict[str, Callable[[float, int], Yield]] = {"ours": functools.partial(our_yield, "coreml")}
    sources |= {name: known[name] for name in rivals.split(",")}
    if "NNSmith" in sources:
        _compare_generation(first_seed)
    totals = Counter[str]()
    for seed in range(first_seed, first_seed + seeds):
        yields = side_by_side(functools.partial(source, cpu, seed) for source in sources.values())
        found = dict(zip(sources, yields, strict=True))
        for name, result in found.items():
            totals[name] += len(result.causes)
            print(f"seed {seed}, {name}: {result}", flush=True)
    for name in rivals.split(","):
        ratio = totals["ours"] / totals[name] if totals[name] else math.inf
        print(f"summed over the seeds: ours {totals['ours']}, {name} {totals[name]}, ratio {ratio:.1f}")
