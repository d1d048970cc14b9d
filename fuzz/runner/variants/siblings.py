"""Edits of a case that change a step: to another op of its class, or to another call from the sweep's grid."""

import functools
import random
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from fuzz.case.model import Case, Role, Step
from fuzz.eager.arrays import leaf
from fuzz.eager.run import run_once
from fuzz.reducer.edits import fresh_name, with_step, with_tensors, without_unused
from fuzz.sources.generator.table import OPS

_ARITHMETIC = ("aten.add.Tensor", "aten.sub.Tensor", "aten.mul.Tensor", "aten.div.Tensor")
_GAINS = (0.5, 0.75, 1.5, 2.0, 3.0)  # positive, so that they serve as a variance too


@functools.cache
def class_of(op: str) -> list[str]:
    """Its other overloads, the same op for other ranks, the ops that share its recipe, and the rest of arithmetic."""

    def stem(name: str) -> str:
        return re.sub(r"\dd", "", name.split(".")[1])

    recipe = OPS[op].recipe if op in OPS else None
    alike = [name for name, other in OPS.items() if other.recipe is recipe or stem(name) == stem(op)]
    return sorted({op, *alike, *(_ARITHMETIC if op in _ARITHMETIC else ())})


def other_op(case: Case, rng: random.Random) -> Case:
    """A step keeps its arguments, and calls another op of its class."""
    index = rng.randrange(len(case.steps))
    return with_step(case, index, replace(case.steps[index], op=rng.choice(class_of(case.steps[index].op))))


def other_ending(case: Case, rng: random.Random) -> Case:
    """The last step becomes a scale, a bias or a batch norm. Each has its own fusion, often with the same mistake."""
    return rng.choice(endings(case, rng, rng.choice((1, 1, -1, None))) or [case])


def endings(case: Case, rng: random.Random, axis: int | None) -> list[Case]:
    """The case with each such last step. Its constant varies along `axis`, or is a number."""
    last = case.steps[-1]
    types = run_once(case).types
    operand = next((name for name in last.operands if name not in case.tensors and name in types), None)
    if operand is None or not types[operand].shape:
        return []
    shape, dtype = types[operand].shape, getattr(torch, types[operand].dtype)

    def constant(*sizes: int) -> str:
        nonlocal case
        values = torch.tensor(rng.choices(_GAINS, k=torch.Size(sizes).numel())).reshape(sizes).to(dtype)
        case = with_tensors(case, {(name := fresh_name(case)): leaf(values, Role.CONSTANT)})
        return f"%{name}"

    along = shape[axis % len(shape) :] if axis else []
    other = constant(along[0], *[1] * (len(along) - 1)) if along else rng.choice(_GAINS)
    steps = [Step(last.outs[0], op, [f"%{operand}", other]) for op in _ARITHMETIC]
    if len(shape) > 1:
        weights = [constant(shape[1]) for _ in range(4)]
        steps.append(Step(last.outs[0], "aten.batch_norm.default", [f"%{operand}", *weights, False, 0.1, 1e-5, False]))
    return [without_unused(with_step(case, len(case.steps) - 1, step)) for step in steps]


def other_call(case: Case, rng: random.Random, index: int, calls_of: Callable[[str], Sequence[Case]]) -> Case:
    """The steps up to `index` give way to another call of that step's op, or of an op of its class."""
    if index >= len(case.steps):  # an earlier edit has shortened the case
        return case
    step, later = case.steps[index], case.steps[index + 1 :]
    calls = calls_of(step.op if rng.random() < 0.6 else rng.choice(class_of(step.op)))
    if not calls:
        return case
    call = rng.choice(calls)
    if not later:
        return replace(call, origin=case.origin)
    names = {name: f"new_{name}" for name in [*call.tensors, *(out for new in call.steps for out in new.outs)]}
    names[call.outputs[0]] = step.outs[0]
    if step.operands and call.steps[-1].operands:  # later steps may read the main operand too
        main = call.steps[-1].operands[0]
        later = [other.renamed({step.operands[0]: names[main]}) for other in later]
    tensors = case.tensors | {names[name]: tensor for name, tensor in call.tensors.items()}
    return without_unused(replace(case, tensors=tensors, steps=[*(new.renamed(names) for new in call.steps), *later]))
