"""What is notable about each step of a case: the part of a signature that tells two bugs in one place apart.

A step's trigger is its op and its traits, such as `sub.alpha` or `flatten.rank0`. The reducer removes every trait that
it can, so those that a reduced case still has are essential.
"""

from collections.abc import Iterator
from typing import Any

import torch

from fuzz.case.dtypes import DTYPES, kind
from fuzz.case.model import Case, Step
from fuzz.eager.operators import is_axis, named_arguments, optional_arguments
from fuzz.eager.run import Run
from fuzz.oracle.matching import THROUGH_VIEW


def step_triggers(case: Case, eager: Run) -> list[str]:
    """Empty for a step that only weights an output for the backward pass."""
    constants, triggers = case.constants, []
    for step in case.steps:
        traits = set(_traits(step, eager))
        if step.operands and constants.issuperset(step.operands):
            traits.add("const")
        if any(case.tensors[name].dynamic for name in step.operands if name in case.tensors):
            traits.add("dynamic")
        name = step.name.strip("_") + "_" * step.writes
        triggers.append("" if _is_weight(step, case) else ".".join([name, *sorted(traits)]))
    return triggers


def _is_weight(step: Step, case: Case) -> bool:
    if not case.tracked or step.name != "mul" or step.outs[0] not in case.outputs:
        return False
    leaves = [name for name in step.operands if name in case.tensors]
    return len(step.operands) == 2 and len(leaves) == 1 and leaves[0] not in case.tracked


def _traits(step: Step, eager: Run) -> Iterator[str]:
    for name in step.operands:
        value = eager.values[name]
        if not isinstance(value, torch.Tensor):
            yield "size"
            continue
        array = eager.types[name]
        if kind(array.dtype) != "float":
            yield kind(array.dtype)
        elif array.dtype == "float64":
            yield "f64"
        if not array.shape:
            yield "rank0"
        if value.is_floating_point() and not value.isfinite().all():
            yield "nonfinite"
    if any(eager.types[name].size == 0 for name in step.operands + step.outs if name in eager.types):
        yield "empty"
    if step.writes and step.operands and eager.values[step.operands[0]]._base is not None:
        yield THROUGH_VIEW
    optional = optional_arguments(step)
    for name, value in named_arguments(step).items():
        if is_axis(name) and any(type(each) is int and each < 0 for each in _flat(value)):
            yield "negdim"
        if name in optional:
            yield _argument_trait(name, value)


def _argument_trait(name: str, value: Any) -> str:
    """An argument counts by its name; one that picks a mode, by its value too."""
    word = isinstance(value, str) and value.isalpha() and value not in ("inf", "nan")
    if isinstance(value, str) and value.removeprefix("torch.") in DTYPES:
        return name if kind(value.removeprefix("torch.")) == "float" else f"{name}_{kind(value.removeprefix('torch.'))}"
    return f"{name}_{value}" if word else name


def _flat(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
