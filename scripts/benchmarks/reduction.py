"""Buries each known Core ML fault in ten unrelated steps, and reduces it again."""

import contextlib
import itertools
import random
import statistics
from dataclasses import replace

import torch
import typer

from benchmarks.common import KNOWN
from fuzz.api.selection import specs_for
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, Step
from fuzz.case.outcomes import Outcome
from fuzz.case.reading import read_case
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.records import Investigation
from fuzz.eager.operators import find_operator
from fuzz.sources.generator.stream import generate_case

_UNRELATED = 10


def buried(examiner: Examiner, case: Case, spec: Spec, seed: int) -> Case:
    """The case with ten unrelated steps added.

    Two of them feed a float input, if there is one. The rest are generated chains that pass, shuffled in.
    """
    tensors, chains, outputs = dict(case.tensors), [list(case.steps)], list(case.outputs)
    if name := next((name for name, tensor in case.inputs.items() if tensor.dtype == "float32"), None):
        tensors["far"] = tensors.pop(name)
        chains[0][:0] = [
            Step("near", "aten.flip.default", ["%far", [0]]),
            Step(name, "aten.flip.default", ["%near", [0]]),
        ]
    profile = replace(resolve(spec).profile(), dynamic=0, flexible=0, state=0, empty=0, special=0)
    for index in itertools.count():
        missing = len(case.steps) + _UNRELATED - sum(map(len, chains))
        if not missing:
            break
        filler = _prefixed(generate_case(seed, index, profile), f"f{index}_")
        # Ops whose output shape depends on values are left out, since they can make the whole case unchecked.
        is_sized = not any(
            torch.Tag.dynamic_output_shape in getattr(find_operator(step.op).call, "tags", ()) for step in filler.steps
        )
        if is_sized and len(filler.steps) <= missing and examiner.examine(filler, spec).outcome == Outcome.AGREE:
            tensors |= filler.tensors
            chains.append(list(filler.steps))
            outputs += filler.outputs
    turns = [chain for chain in chains for _ in chain]
    random.Random(seed).shuffle(turns)
    random.Random(seed).shuffle(outputs)
    return Case(tensors, [chain.pop(0) for chain in turns], outputs)


def _prefixed(case: Case, prefix: str) -> Case:
    steps = [
        replace(
            step.substitute({name: f"%{prefix}{name}" for name in step.operands}),
            out=prefix + step.out if isinstance(step.out, str) else [prefix + name for name in step.out],
        )
        for step in case.steps
    ]
    return Case(
        {prefix + key: value for key, value in case.tensors.items()}, steps, [prefix + value for value in case.outputs]
    )


def reduced(examiner: Examiner, case: Case, spec: Spec) -> Investigation:
    found = investigate(examiner, replace(case, finding=None), spec)
    assert isinstance(found, Investigation), found
    return found


def main(seed: int = 1) -> None:
    runs, same = [], 0
    with contextlib.closing(Examiner()) as examiner:
        for number, path in enumerate(sorted(KNOWN.glob("*.json"))):
            case = read_case(path)
            spec = specs_for(case, [])[0]
            padded, bare = buried(examiner, case, spec, seed + number), reduced(examiner, case, spec)
            runs_before = examiner.runs
            recovered = reduced(examiner, padded, spec)
            signatures = {found.case.finding.signature for found in (bare, recovered) if found.case.finding}
            same += len(signatures) == 1 and len(recovered.case.steps) <= len(case.steps)
            runs.append(examiner.runs - runs_before)
            print(
                f"{path.stem:36}{len(case.steps)} -> {len(recovered.case.steps)} steps, {runs[-1]:3} runs", *signatures
            )
    print(f"{same} of {len(runs)} as small and with the same signature; a median of {statistics.median(runs)} runs")
    raise typer.Exit(same < len(runs))
