"""What is notable about each step of a case: the part of a signature that tells two bugs in one function apart."""

from collections.abc import Iterator
from typing import Any

import torch

from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.case.dtypes import DTYPES, kind
from fuzz.case.model import Case, Step
from fuzz.case.stand_ins import STAND_IN_NAMES
from fuzz.case.strides import is_channels_last
from fuzz.eager.arrays import is_finite
from fuzz.eager.operators import is_axis, named_arguments, optional_arguments
from fuzz.eager.run import Run
from fuzz.eager.strides import strides_of
from fuzz.findings.trigger import (
    CHANNELS_LAST,
    EXPANDED,
    INSIDE,
    NAMED,
    PARAMETER,
    STRIDED,
    THROUGH_VIEW,
    Node,
    Trigger,
    notable_indices,
    trigger_from,
)

#: The reducer widens a leaf of these dtypes if it can. A fault that needs one must not hide a fault in the usual dtype.
_NARROW = {"float16": "f16", "bfloat16": "bf16"} | dict.fromkeys(("int8", "uint8", "int16"), "smallint")
#: What a body has when it is as small as can be: a loop still counts its turns.
_IN_ANY_BODY = STAND_IN_NAMES | {"clone", "add", "lt"}


def trigger_of(case: Case, eager: Run, spec: Spec | None = None, inherited: bool = False) -> Trigger:
    """With `inherited`, a computed operand has the traits of the leaf that the reducer would put in its place."""
    constants, states, nodes = case.constants, case.states, []
    leaves, layouts = eager.types if inherited else case.tensors, _layouts(case, eager)
    for index in notable_indices(case):
        step = case.steps[index]
        traits = set(_traits(step, eager))
        if step.operands and constants.issuperset(step.operands):
            traits.add("const")
        if any(case.tensors[name].varies() for name in step.operands if name in case.tensors):
            traits.add("dynamic")
        if inherited and any(_changes_between_calls(name, eager) for name in step.operands):
            traits.add("dynamic")
        dtypes = {leaves[name].dtype for name in step.operands if name in leaves}
        traits.update(_NARROW[dtype] for dtype in dtypes & _NARROW.keys())
        held = [case.tensors[name] for name in step.operands if name in case.tensors]
        traits.update(layouts[name] for name in step.operands if name in layouts)
        if any(tensor.name for tensor in held):
            traits.add(NAMED)
        if any(tensor.parameter for tensor in held):
            traits.add(PARAMETER)
        if not states.keys().isdisjoint(step.operands):
            traits.add("state")
        op = step.name.strip("_")
        nodes.append(Node(f"{op}_" if step.writes else op, tuple(sorted(traits)), index))
    return trigger_from(case, nodes, _settings(spec) if spec else ())


def _layouts(case: Case, eager: Run) -> dict[str, str]:
    """The trait of each leaf that has strides, and of each result that such a leaf leaves not contiguous.

    A view of contiguous leaves has none, since a backend lays it out as it likes.
    """
    reached = {name for name, tensor in case.tensors.items() if tensor.strides is not None}
    for step in case.steps if reached else ():
        if not reached.isdisjoint(step.operands):
            reached.update(step.outs)
    traits = {}
    for name in reached & eager.types.keys():
        value = eager.values[name]
        if (strides := strides_of(value)) is None:
            continue
        if is_channels_last(value.shape, strides):
            traits[name] = CHANNELS_LAST
        elif name in case.tensors or not value.is_contiguous():
            traits[name] = EXPANDED if 0 in strides else STRIDED
    return traits


def _changes_between_calls(name: str, eager: Run) -> bool:
    return any(run.types.get(name) != eager.types.get(name) for run in eager.later)


def _settings(spec: Spec) -> tuple[str, ...]:
    """The words in the values of the options that have a grammar."""
    words: list[str] = []
    for key, option in resolve(spec).options().items():
        if option.grammar:
            words += (word for part in option.grammar.parts(spec.options.get(key, "")) for word in part)
    return tuple(words)


def _traits(step: Step, eager: Run) -> Iterator[str]:
    for name in () if step.bodies else step.operands:  # a predicate and a counter say nothing of the fault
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
        if value.is_floating_point() and not is_finite(value):
            yield "nonfinite"
    if any(eager.types[name].size == 0 for name in step.operands + step.outs if name in eager.types):
        yield "empty"
    if step.writes and step.operands and eager.values[step.operands[0]]._base is not None:
        yield THROUGH_VIEW
    yield from (INSIDE + inner.name.strip("_") for inner in step.inner_steps() if inner.name not in _IN_ANY_BODY)
    optional = optional_arguments(step)
    for name, value in named_arguments(step).items():
        if is_axis(name) and any(type(axis) is int and axis < 0 for axis in _flat(value)):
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
