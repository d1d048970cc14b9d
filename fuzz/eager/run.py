"""Runs a case on eager PyTorch."""

import functools
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch

from fuzz.case.calls import each_call
from fuzz.case.model import Array, Case, CaseError, Step
from fuzz.eager.aliasing import MAY_COPY
from fuzz.eager.arrays import Borrowed, to_torch, type_of
from fuzz.eager.bodies import run_control_flow
from fuzz.eager.operators import bind, find_operator
from fuzz.eager.strides import copy_of
from fuzz.eager.uninitialised import call_zeroed

#: A hook through which a step calls its operator: `(operator, args, kwargs) -> result`.
Caller = Callable[[Callable[..., Any], list[Any], dict[str, Any]], Any]


@dataclass(frozen=True)
class Run:
    values: dict[str, Any]  # every value at the end of the run, by name; those inside bodies by `inner_name`
    types: dict[str, Array]  # every tensor's dtype and shape when it was defined
    outputs: list[torch.Tensor]
    gradients: dict[str, torch.Tensor | None]
    seconds: float = 0  # of CPU time
    later: tuple["Run", ...] = ()  # the runs of the second and later calls


def run_step(step: Step, values: dict[str, Any], caller: Caller | None = None) -> None:
    """Adds the step's results to `values`. For control flow, `caller` sees the steps inside."""
    if step.bodies:
        run_control_flow(step, values, functools.partial(run_step, caller=caller))
        return
    args, kwargs = bind(step, values)
    operator = find_operator(step.op)
    if operator.check:
        operator.check(*args, **kwargs)
    result = operator.call(*args, **kwargs) if caller is None else caller(operator.call, args, kwargs)
    results = list(result) if isinstance(result, (list, tuple)) else [] if result is None else [result]
    if len(results) != len(step.outs):
        raise CaseError(f'{step.op} gives {len(results)} results here, but "out" names {len(step.outs)}')
    values.update(zip(step.outs, results, strict=True))


def leaves(case: Case) -> dict[str, torch.Tensor]:
    """The case's inputs, constants and states as tensors. A borrowed weight is copied if it may be written to."""
    written = _may_be_written(case) if any(isinstance(tensor, Borrowed) for tensor in case.tensors.values()) else ()
    found = {
        name: copy_of(to_torch(tensor)) if name in written else to_torch(tensor)
        for name, tensor in case.tensors.items()
    }
    return {name: tensor.requires_grad_(case.tensors[name].requires_grad) for name, tensor in found.items()}


def _may_be_written(case: Case) -> set[str]:
    names: set[str] = set()
    for step in reversed(case.steps):
        if step.writes or (
            not names.isdisjoint(step.outs)
            and (step.name in MAY_COPY or getattr(find_operator(step.op).call, "is_view", False))
        ):
            names.update(step.operands[:1])
    return names


def run_case(case: Case, given: Mapping[str, torch.Tensor] | None = None, caller: Caller | None = None) -> Run:
    """Runs every call, or one on `given` tensors. Raises `CaseError` where eager rejects the program."""
    caller = caller or call_zeroed  # keeps uninitialised memory from affecting any decision
    first, later = run_once(case, given, caller), []
    for number, call in enumerate(each_call(case)[1:] if given is None else (), 2):
        try:
            later.append(run_once(call, None, caller))
        except CaseError as error:
            raise CaseError(f"call {number}: {error}") from None
    return replace(first, later=tuple(later)) if later else first


def run_once(case: Case, given: Mapping[str, torch.Tensor] | None = None, caller: Caller | None = None) -> Run:
    """Runs only the first call."""
    start = time.process_time()
    values: dict[str, Any] = dict(leaves(case) if given is None else given)
    types = {name: type_of(value) for name, value in values.items()}
    for number, step in enumerate(case.steps, 1):
        try:
            run_step(step, values, caller)
        except CaseError as error:
            raise CaseError(f"step {number}: {error}") from None
        except Exception as error:
            raise CaseError(f"step {number}: eager PyTorch rejects {step.op}: {_first_line(error)}") from None
        new = [name for name in values if name not in types] if step.bodies else step.outs
        types.update((name, type_of(values[name])) for name in new if isinstance(values[name], torch.Tensor))
    for name in case.outputs:
        if name not in types:
            raise CaseError(f'outputs: "{name}" is not a tensor')
    outputs = [values[name] for name in case.outputs]
    try:
        found = gradients(outputs, {name: values[name] for name in case.tracked if values[name].requires_grad})
    except RuntimeError as error:
        raise CaseError(f"outputs: eager PyTorch cannot differentiate them: {_first_line(error)}") from None
    return Run(values, types, [output.detach() for output in outputs], found, time.process_time() - start)


def gradients(outputs: Iterable[torch.Tensor], tracked: Mapping[str, torch.Tensor]) -> dict[str, torch.Tensor | None]:
    """The gradient of the sum of the outputs; None for a tensor that they do not depend on."""
    sums = [output.sum() for output in outputs if output.requires_grad] if tracked else []
    if not sums:
        return dict.fromkeys(tracked)
    return dict(zip(tracked, torch.autograd.grad(sums, list(tracked.values()), allow_unused=True), strict=True))


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[0][:300]
