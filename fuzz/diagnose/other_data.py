"""The same program on other numbers of the same kind, to tell a fault from a coincidence."""

import math
import random

import torch

from fuzz.case.dtypes import kind
from fuzz.case.model import Case, Step
from fuzz.eager.arrays import to_torch
from fuzz.eager.operators import find_operator, named_arguments
from fuzz.reducer.edits import with_tensors, with_values


def with_other_data(case: Case, seed: int, near: bool = False) -> Case:
    """Equal numbers stay equal. Integer tensors stay, as they may be indices; so does a constant of one value.

    A number that equals a scalar of a step which reads it stays too: it is a tie with that step's threshold.
    With `near`, each number shrinks by one or two percent, which keeps a fault at the end of a range.
    """
    source, replacements = random.Random(seed), dict[float, float]()

    def other(value: float) -> float:
        if abs(value) not in replacements:
            replacements[abs(value)] = (_just_below if near else _of_its_kind)(abs(value), source)
        return math.copysign(replacements[abs(value)], value)

    changed = {}
    for name, tensor in case.tensors.items():
        values = to_torch(tensor)
        if kind(tensor.dtype) == "float" and (tensor.role == "input" or len(values.unique()) > 1):
            kept = _thresholds(case, name, values.dtype)
            flat = [
                other(value) if math.isfinite(value) and abs(value) not in kept else value
                for value in values.reshape(-1).tolist()
            ]
            changed[name] = with_values(tensor, torch.tensor(flat, dtype=values.dtype).reshape(values.shape))
    return with_tensors(case, changed)


def scalars_of(step: Step) -> list[float]:
    """The step's arguments that are values, and not axes or sizes."""
    given = named_arguments(step)
    arguments = (given.get(param.name) for param in find_operator(step.op).parameters if _is_value(param.type))
    return [argument for argument in arguments if isinstance(argument, (int, float))]


def _is_value(type_name: str) -> bool:
    return type_name.removeprefix("Optional[").removesuffix("]") in ("number", "float", "Tensor")


def _thresholds(case: Case, name: str, dtype: torch.dtype) -> set[float]:
    scalars = [scalar for step in case.steps if name in step.operands for scalar in scalars_of(step)]
    return set(torch.tensor(scalars, dtype=torch.float64).to(dtype).abs().tolist())


def _just_below(size: float, source: random.Random) -> float:
    return size if size == 1 else size * source.uniform(0.975, 0.995)


def _of_its_kind(size: float, source: random.Random) -> float:
    """Zero and one are kept. An integer stays an integer, a half a half, and a number below one stays below one."""
    if size in (0, 1):
        return size
    if size % 0.5 == 0 and size > 1:
        return size + source.randint(0, 3)
    scaled = size * source.uniform(0.6, 1.4)
    return min(scaled, source.uniform(0.8, 0.95)) if size < 1 else max(scaled, source.uniform(1.05, 1.3))
