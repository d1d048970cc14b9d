"""Finds the first step whose leaving the range spoils a result. Many do no harm, as a mask before a softmax.

It rounds eager's values to fp16, so it only suggests: the backend has the last word.
"""

from collections.abc import Iterator
from typing import Any

import torch

from fuzz.case.model import Case, CaseError
from fuzz.eager.run import Run, run_once
from fuzz.oracle.model_values import distance
from fuzz.oracle.watch import magnitude
from fuzz.reducer.edits import cone

_RANGE = torch.finfo(torch.float16)
_SPOILT = 0.02  # of the scale


def suspects(case: Case, eager: Run) -> Iterator[tuple[int, set[int]]]:
    """That step's place, with those of the steps to show it by: itself, then those up to the first spoilt value."""
    low, high, spoilt = 0, len(case.steps), _narrowed(case, len(case.steps))
    if not _is_spoilt(eager, spoilt):
        return
    while high - low > 1:  # narrowing the first `low` steps does no harm, and narrowing the first `high` does
        middle = (low + high) // 2
        run = _narrowed(case, middle)
        low, high, spoilt = (low, middle, run) if _is_spoilt(eager, run) else (middle, high, spoilt)
    yield low, {low}
    for step in case.steps[low + 1 :] if spoilt else ():
        pairs = [(eager.values[name], spoilt.values[name]) for name in step.outs if spoilt and name in eager.types]
        if any(magnitude(one) < _RANGE.max and _differs(one, other) for one, other in pairs):
            yield low, {place for place in cone(case, eager, step.outs) if place >= low}
            return


def still_outside(case: Case, eager: Run, place: int) -> list[str]:
    """The results of this step, and of every step that takes one on while it is out of range."""
    names = list(case.steps[place].outs)
    for step in case.steps[place + 1 :]:
        sizes = (magnitude(eager.values[name]) for name in step.operands if name in names and name in eager.types)
        if any(size > _RANGE.max or 0 < size < _RANGE.tiny for size in sizes):
            names += step.outs
    return names


def how_far(case: Case, eager: Run, place: int) -> str:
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
