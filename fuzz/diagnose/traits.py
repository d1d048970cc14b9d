"""What is notable about each step of a case: the part of a signature that tells two bugs in one place apart."""

from collections.abc import Iterator
from typing import Any

import torch

from fuzz.backends.registry import find_backend
from fuzz.backends.spec import Spec
from fuzz.case.dtypes import DTYPES, kind
from fuzz.case.model import Case, Step
from fuzz.eager.operators import is_axis, named_arguments, optional_arguments
from fuzz.eager.run import Run
from fuzz.findings.trigger import THROUGH_VIEW, Node, Trigger, notable_places, trigger_from


def trigger_of(case: Case, eager: Run, spec: Spec | None = None, inherited: bool = False) -> Trigger:
    """With `inherited`, a computed operand has the traits of the leaf that the reducer would put in its place."""
    constants, states, nodes = case.constants, case.states, []
    leaves = eager.types if inherited else case.tensors
    for place in notable_places(case):
        step = case.steps[place]
        traits = set(_traits(step, eager))
        if step.operands and constants.issuperset(step.operands):
            traits.add("const")
        if any(case.tensors[name].varies() for name in step.operands if name in case.tensors):
            traits.add("dynamic")
        if inherited and any(run.types.get(it) != eager.types.get(it) for it in step.operands for run in eager.later):
            traits.add("dynamic")
        if any(leaves[name].dtype == "float16" for name in step.operands if name in leaves):
            traits.add("f16")
        if not states.keys().isdisjoint(step.operands):
            traits.add("state")
        nodes.append(Node(step.name.strip("_") + "_" * step.writes, tuple(sorted(traits)), place))
    return trigger_from(case, nodes, _settings(spec) if spec else ())


def _settings(spec: Spec) -> tuple[str, ...]:
    grammars = {key: it.grammar for key, it in find_backend(spec.name).options(spec).items() if it.grammar}
    return tuple(word for key, it in grammars.items() for part in it.parts(spec.options.get(key, "")) for word in part)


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
