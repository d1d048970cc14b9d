"""FACTO's cases against our sweep, in equal CPU time, through one oracle and one grouping."""

import contextlib
import functools
import importlib
import random
import sys
from pathlib import Path
from typing import Annotated, Any

import torch
import typer

import fuzz
from benchmarks.rivals import Yield, fuzz_with, our_yield, side_by_side
from fuzz.backends.registry import prepare
from fuzz.campaign.events import SweepPlan
from fuzz.case.model import Case, CaseError, Role, Step, Tensor
from fuzz.eager.arrays import encode_number, leaf
from fuzz.eager.operators import find_operator
from fuzz.runner.client import Runner, RunnerDied

_BACKENDS = "executorch:delegate=portable coreml"  # FACTO was written for the portable kernels


def _facto_cases(checkout: Path, seed: int) -> list[Case]:
    """All of its valid calls, in random order. The time to list them is not charged to it."""
    sys.path.append(str(checkout))
    generator = importlib.import_module("facto.inputgen.argtuple.gen").ArgumentTupleGenerator
    specs = importlib.import_module("facto.specdb.db").SpecDictDB
    importlib.import_module("facto.inputgen.utils.random_manager").seeded_random_manager.seed(seed)
    cases, calls, cut_short = list[Case](), 0, list[str]()
    with Runner() as runner:  # some calls crash eager
        for name, spec in specs.items():
            try:
                for args, kwargs, _ in generator(spec).gen():
                    calls += 1
                    with contextlib.suppress(CaseError, RunnerDied):
                        case = _as_case(f"aten.{name}", args, kwargs)
                        runner.session().validate(case)
                        cases.append(case)
            except Exception as error:
                cut_short.append(f"{name} ({error})")
    print(f"FACTO has {calls} calls of {len(specs)} ops, of which {len(cases)} are valid cases")
    print(f"Listing them raised for: {', '.join(cut_short) or 'no op'}", flush=True)
    random.Random(seed).shuffle(cases)
    return cases


def _as_case(op: str, args: list[Any], kwargs: dict[str, Any]) -> Case:
    tensors: dict[str, Tensor] = {}

    def encoded(value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            tensors[name := f"x{len(tensors)}"] = leaf(value, Role.INPUT)
            return f"%{name}"
        if isinstance(value, list | tuple):
            return list(map(encoded, value))
        return str(value) if isinstance(value, torch.dtype | torch.memory_format) else encode_number(value)

    names = [f"t{index}" for index in range(_result_count(op, args, kwargs))]
    if not names:
        raise CaseError("the call gives no result")
    step = Step(names, op, encoded(args), {key: encoded(value) for key, value in kwargs.items()})
    return Case(tensors, [step], names)


def _result_count(op: str, args: list[Any], kwargs: dict[str, Any]) -> int:
    """Only an op that returns a list has to be run for this."""
    call: Any = find_operator(op).call
    if not isinstance(call._schema.returns[0].type, torch.ListType):
        return len(call._schema.returns)
    try:
        return len(call(*args, **kwargs))
    except (RuntimeError, IndexError) as error:
        raise CaseError(str(error)) from None


def _facto_yield(cases: list[Case], backend: str, cpu: float, seed: int, keep: Path | None) -> Yield:
    return fuzz_with(lambda index: cases[index % len(cases)], backend, cpu, seed, keep)


def main(
    facto: Annotated[Path, typer.Option()],
    cpu: float = 600,
    seed: int = 1,
    backends: str = _BACKENDS,
    swept: Path | None = None,
    keep: Path | None = None,
) -> None:
    """`facto` is a checkout of meta-pytorch/FACTO. `swept` is the corpus of a finished sweep on these backends.

    `keep` is a folder for FACTO's reduced cases.
    """
    if keep:
        keep.mkdir(parents=True, exist_ok=True)
    cases = _facto_cases(facto, seed)
    stored = map(fuzz.read_case, swept.glob("*.json")) if swept else ()
    in_sweep = {case.finding.family for case in stored if case.finding}
    for backend in backends.split():
        no_hash = {str(prepare(backend, print)): ""}  # nothing is resumed from an empty folder
        sweep = functools.partial(our_yield, backend, cpu, seed, steer=False, sweep=SweepPlan(no_hash, no_hash))
        ours, theirs = side_by_side([sweep, functools.partial(_facto_yield, cases, backend, cpu, seed, keep)])
        print(f"{backend}\n  our sweep: {ours}\n  FACTO: {theirs}", flush=True)
        if swept:
            lacking = ", ".join(sorted(theirs.causes - in_sweep))
            print(f"  FACTO's causes that the finished sweep lacks: {lacking or 'none'}")
