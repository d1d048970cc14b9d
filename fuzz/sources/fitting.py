"""Checks a harvested program against the rules that generated cases follow, and fits it to a profile."""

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

_LARGEST = 1e4  # with larger values, a program mostly tests overflow
_WEIGHTS = (-2.0, -1.0, -0.5, 0.5, 1.0, 1.5, 3.0)


def described(name: str, group: str, case: Case, eager: Run, program: bytes = b"null") -> Sample:
    """The pool's record of a case."""
    types = eager.types.values()
    return Sample(
        name=name,
        group=group,
        ops=tuple(step.op for step in case.steps),
        leaf_dtypes=tuple(sorted({tensor.dtype for tensor in case.tensors.values()})),
        result_dtypes=tuple(sorted({array.dtype for array in types})),
        rank=max(len(array.shape) for array in types),
        elements=max(array.size for array in types),
        program=msgspec.Raw(program),
    )


def checked_run(case: Case) -> Run | None:
    """The eager run, or None unless the case has an input, defined behaviour and moderate results in every call."""
    try:
        eager = run_case(case)
    except CaseError:
        return None
    if (
        not case.inputs
        or any(array.dtype not in DTYPES for array in eager.types.values())
        or _writes_unsafely(case, eager)
    ):
        return None
    return eager if all(_has_moderate_results(case, run) for run in (eager, *eager.later)) else None


def _writes_unsafely(case: Case, eager: Run) -> bool:
    """Whether a step writes to a leaf, or to memory that torch may or may not share."""
    maybe_shared = [name for step in case.steps if step.name in MAY_COPY for name in step.operands + step.outs]
    guarded = {memory_of(eager.values[name]) for name in [*case.tensors, *maybe_shared] if name in eager.types}
    written = (memory_of(eager.values[step.operands[0]]) for step in case.steps if step.writes)
    return not guarded.isdisjoint(written) or any(eager.values[name]._version for name in case.tensors)


def _has_moderate_results(case: Case, run: Run) -> bool:
    """A result may be huge or infinite only if the program has an explicit mask value, in a leaf or an argument."""
    results = [*run.outputs, *(gradient for gradient in run.gradients.values() if gradient is not None)]
    if all((result.abs() <= _LARGEST).all() for result in results if result.dtype != torch.bool):
        return True
    numbers = [number for step in case.steps for number in [*step.args, *step.kwargs.values()]]
    numbers += [number for tensor in case.tensors.values() for number in tensor.data or ()]
    masks = any(number == "-inf" or (isinstance(number, float) and number < -_LARGEST) for number in numbers)
    return masks and not case.tracked and not any(result.isnan().any() for result in results)


def fitted(case: Case, profile: Profile, rng: random.Random) -> Case | None:
    """The case adapted to the profile, with gradients for the profile's share of cases. None if it does not suit."""
    if not profile.scalar_inputs:
        scalar_or_empty = {name: tensor for name, tensor in case.inputs.items() if not tensor.shape or not tensor.size}
        case = replace(
            case,
            tensors=case.tensors
            | {name: replace(tensor, role=Role.CONSTANT) for name, tensor in scalar_or_empty.items()},
        )
    eager = checked_run(case)
    if eager and rng.random() < profile.gradients:
        case = with_gradients(case, eager, rng)
        eager = checked_run(case) if case.outputs and not eager.later else None
        if eager and all(gradient is None for gradient in eager.gradients.values()):
            return None
    if not eager or (any(not array.size for array in eager.types.values()) and rng.random() >= profile.empty):
        return None
    return case if described("", "", case, eager).suits(profile) else None


def with_gradients(case: Case, eager: Run, rng: random.Random) -> Case:
    """Asks for gradients. Each output gets random weights, since all ones would hide a transposed gradient."""
    tracked = {
        name: replace(tensor, requires_grad=True)
        for name, tensor in case.inputs.items()
        if kind(tensor.dtype) == "float"
    }
    tensors, steps, outputs = case.tensors | tracked, list(case.steps), []
    for name in case.outputs if not any(step.writes for step in steps) else ():
        if kind((result := eager.types[name]).dtype) == "float":
            data = rng.choices(_WEIGHTS, k=result.size)
            tensors[f"{name}_weight"] = Tensor(role=Role.CONSTANT, dtype=result.dtype, shape=result.shape, data=data)
            steps.append(Step(f"{name}_weighted", "aten.mul.Tensor", [f"%{name}", f"%{name}_weight"]))
            outputs.append(f"{name}_weighted")
    return replace(case, tensors=tensors, steps=steps, outputs=outputs)
