"""A request's calls as torch and the evaluator take them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from fuzz.backends.capture import Flexible, flexible_axes
from fuzz.backends.coreml import stages
from fuzz.backends.coreml.outputs import Calls
from fuzz.backends.coreml.pictures import SCALE, Picture
from fuzz.backends.messages import Failure, Observation, Request, Shortfall
from fuzz.case.model import Array
from fuzz.eager.arrays import from_torch, to_torch


def torch_calls(request: Request) -> list[list[torch.Tensor]]:
    """Fresh tensors each time, since a program may write into its inputs."""
    return [list(map(to_torch, feed.values())) for feed in _feeds(request)]


def calls_of(request: Request) -> Calls:
    feeds = [[each.numpy() for each in call] for call in torch_calls(request)]
    return Calls(feeds, {name: to_torch(it).numpy() for name, it in request.case.states.items()}, request.shipped)


def as_pixels(calls: Calls, picture: Picture) -> tuple[dict[str, Calls], Calls]:
    """What the program takes after each pass that changes that, and in the end."""
    [[first, *rest]] = calls.feeds
    turned = first.transpose(0, 3, 1, 2) if picture.channels_last else first
    pixels = ((turned - np.reshape(picture.biases, (-1, 1, 1))) / SCALE).astype(np.float32)
    early, late = (replace(calls, feeds=[[each, *rest]]) for each in (turned, pixels))
    return {"image_input_preprocess": early, "insert_image_preprocessing_ops": late}, late


def flexible_of(request: Request) -> Flexible:
    later = _feeds(request)[1:]
    return [flexible_axes(it, [feed[name].shape for feed in later]) for name, it in request.case.inputs.items()]


def with_captured(
    seen: Sequence[Observation], ran: Sequence[Sequence[torch.Tensor] | Exception], frontend: str
) -> list[Observation]:
    """Adds what torch's own capture gives. Export refuses sizes that it was not made for; a trace just breaks."""

    def join(one: Observation, result: Sequence[torch.Tensor] | Exception) -> Observation:
        if not isinstance(result, Exception):
            return replace(one, captured=list(map(from_torch, result)))
        message = (str(result).strip().splitlines() or [""])[-1].removeprefix("RuntimeError: ")
        if frontend == "trace":
            return Observation(failure=Failure(stages.CAPTURE, type(result).__name__, message), cautions=one.cautions)
        gap = f"torch's own capture of the program raises {type(result).__name__}: {message}"
        return Observation(gap=gap, shortfall=Shortfall.CAPTURE)

    return list(map(join, seen, ran))


def _feeds(request: Request) -> list[dict[str, Array]]:
    first: dict[str, Array] = dict(request.case.inputs)
    return [first, *(first | call.inputs for call in request.calls)]
