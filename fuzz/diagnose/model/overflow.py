"""Finds the first step whose leaving the range spoils a result. Many do no harm, as a mask before a softmax.

It rounds eager's values to fp16, so it only suggests: the backend has the last word.
"""

import bisect
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.model.locator import Locator
from fuzz.diagnose.records import Cause
from fuzz.eager.run import Run, run_case, run_once
from fuzz.oracle.differences import distance, magnitude
from fuzz.reducer.digest import only
from fuzz.reducer.edits import cone

_RANGE = torch.finfo(torch.float16)
_SPOILT = 0.02  # of the scale


def first_overflow(locator: Locator, case: Case | None) -> Cause | None:
    if case is None:
        return None
    eager = run_case(case)
    places = range(len(case.steps))
    first = bisect.bisect_left(places, True, key=lambda place: _is_spoilt(eager, _narrowed(case, place + 1)))
    if first not in places:
        return None
    parts = (only(case, eager, each) for each in _showing(case, eager, first))
    cause = locator.cause_in(parts, case, lambda it: it.outcome == Outcome.OVERFLOW)
    if cause is None:
        return None
    step = case.steps[first]
    locator.leave_out(_still_outside(case, eager, first))
    result = replace(cause.result, culprit=step.name, detail=_how_far(case, eager, first))
    return replace(cause, result=result, places=locator.places(step.outs), steps=step.outs)


def _showing(case: Case, eager: Run, first: int) -> Iterator[set[int]]:
    """The places of the steps to show it by: the guilty one, then all from there to the first spoilt value."""
    yield {first}
    spoilt = _narrowed(case, first + 1)
    for step in case.steps[first + 1 :]:
        pairs = [(eager.values[name], spoilt.values[name]) for name in step.outs if spoilt and name in eager.types]
        if any(magnitude(one) < _RANGE.max and _differs(one, other) for one, other in pairs):
            yield {place for place in cone(case, eager, step.outs) if place >= first}
            return


def _still_outside(case: Case, eager: Run, place: int) -> list[str]:
    """The results of this step, and of every step that takes one on while it is out of range."""
    names = list(case.steps[place].outs)
    for step in case.steps[place + 1 :]:
        sizes = (magnitude(eager.values[name]) for name in step.operands if name in names and name in eager.types)
        if any(size > _RANGE.max or 0 < size < _RANGE.tiny for size in sizes):
            names += step.outs
    return names


def _how_far(case: Case, eager: Run, place: int) -> str:
    """The value at this step that fp16 cannot hold, in words."""
    step = case.steps[place]
    scalars = [abs(each) for each in (*step.args, *step.kwargs.values()) if isinstance(each, (int, float))]
    tensors = {name: eager.values[name] for name in (*step.operands, *step.outs) if name in eager.types}
    given = max([0, *scalars, *(magnitude(it) for name, it in tensors.items() if name in step.operands)])
    made = max((magnitude(it) for name, it in tensors.items() if name in step.outs), default=0)
    if max(given, made) > _RANGE.max:
        verb = "is given" if given > _RANGE.max else "reaches"
        return f"{step.name} {verb} {given if given > _RANGE.max else made:.3g}, past fp16's largest, {_RANGE.max:.0f}"
    sizes = [
        *scalars,
        *(it.abs()[it != 0].min().item() for it in tensors.values() if it.is_floating_point() and it.any()),
    ]
    least = min((each for each in sizes if each), default=0)
    return f"{step.name} has {least:.3g}, below fp16's smallest normal number, {_RANGE.tiny:.3g}"


def _is_spoilt(eager: Run, run: Run | None) -> bool:
    return run is None or any(map(_differs, eager.outputs, run.outputs))


def _differs(expected: torch.Tensor, actual: torch.Tensor) -> bool:
    return expected.shape != actual.shape or distance(expected, actual) > _SPOILT


def _narrowed(case: Case, count: int) -> Run | None:
    """With the first steps held to fp16's range, but not to its precision."""
    places = iter(range(len(case.steps)))

    def call(operator: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        if next(places) >= count or getattr(operator, "is_view", False):
            return operator(*args, **kwargs)
        writes = getattr(getattr(operator, "_schema", None), "is_mutable", False)
        args = [each if writes and not place else _held(each) for place, each in enumerate(args)]
        result = operator(*args, **{key: _held(each) for key, each in kwargs.items()})
        return result.copy_(_held(result)) if writes and isinstance(result, torch.Tensor) else _held(result)

    try:
        torch.manual_seed(0)
        return run_once(case, caller=call)
    except CaseError:
        return None


def _held(value: Any) -> Any:
    if isinstance(value, (list, tuple)):
        return type(value)(map(_held, value)) if type(value) in (list, tuple) else value
    if isinstance(value, float):
        return _held(torch.tensor(value, dtype=torch.float64)).item()
    if not isinstance(value, torch.Tensor) or not value.is_floating_point():
        return value
    outside = (value.abs() > _RANGE.max) | ((value.abs() < _RANGE.tiny) & (value != 0))
    return torch.where(outside, value.half().to(value.dtype), value) if outside.any() else value
