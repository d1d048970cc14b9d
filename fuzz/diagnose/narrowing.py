"""Runs a case on eager with its first steps in a narrower number format, to see which step a result suffers from."""

from collections.abc import Callable, Collection
from typing import Any

import torch

from fuzz.case.model import Case
from fuzz.eager.run import leaves, run_step
from fuzz.eager.uninitialised import call_zeroed

#: Gives a float tensor the values that the format holds, in its own dtype. It may return the tensor itself.
Narrow = Callable[[torch.Tensor], torch.Tensor]


def run_narrowed(case: Case, count: int, narrow: Narrow, folded: Collection[str] = ()) -> dict[str, Any] | None:
    """Every value, with the operands and results of the first `count` steps narrowed. None if eager then fails.

    The steps that give a result in `folded` are left as they are: a converter computes those beforehand.
    """

    def narrowed(value: Any) -> Any:
        if type(value) in (list, tuple):
            return type(value)(map(narrowed, value))
        if isinstance(value, float):
            return narrow(torch.tensor(value, dtype=torch.float64)).item()
        return narrow(value) if isinstance(value, torch.Tensor) and value.is_floating_point() else value

    def call(operator: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        writes = getattr(getattr(operator, "_schema", None), "is_mutable", False)
        if getattr(operator, "is_view", False):  # also a cast, whose result is narrowed by the step that reads it
            return operator(*args, **kwargs)
        args = [value if writes and index == 0 else narrowed(value) for index, value in enumerate(args)]
        result = call_zeroed(operator, args, {key: narrowed(value) for key, value in kwargs.items()})
        return result.copy_(narrowed(result)) if writes and isinstance(result, torch.Tensor) else narrowed(result)

    values: dict[str, Any] = {name: leaf.detach() for name, leaf in leaves(case).items()}
    torch.manual_seed(0)
    try:
        for index, step in enumerate(case.steps):
            is_narrow = index < count and not any(name in folded for name in step.outs)
            run_step(step, values, call if is_narrow else call_zeroed)
    except (IndexError, RuntimeError, ValueError):
        return None
    return values
