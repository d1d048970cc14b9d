"""Finds the first step whose overflow or underflow spoils a result. Many are harmless, like a mask before a softmax.

It simulates fp16's range on eager, so it only suggests a step. The backend must then confirm it.
"""

import bisect
from collections.abc import Iterator
from dataclasses import replace

import torch

from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.narrowing import run_narrowed
from fuzz.diagnose.records import Cause
from fuzz.eager.dependencies import dependencies_of
from fuzz.eager.run import Run, run_case
from fuzz.oracle.differences import distance, magnitude
from fuzz.reducer.digest import only

_RANGE = torch.finfo(torch.float16)
_SPOILT = 0.02  # a larger distance, relative to a tensor's scale, counts as spoilt


def first_overflow(locator: Locator, case: Case | None) -> Cause | None:
    if case is None:
        return None
    eager = run_case(case)
    indices = range(len(case.steps))
    first = bisect.bisect_left(indices, True, key=lambda last: _is_spoilt(case, eager, last + 1))
    if first not in indices:
        return None
    parts = (only(case, eager, steps) for steps in _candidate_steps(case, eager, first))
    cause = locator.cause_in(parts, case, lambda verdict: verdict.outcome == Outcome.OVERFLOW)
    if cause is None:
        return None
    step = case.steps[first]
    locator.leave_out(_still_outside(case, eager, first))
    result = replace(cause.result, culprit=step.name, detail=_describe_overflow(case, eager, first))
    return replace(cause, result=result, places=locator.places(step.outs), steps=step.outs)


def _candidate_steps(case: Case, eager: Run, first: int) -> Iterator[set[int]]:
    """Sets of steps that may show the overflow: the blamed one alone, then all from it to the first spoilt value."""
    yield {first}
    spoilt = run_narrowed(case, first + 1, _in_fp16_range)
    for step in case.steps[first + 1 :]:
        pairs = [(eager.values[name], spoilt[name]) for name in step.outs if spoilt and name in eager.types]
        if any(magnitude(one) < _RANGE.max and _differs(one, other) for one, other in pairs):
            yield {index for index in dependencies_of(case, eager, step.outs) if index >= first}
            return


def _still_outside(case: Case, eager: Run, index: int) -> list[str]:
    """The results of this step, and of every later step that reads one of them while it is out of range."""
    names = list(case.steps[index].outs)
    for step in case.steps[index + 1 :]:
        sizes = (magnitude(eager.values[name]) for name in step.operands if name in names and name in eager.types)
        if any(size > _RANGE.max or 0 < size < _RANGE.tiny for size in sizes):
            names += step.outs
    return names


def _describe_overflow(case: Case, eager: Run, index: int) -> str:
    """The value at this step that fp16 cannot hold, in words."""
    step = case.steps[index]
    scalars = [abs(value) for value in (*step.args, *step.kwargs.values()) if isinstance(value, (int, float))]
    tensors = {name: eager.values[name] for name in (*step.operands, *step.outs) if name in eager.types}
    given = max([0, *scalars, *(magnitude(value) for name, value in tensors.items() if name in step.operands)])
    made = max((magnitude(value) for name, value in tensors.items() if name in step.outs), default=0)
    if max(given, made) > _RANGE.max:
        verb = "is given" if given > _RANGE.max else "reaches"
        return f"{step.name} {verb} {given if given > _RANGE.max else made:.3g}, past fp16's largest, {_RANGE.max:.0f}"
    sizes = [
        *scalars,
        *(x.abs()[x != 0].min().item() for x in tensors.values() if x.is_floating_point() and x.any()),
    ]
    least = min(filter(None, sizes), default=0)
    return f"{step.name} has {least:.3g}, below fp16's smallest normal number, {_RANGE.tiny:.3g}"


def _is_spoilt(case: Case, eager: Run, count: int) -> bool:
    """Whether an output is, if the first `count` steps are limited to fp16's range, but not to its precision."""
    values = run_narrowed(case, count, _in_fp16_range)
    return values is None or any(map(_differs, eager.outputs, (values[name] for name in case.outputs)))


def _differs(expected: torch.Tensor, actual: torch.Tensor) -> bool:
    return expected.shape != actual.shape or distance(expected, actual) > _SPOILT


def _in_fp16_range(value: torch.Tensor) -> torch.Tensor:
    outside = (value.abs() > _RANGE.max) | ((value.abs() < _RANGE.tiny) & (value != 0))
    return torch.where(outside, value.half().to(value.dtype), value) if outside.any() else value
