"""What a quantiser made of a case, as a case. Eager's results for that are what the backend is compared with."""

import itertools
from dataclasses import replace

import torch

from fuzz.backends.failures import Stopped
from fuzz.backends.messages import Observation, Request, Shortfall
from fuzz.case.model import Case, CaseError
from fuzz.eager.arrays import to_torch
from fuzz.eager.models import FlatModule
from fuzz.eager.recorder import record_model


def require_quantisable(request: Request) -> None:
    """Raises `Stopped` unless the request is for one call of a float program."""
    case = request.case
    if request.model or request.shipped or case.is_quantised:
        gap = "the option quantise, which is for a float case; a model or a quantised case runs as it is given"
    elif request.calls or case.states or case.tracked or any(tensor.varies() for tensor in case.tensors.values()):
        gap = "the option quantise, on a case with further calls, dynamic shapes, state or gradients"
    elif case.has_control_flow:
        gap = "the option quantise, on a case with control flow"
    else:
        return
    raise Stopped(Observation(gap=gap, shortfall=Shortfall.ABILITY))


def as_a_case(quantised: torch.nn.Module, case: Case) -> Case:
    """The module's ops, with the names that `case` has for its inputs and outputs.

    Raises `Stopped` if there is nothing quantised in it, since that would only test the float program again.
    """
    try:
        recording = record_model(FlatModule(quantised, tuple(map(to_torch, case.inputs.values())), {}))
    except CaseError as error:
        raise Stopped(Observation(gap=f"the quantised program, which cannot be recorded: {error}")) from None
    program = recording.case
    if recording.foreign:
        raise Stopped(Observation(gap=f"the quantised program, since a case cannot hold {min(recording.foreign)}"))
    if not program.is_quantised:
        raise Stopped(Observation(gap="the quantiser left every step as it was", shortfall=Shortfall.DELEGATION))
    names = dict(zip(program.outputs, case.outputs, strict=False)) | dict(zip(program.inputs, case.inputs, strict=True))
    unused = (name for name in map("q{}".format, itertools.count()) if name not in (*case.tensors, *case.outputs))
    for name in [*program.tensors, *(name for step in program.steps for name in step.outs)]:
        names[name] = names.get(name) or next(unused)
    return replace(
        program,
        tensors={names[name]: tensor for name, tensor in program.tensors.items()},
        steps=[step.renamed(names) for step in program.steps],
        outputs=[names[name] for name in program.outputs],
    )
