"""A request's calls as the evaluator takes them."""

from dataclasses import replace

import numpy as np

from fuzz.backends.calls import torch_calls
from fuzz.backends.coreml.outputs import Calls
from fuzz.backends.coreml.pictures import SCALE, Picture
from fuzz.backends.messages import Request
from fuzz.eager.arrays import to_torch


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
