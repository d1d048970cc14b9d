"""Holds a harvested program to what the generator's own cases keep to."""

import random
from dataclasses import replace

import msgspec
import torch

from fuzz.case.dtypes import DTYPES, kind
from fuzz.case.model import Case, CaseError, Role, Step, Tensor
from fuzz.case.profile import Profile
from fuzz.eager.aliasing import MAY_COPY, memory_of
from fuzz.eager.run import Run, run_case
from fuzz.sources.pool import Sample

_LARGEST = 1e4  # beyond it, a program mostly tests overflow
_WEIGHTS = (-2.0, -1.0, -0.5, 0.5, 1.0, 1.5, 3.0)


def described(name: str, group: str, case: Case, eager: Run, program: bytes = b"null") -> Sample:
    types = eager.types.values()
    leaves, every = (tuple(sorted({it.dtype for it in each})) for each in (case.tensors.values(), types))
    rank, elements = max(len(it.shape) for it in types), max(it.size for it in types)
    return Sample(
        name, group, tuple(step.op for step in case.steps), leaves, every, rank, elements, msgspec.Raw(program)
    )


def sound_run(case: Case) -> Run | None:
    """Its run, if it has an input, one meaning, and results that a backend can be held to in every call."""
    try:
        eager = run_case(case)
    except CaseError:
        return None
    if not case.inputs or any(it.dtype not in DTYPES for it in eager.types.values()) or _writes_unsafely(case, eager):
        return None
    return eager if all(_is_tame(case, run) for run in (eager, *eager.later)) else None


def _writes_unsafely(case: Case, eager: Run) -> bool:
    """Into a leaf, or into memory that may or may not be shared."""
    open_to_doubt = [name for step in case.steps if step.name in MAY_COPY for name in step.operands + step.outs]
    guarded = {memory_of(eager.values[name]) for name in [*case.tensors, *open_to_doubt] if name in eager.types}
    written = (memory_of(eager.values[step.operands[0]]) for step in case.steps if step.writes)
    return not guarded.isdisjoint(written) or any(eager.values[name]._version for name in case.tensors)


def _is_tame(case: Case, run: Run) -> bool:
    """Only a mask that the program itself spells out, as a leaf or an argument, may make a result huge or infinite."""
    results = [*run.outputs, *(each for each in run.gradients.values() if each is not None)]
    if all((each.abs() <= _LARGEST).all() for each in results if each.dtype != torch.bool):
        return True
    numbers = [each for step in case.steps for each in [*step.args, *step.kwargs.values()]]
    numbers += [each for tensor in case.tensors.values() for each in tensor.data or ()]
    masks = any(each == "-inf" or (isinstance(each, float) and each < -_LARGEST) for each in numbers)
    return masks and not case.tracked and not any(each.isnan().any() for each in results)


def fitted(case: Case, profile: Profile, source: random.Random) -> Case | None:
    """As the profile wants it, with gradients for its share of cases, or None."""
    if not profile.scalar_inputs:
        unfed = {name: it for name, it in case.inputs.items() if not it.shape or not it.size}
        case = replace(
            case, tensors=case.tensors | {name: replace(it, role=Role.CONSTANT) for name, it in unfed.items()}
        )
    eager = sound_run(case)
    if eager and source.random() < profile.gradients:
        case = _with_gradients(case, eager, source)
        eager = sound_run(case) if case.outputs and not eager.later else None
        if eager and all(each is None for each in eager.gradients.values()):
            return None
    if not eager or (any(not it.size for it in eager.types.values()) and source.random() >= profile.empty):
        return None
    return case if described("", "", case, eager).suits(profile) else None


def _with_gradients(case: Case, eager: Run, source: random.Random) -> Case:
    """Each output is weighted, since all-ones would hide a gradient that is transposed."""
    tracked = {name: replace(it, requires_grad=True) for name, it in case.inputs.items() if kind(it.dtype) == "float"}
    tensors, steps, outputs = case.tensors | tracked, list(case.steps), []
    for name in case.outputs if not any(step.writes for step in steps) else ():
        if kind((result := eager.types[name]).dtype) == "float":
            data = source.choices(_WEIGHTS, k=result.size)
            tensors[f"{name}_weight"] = Tensor(role=Role.CONSTANT, dtype=result.dtype, shape=result.shape, data=data)
            steps.append(Step(f"{name}_weighted", "aten.mul.Tensor", [f"%{name}", f"%{name}_weight"]))
            outputs.append(f"{name}_weighted")
    return replace(case, tensors=tensors, steps=steps, outputs=outputs)
