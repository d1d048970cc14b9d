"""Runs a workaround's text, as it is printed, and compares it with the case that it replaces."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from fuzz.case.calls import further_inputs
from fuzz.case.model import Case, CaseError, Role
from fuzz.diagnose.mend.sizes import EAGER_ELEMENTS, other_shapes, with_one_call_at
from fuzz.eager.arrays import to_torch
from fuzz.eager.run import gradients, run_once
from fuzz.eager.spelling import variable
from fuzz.eager.uninitialised import UNINITIALISED, leaves_memory_unset

Tensors = dict[str, torch.Tensor]
Results = list[torch.Tensor | None]
CaseFunction = Callable[..., Sequence[torch.Tensor]]  # from a case's tensors, in order, to its outputs

#: About ten times a dtype's usual error, since a decomposition rounds several times where the op rounded once.
_TOLERANCES = {torch.float16: 1e-2, torch.bfloat16: 5e-2} | dict.fromkeys(
    (torch.float32, torch.float64, torch.complex64, torch.complex128), 1e-4
)


def lines_hold(lines: str, case: Case, traced: bool = False) -> bool:
    """Whether the lines give the case's outputs, states, writes and gradients, in each call and at each size.

    `lines` are executed, so they must be source that we printed from a case, never text from a file.
    With `traced`, they must also be right after `torch.jit.trace`, which makes some sizes static.
    """
    program = functools.partial(_execute, lines, case)
    try:
        if not _matches_in_every_call(program, case, must_raise=True):
            return False
        if not traced or not any(tensor.varies() for tensor in case.inputs.values()):
            return True
        with warnings.catch_warnings(action="ignore"):
            examples = tuple(_leaves(case, {}).values())
            trace = torch.jit.trace(lambda *leaves: program(*leaves), examples, check_trace=False)
        with torch.jit.optimized_execution(False):
            return _matches_in_every_call(trace, case, must_raise=False)
    except Exception:  # torch may raise any type; lines that raise are not a workaround
        return False


def is_close(expected: torch.Tensor, actual: torch.Tensor) -> bool:
    tolerance = _TOLERANCES.get(expected.dtype, 0)
    return torch.allclose(actual, expected, tolerance, tolerance, equal_nan=True)


def _execute(lines: str, case: Case, *leaves: torch.Tensor) -> tuple[torch.Tensor, ...]:
    scope: dict[str, Any] = {"torch": torch, "F": torch.nn.functional}
    scope.update(zip(map(variable, case.tensors), leaves, strict=True))
    exec(lines, scope)
    return tuple(scope[variable(name)] for name in case.outputs)


def _matches_in_every_call(program: CaseFunction, case: Case, must_raise: bool) -> bool:
    """With `must_raise`, `program` must also raise at every size that eager rejects."""
    generator = torch.Generator().manual_seed(0)
    for given in _calls(case):
        expected = _expected(case, given)
        if expected is None:
            if must_raise and not _raises(program, case, given):
                return False
            continue
        if not _matches(program, case, given, expected):
            return False
        other = _with_other_values(case, given, generator)
        expected = _expected(case, other)
        if expected is not None and not _matches(program, case, other, expected):
            return False
    return True


def _calls(case: Case) -> Iterator[Tensors]:
    """The inputs and states of each of the case's own calls, then the inputs at its other sizes."""
    states: Tensors = {}
    for inputs in [{}, *further_inputs(case)]:
        given = states | {name: to_torch(array) for name, array in inputs.items()}
        yield given
        if case.states:
            after = run_once(case, _leaves(case, given)).values
            states = {name: after[name] for name in case.states}
    for shapes in other_shapes(case, EAGER_ELEMENTS):
        inputs = further_inputs(with_one_call_at(case, shapes))[0]
        yield states | {name: to_torch(array) for name, array in inputs.items()}


def _leaves(case: Case, given: Tensors) -> Tensors:
    """Fresh copies, since a program may write into them."""
    values = {name: given[name] if name in given else to_torch(tensor) for name, tensor in case.tensors.items()}
    return {
        name: value.detach().clone().requires_grad_(case.tensors[name].requires_grad) for name, value in values.items()
    }


def _with_other_values(case: Case, given: Tensors, generator: torch.Generator) -> Tensors:
    """Varies the values. Repeated ones would hide a wrong index, and an unchanging state could pass as a constant."""
    other = {}
    for name, value in _leaves(case, given).items():
        role = case.tensors[name].role
        if role == Role.STATE and value.dtype == torch.bool:
            other[name] = ~value
        elif role == Role.STATE and not value.is_floating_point():
            other[name] = value + 1
        elif role != Role.CONSTANT and value.is_floating_point():
            factors = torch.empty(value.shape).uniform_(0.5, 1, generator=generator).to(value.dtype)
            other[name] = value * factors if role == Role.INPUT and value.any() else value + factors
    return given | other


def _expected(case: Case, given: Tensors) -> list[Results] | None:
    """Eager's results, or None if it rejects the call.

    If an op such as `empty` leaves memory uninitialised, there is a result for each of two fill values. Elements that
    differ between the two are unspecified.
    """
    fillings = (0, 3) if any(step.name in UNINITIALISED for step in case.steps) else (0,)
    found = []
    for filling in fillings:
        leaves = _leaves(case, given)
        torch.default_generator.manual_seed(0)
        try:
            run = run_once(case, leaves, functools.partial(_call_filled, filling))
        except CaseError:
            return None
        found.append([*run.outputs, *leaves.values(), *run.gradients.values()])
    return found


def _call_filled(filling: int, operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    result = operator(*args, **kwargs)
    return result.fill_(filling) if leaves_memory_unset(operator) else result


def _actual(program: CaseFunction, case: Case, given: Tensors) -> Results:
    leaves = _leaves(case, given)
    torch.default_generator.manual_seed(0)
    outputs = program(*leaves.values())
    return [*outputs, *leaves.values(), *gradients(outputs, {name: leaves[name] for name in case.tracked}).values()]


def _raises(program: CaseFunction, case: Case, given: Tensors) -> bool:
    try:
        _actual(program, case, given)
    except Exception:
        return True
    return False


def _matches(program: CaseFunction, case: Case, given: Tensors, expected: list[Results]) -> bool:
    for wanted, refilled, found in zip(expected[0], expected[-1], _actual(program, case, given), strict=True):
        if wanted is None or refilled is None or found is None:
            if wanted is not found:
                return False
            continue
        if (wanted.dtype, wanted.shape) != (found.dtype, found.shape):
            return False
        specified = torch.isclose(wanted, refilled, 0, 0, equal_nan=True)
        if not is_close(wanted[specified], found[specified]):
            return False
    return True
