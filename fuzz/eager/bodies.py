"""Runs a `cond` or a loop of a case as plain Python, and holds it to the rules of `torch.cond` and `while_loop`."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from fuzz.case.bodies import BODY_ROLES, body_operands, carried_count, inner_name
from fuzz.case.model import COND, Body, CaseError, Step
from fuzz.eager.aliasing import memory_of

MOST_TURNS = 4096  # a loop that ends on one input may never end on another

#: Adds a step's results to the values.
RunStep = Callable[[Step, dict[str, Any]], None]


def run_body(body: Body, operands: Sequence[Any], run: RunStep) -> dict[str, Any]:
    """Every value of one call."""
    values = dict(zip(body.inputs, operands, strict=True))
    for step in body.steps:
        run(step, values)
    return values


def run_control_flow(step: Step, values: dict[str, Any], run: RunStep) -> None:
    """Adds the step's results to `values`, and what its bodies last computed under their `inner_name`.

    Every body runs at least once, since a converter reads those that are not taken too.
    """
    if not all(isinstance(values[name], torch.Tensor) for name in step.operands):
        raise CaseError(f"the operands of {step.name} must be tensors")
    operands = [values[name] for name in body_operands(step)]

    def call(index: int, given: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        body, versions = step.bodies[index], [tensor._version for tensor in given]
        inner = run_body(body, given, run)
        values.update((inner_name(step, index, name), inner[name]) for name in inner.keys() - set(body.inputs))
        outputs = [inner[name] for name in body.outputs]
        if versions != [tensor._version for tensor in given] or not _are_new_tensors(outputs, given):
            role = BODY_ROLES[step.op][index]
            raise CaseError(f"the body {role} may not write into its inputs, and must return new tensors (use clone)")
        return outputs

    if step.op == COND:
        predicate, if_true, if_false = values[step.operands[0]], call(0, operands), call(1, operands)
        _require_same_types(if_true, if_false, "both branches must give the same dtypes and shapes")
        results = _decided_by(predicate, if_true if _holds(predicate) else if_false)
    else:
        results = _last_carried(call, operands[: carried_count(step)], operands[carried_count(step) :])
    values.update(zip(step.outs, results, strict=True))


def _last_carried(
    call: Callable[[int, Sequence[torch.Tensor]], list[torch.Tensor]],
    carried: list[torch.Tensor],
    others: list[torch.Tensor],
) -> list[torch.Tensor]:
    for turn in range(MOST_TURNS):
        (predicate,) = call(0, [*carried, *others])
        goes_on, carried = _holds(predicate), _decided_by(predicate, carried)
        if goes_on or not turn:
            following = call(1, [*carried, *others])
            _require_same_types(carried, following, "each turn must keep the dtypes and shapes of what is carried")
        if not goes_on:
            return carried
        carried = following
    raise CaseError(f"the loop has not ended after {MOST_TURNS} turns, which is the limit")


def _holds(predicate: torch.Tensor) -> bool:
    if predicate.dtype != torch.bool or predicate.numel() != 1:
        raise CaseError("a predicate must be a bool tensor with one element")
    return bool(predicate)


def _decided_by(predicate: torch.Tensor, tensors: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Copies that are computed from the predicate, so that the oracle's doubt about it reaches them."""
    return [torch.where(predicate.reshape(()), tensor, tensor) for tensor in tensors]


def _are_new_tensors(outputs: Sequence[Any], given: Sequence[torch.Tensor]) -> bool:
    if not all(isinstance(output, torch.Tensor) for output in outputs):
        return False
    return len(set(map(memory_of, outputs)) - set(map(memory_of, given))) == len(outputs)


def _require_same_types(first: Sequence[torch.Tensor], second: Sequence[torch.Tensor], rule: str) -> None:
    if [(tensor.dtype, tensor.shape) for tensor in first] != [(tensor.dtype, tensor.shape) for tensor in second]:
        raise CaseError(rule)
