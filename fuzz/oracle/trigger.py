"""What is notable about each step of a case: the part of a signature that tells two bugs in one place apart.

A step's trigger is its op and its traits, such as `sub.alpha` or `flatten.rank0`. The reducer removes every trait that
it can, so those that a reduced case still has are essential.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch

from fuzz.case.dtypes import DTYPES, kind
from fuzz.case.model import Case, Step
from fuzz.case.stand_ins import STAND_IN_NAMES
from fuzz.eager.operators import is_axis, named_arguments, optional_arguments
from fuzz.eager.run import Run

#: The trait of a step that writes into memory which another value shares.
THROUGH_VIEW = "view"


def step_triggers(case: Case, eager: Run) -> list[str]:
    return [".".join([step.name.strip("_") + "_" * step.writes, *sorted(set(_traits(step, eager)))]) for step in case.steps]


def essential(trigger: Sequence[str]) -> list[str]:
    """Without the steps that only stand in for some producer or consumer, unless they are all that there is."""
    kept = [each for each in trigger if each.split(".")[0] not in STAND_IN_NAMES or THROUGH_VIEW in each.split(".")[1:]]
    return kept or list(trigger)


def matching_step(known: Sequence[str], found: Sequence[str]) -> int | None:
    """If every essential step of a known trigger is among those found, the place of the last of them."""
    place = None
    for wanted in essential(known):
        place = next((index for index, each in enumerate(found) if _covers(each, wanted)), None)
        if place is None:
            return None
    return place


def _covers(found: str, wanted: str) -> bool:
    (name, *traits), (wanted_name, *wanted_traits) = found.split("."), wanted.split(".")
    any_write = THROUGH_VIEW in wanted_traits and wanted_name in STAND_IN_NAMES
    return (any_write or wanted_name in (name, name.removesuffix("_"))) and set(wanted_traits) <= set(traits)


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
