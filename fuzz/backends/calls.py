"""A request's calls as lists of torch tensors, for every backend that captures a module."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from fuzz.backends.dynamic_shapes import DynamicAxes, dynamic_axes
from fuzz.backends.interface import TRACE
from fuzz.backends.messages import Failure, Observation, Request, Shortfall
from fuzz.backends.protocol import Phase
from fuzz.case.model import Array
from fuzz.eager.arrays import from_torch, to_torch


def torch_calls(request: Request) -> list[list[torch.Tensor]]:
    """Fresh tensors each time, since a program may write into its inputs."""
    return [list(map(to_torch, feed.values())) for feed in _feeds(request)]


def dynamic_axes_of(request: Request) -> DynamicAxes:
    later = _feeds(request)[1:]
    inputs = request.case.inputs
    return [dynamic_axes(tensor, [feed[name].shape for feed in later]) for name, tensor in inputs.items()]


def with_captured(
    seen: Sequence[Observation], ran: Sequence[Sequence[torch.Tensor] | Exception], method: str
) -> list[Observation]:
    """Adds the outputs of the program that torch captured, or the reason why it raised.

    An exported program refuses sizes that it was not exported for, which is a gap. A trace that raises is broken.
    """

    def join(observation: Observation, result: Sequence[torch.Tensor] | Exception) -> Observation:
        if not isinstance(result, Exception):
            return replace(observation, captured=list(map(from_torch, result)))
        message = (str(result).strip().splitlines() or [""])[-1].removeprefix("RuntimeError: ")
        if method == TRACE:
            return Observation(
                failure=Failure(Phase.CAPTURE, type(result).__name__, message), cautions=observation.cautions
            )
        gap = f"torch's own capture of the program raises {type(result).__name__}: {message}"
        return Observation(gap=gap, shortfall=Shortfall.CAPTURE)

    return list(map(join, seen, ran))


def _feeds(request: Request) -> list[dict[str, Array]]:
    first: dict[str, Array] = dict(request.case.inputs)
    return [first, *(first | call.inputs for call in request.calls)]
