"""Injects a fault into one op of a control backend, and counts how often a changed result is caught."""

import contextlib
import math
import random
from collections import Counter
from dataclasses import replace

import torch

from fuzz.backends.control.worker import Decomposed
from fuzz.backends.messages import Observation, Request
from fuzz.backends.registry import complete, resolve
from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.investigate import investigate
from fuzz.diagnose.records import Investigation
from fuzz.eager.arrays import to_torch
from fuzz.sources.generator.stream import generate_case

_MOVED = 1e-3  # the relative change from which a result counts as moved


def measure(fault: str, precision: str, cases: int, seed: int, reduced: int = 0) -> Counter[str]:
    """Counts the cases whose results the fault `moved`, and those that the oracle `caught` or left `unchecked`.

    The first `reduced` moved cases are also investigated. `stored` counts those that become findings.
    """
    options = {"precision": precision, "size": "0.01" if precision == "fp32" else "0.1"}
    clean = complete(Spec("control", options=options | {"gradients": "yes" if fault == "backward" else "no"}))
    profile, counts = replace(resolve(clean).profile(), special=0, half=0), Counter[str]()
    with contextlib.closing(Examiner()) as examiner:
        for index in range(cases):
            case = generate_case(seed, index, profile)
            spec = clean.with_options({"fault": fault, "op": random.Random(index).choice(case.steps).name})
            if not _moves(_observe(case, clean), _observe(case, spec)):
                continue
            counts["moved"] += 1
            verdict = examiner.examine(case, spec)
            counts["caught"] += verdict.is_finding()
            counts["unchecked"] += verdict.outcome == Outcome.UNCHECKED
            if counts["moved"] <= reduced:
                counts["stored"] += isinstance(
                    investigate(examiner, case, spec, fixed=list(spec.options)), Investigation
                )
    return counts


def _observe(case: Case, spec: Spec) -> list[torch.Tensor] | None:
    torch.manual_seed(0)
    try:
        seen: Observation = Decomposed()(Request(case, dict(spec.options), {}))
    finally:
        torch.set_default_dtype(torch.float32)
    arrays = [*(seen.outputs or ()), *filter(None, (seen.gradients or {}).values())]
    return None if seen.outputs is None else [to_torch(array).double() for array in arrays]


def _moves(before: list[torch.Tensor] | None, after: list[torch.Tensor] | None) -> bool:
    """Whether some output changed. A program that does not run has no outputs, and does not count."""
    if before is None or after is None:
        return False
    return any(
        one.shape != other.shape or bool(((one - other).abs() > _MOVED * one.abs()).any())
        for one, other in zip(before, after, strict=False)
    )


def main(cases: int = 400, seed: int = 1, reduced: int = 20) -> None:
    for precision in ("fp32", "fp16"):
        for fault in ("scale", "element", "axis", "backward"):
            counts = measure(fault, precision, cases, seed, reduced)
            caught = counts["caught"] / counts["moved"]
            # Any change to the generator draws another sample, so two figures within this margin do not differ.
            margin = 1.96 * math.sqrt(caught * (1 - caught) / counts["moved"])
            print(
                f"{precision} {fault:9}{counts['moved']:4} cases moved: {caught:.1%} caught (±{margin:.1%} at 95%),"
                f" {counts['unchecked']} unchecked; {counts['stored']} of the first {reduced} stored",
                flush=True,
            )
