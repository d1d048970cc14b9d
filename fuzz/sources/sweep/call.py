"""One call of an op, in a form that is easy to vary. Eager PyTorch decides whether a variation is valid."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from fuzz.case.dtypes import DTYPES, int_range, kind
from fuzz.case.model import Array, Case, Role, Step, Tensor, is_reference
from fuzz.eager.arrays import to_torch, type_of
from fuzz.eager.operators import Parameter, find_operator, with_arguments
from fuzz.eager.positions import divides, structural_values
from fuzz.eager.run import run_step

_MOST_RESULTS = 8
#: What eager, or a recipe, raises for arguments that it does not take.
REJECTIONS = (RuntimeError, IndexError, ValueError, TypeError, ArithmeticError)


@dataclass(frozen=True)
class Evaluated:
    case: Case
    types: dict[str, Array]  # of every tensor, under the names that the call has for its operands
    results: list[Array]


@dataclass(frozen=True)
class Call:
    op: str
    arguments: Mapping[str, Any]  # by their names in the schema
    leaves: Mapping[str, Tensor]  # some may be unused
    before: tuple[Step, ...]  # steps that prepare operands, such as the copy that an in-place op writes to
    varied: frozenset[str]  # the leaves that have the dtype under test, unlike indices and masks

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return find_operator(self.op).parameters

    @functools.cached_property
    def step(self) -> Step:
        return with_arguments(Step([], self.op), self.arguments)

    @functools.cached_property
    def program(self) -> Case:
        """Only what the op needs, with the leaves in the order of its arguments. It has no outputs yet."""
        needed, steps = self.step.operands, [self.step]
        for step in reversed(self.before):
            if places := [place for place, name in enumerate(needed) if name in step.outs]:
                needed[places[0] : places[0]] = step.operands
                steps.insert(0, step)
        return Case({name: self.leaves[name] for name in needed if name in self.leaves}, steps, [])

    @property
    def tensors(self) -> dict[str, Tensor]:
        return self.program.tensors

    @functools.cached_property
    def operands(self) -> dict[str, Tensor]:
        """The leaves that have the dtype under test. The first is the main operand."""
        return {name: tensor for name, tensor in self.tensors.items() if name in self.varied}

    @property
    def main(self) -> Tensor | None:
        return next(iter(self.operands.values()), None)

    @functools.cached_property
    def structural(self) -> set[str]:
        """The values that must be positions, counts or in order, so that their data is not ours to choose."""
        return structural_values(self.program)

    @property
    def scalar_parameters(self) -> list[str]:
        """Those that take a Python number as a value. The `other` of `add.Tensor` does too, if this call has one."""
        return [
            parameter.name
            for parameter in self.parameters
            if "number" in parameter.type
            or ("float" in parameter.type and parameter.name == "value")
            or (parameter.type == "Tensor" and not is_reference(self.arguments[parameter.name]))
        ]

    @property
    def is_internal(self) -> bool:
        """Such a kernel relies on its callers to check shapes and axes, and may crash on those that they reject."""
        return self.step.name.startswith(("_", "native_")) or self.step.name.endswith("_backward")

    def with_arguments(self, /, **changes: Any) -> Call:
        return replace(self, arguments={**self.arguments, **changes})

    def without(self, parameter: str) -> Call:
        return replace(self, arguments={name: value for name, value in self.arguments.items() if name != parameter})

    def with_leaves(self, changes: Mapping[str, Tensor]) -> Call:
        return replace(self, leaves={**self.leaves, **changes})

    @functools.cached_property
    def evaluated(self) -> Evaluated | None:
        """None if eager rejects the call, or if it gives something that a case cannot hold."""
        if self._traps():
            return None
        *steps, step = self.program.steps
        returned: list[Any] = []
        try:
            values: dict[str, Any] = {name: to_torch(tensor) for name, tensor in self.tensors.items()}
            for earlier in steps:
                run_step(earlier, values)
            run_step(step, values, lambda call, args, kwargs: returned.append(call(*args, **kwargs)))
        except REJECTIONS:
            return None
        is_list = isinstance(returned[0], (list, tuple))
        results = list(returned[0]) if is_list else returned
        if not 0 < len(results) <= _MOST_RESULTS or not all(map(_can_be_held, [*values.values(), *results])):
            return None
        outs = [f"result{index}" for index in range(len(results))]
        steps.append(replace(step, out=outs if is_list else outs[0]))
        outputs = [_as_real(name, result, steps) for name, result in zip(outs, results, strict=True)]
        values.update(zip(outs, results, strict=True))
        types = {name: type_of(value) for name, value in values.items()}
        return Evaluated(Case(self.tensors, steps, outputs), types, [types[name] for name in outs])

    def _traps(self) -> bool:
        """The lowest integer divided by -1 kills the process."""
        if not divides(self.step):
            return False
        integers = [tensor for tensor in self.tensors.values() if kind(tensor.dtype) == "int"]
        lowest = {int_range(tensor.dtype).start for tensor in integers} - {0}
        numbers = [*self.step.literals, *(number for tensor in integers for number in tensor.data or ())]
        return -1 in numbers and not lowest.isdisjoint(numbers)


def _can_be_held(result: Any) -> bool:
    return isinstance(result, torch.Tensor) and type_of(result).dtype in DTYPES


def _as_real(name: str, result: torch.Tensor, steps: list[Step]) -> str:
    """The name of an output for this result. A complex one gets steps that view it as pairs, as a model would."""
    if not result.is_complex():
        return name
    if result.is_conj():
        steps.append(Step(f"{name}_resolved", "aten.clone.default", [f"%{name}"]))
        name = f"{name}_resolved"
    steps.append(Step(f"{name}_pairs", "aten.view_as_real.default", [f"%{name}"]))
    return f"{name}_pairs"


def plainly_named(case: Case) -> Case:
    """With the generator's names, so that equal programs are equal cases."""
    names = {
        name: f"{'x' if tensor.role == Role.INPUT else 'c'}{index}"
        for index, (name, tensor) in enumerate(case.tensors.items())
    }
    names |= {name: f"t{index}" for index, name in enumerate(out for step in case.steps for out in step.outs)}
    return Case(
        {names[name]: tensor for name, tensor in case.tensors.items()},
        [step.renamed(names) for step in case.steps],
        [names[name] for name in case.outputs],
    )
