"""A request's calls as the evaluator takes them."""

from dataclasses import replace

import numpy as np

from fuzz.backends.calls import torch_calls
from fuzz.backends.coreml.outputs import MilCalls
from fuzz.backends.coreml.pictures import SCALE, Picture
from fuzz.backends.messages import Request
from fuzz.eager.arrays import to_torch


def calls_of(request: Request) -> MilCalls:
    feeds = [[tensor.numpy() for tensor in call] for call in torch_calls(request)]
    return MilCalls(
        feeds, {name: to_torch(state).numpy() for name, state in request.case.states.items()}, request.shipped
    )


def as_pixels(calls: MilCalls, picture: Picture) -> tuple[dict[str, MilCalls], MilCalls]:
    """The calls to make after each pass that changes the image input, and the calls for the finished model."""
    [[first, *rest]] = calls.feeds
    channels_first = first.transpose(0, 3, 1, 2) if picture.channels_last else first
    pixels = ((channels_first - np.reshape(picture.biases, (-1, 1, 1))) / SCALE).astype(np.float32)
    early, late = (replace(calls, feeds=[[image, *rest]]) for image in (channels_first, pixels))
    return {"image_input_preprocess": early, "insert_image_preprocessing_ops": late}, late
