"""Models whose inputs, outputs or first states a harness might be tempted to adjust.
tests/shipping/test_as_given.py has the right answer for each."""

import dataclasses
from types import SimpleNamespace

import coremltools as ct
import numpy as np
import torch
from torch import nn

IOS18 = {"minimum_deployment_target": ct.target.iOS18}


class Formula(nn.Module):
    def __init__(self, formula, **buffers):
        super().__init__()
        self.formula = formula
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)
        self.eval()

    def forward(self, x):
        return self.formula(self, x)


def stateful(formula, x, **buffers):
    states = [ct.StateType(ct.TensorType(shape=buffer.shape), name=name) for name, buffer in buffers.items()]
    return Formula(formula, **buffers), (x,), IOS18 | {"states": states}


def gain_and_total():
    def step(self, x):
        self.total.add_(x)
        self.gain.mul_(0.5)
        return self.total * self.gain

    return stateful(step, torch.rand(4), total=torch.zeros(4), gain=torch.ones(4))


def app_writes_the_state():
    model, inputs, settings = gain_and_total()
    return model, inputs, settings | {"first_state": "module"}


def first_value_read_late():
    def delay(self, x):
        oldest = self.line[:1] * 1
        self.line[:] = torch.cat([self.line[1:], x])
        return oldest + x

    return stateful(delay, torch.rand(1), line=torch.cat([torch.zeros(19), torch.ones(1)]))


def first_values_never_read():
    def attend(self, x):
        self.cache[:2] = x
        return self.cache[:2].sum(0)

    return stateful(attend, torch.rand(2, 4), cache=torch.ones(6, 4))


def counter_that_nothing_reads():
    def count(self, x):
        self.steps.add_(1)
        return x * 2

    return stateful(count, torch.rand(4), steps=torch.ones(1))


def first_state_and_an_overflow():
    def step(self, x):
        self.gain.mul_(0.5)
        return x * x * self.gain * 0.001

    return stateful(step, torch.rand(4) * 100 + 400, gain=torch.ones(4))


def traced_from_zeros():
    model, inputs, settings = stateful(lambda self, x: self.total.add_(x) * 2, torch.rand(4), total=torch.zeros(4))
    return torch.jit.trace(model, inputs), inputs, settings


def first_values_like_the_example():
    x = torch.tensor([1.0, 2.0, 3.0])
    return stateful(lambda self, x: self.total.add_(x) * 2, x, total=2 * x)


def traced_from_ones():
    def difference(self, x):
        change = x - self.last
        self.last[:] = x
        return change

    model, inputs, settings = stateful(difference, torch.rand(4), last=torch.ones(4))
    return torch.jit.trace(model, inputs, check_trace=False), inputs, settings


def nested_state():
    model, inputs, _ = gain_and_total()
    return nn.Sequential(model).eval(), inputs, IOS18


@dataclasses.dataclass(frozen=True)
class Batch:
    values: torch.Tensor
    weights: torch.Tensor


def input_in_a_dataclass():
    return Formula(lambda self, batch: batch.values * batch.weights), (Batch(torch.rand(4), torch.rand(4)),)


def overflow_in_an_object():
    return Formula(lambda self, x: SimpleNamespace(half=x / 2, energy=x * x)), (torch.full((4,), 500.0),)


def number_from_the_data():
    return Formula(lambda self, x: (x * 2, x.sum().item())), (torch.rand(4),)


def array_from_the_data():
    return Formula(lambda self, x: (x * 2, x.exp().numpy())), (torch.rand(4),)


def array_as_an_input():
    return Formula(lambda self, x: x[0] + torch.from_numpy(x[1])), ((torch.rand(4), np.arange(4, dtype=np.float32)),)


def constant_number_and_none():
    return Formula(lambda self, x: (x * 2, None, 3)), (torch.rand(4),)


class Cache:
    """Like the caches of transformers: tensors in a plain object, beside its bookkeeping."""

    def __init__(self, keys):
        self.layers, self.is_filled, self.dtype, self._seen = [SimpleNamespace(keys=keys)], True, keys.dtype, 4


def cache_in_the_output():
    return Formula(lambda self, x: {"logits": x * 2, "past": Cache(x.sin())}), (torch.rand(4),)


def list_of_outputs():
    return Formula(lambda self, x: (x * 2, [x.sin(), x.cos()])), (torch.rand(4),)


def label_as_text():
    return Formula(lambda self, x: {"scores": x * 2, "label": "cat"}), (torch.rand(2),)


class Cell(nn.Module):
    def forward(self, x, memory):
        hidden, cell = memory
        return x + hidden, (hidden.tanh(), cell * x)


def nested_tuples():
    inputs = [ct.TensorType("x", (4,)), (ct.TensorType("hidden", (4,)), ct.TensorType("cell", (4,)))]
    return Cell().eval(), (torch.rand(4), (torch.rand(4), torch.rand(4))), {"inputs": inputs}


class Masked(nn.Module):
    def forward(self, x, *, mask, scale=1.0):
        return x * mask * scale


def keyword_only():
    return Masked().eval(), {"mask": torch.rand(4), "x": torch.rand(2, 4), "scale": 2.0}


class Registers(nn.Module):
    def forward(self, x, past):
        return Batch(x * x * 0.001 + past["keys"], x.cumsum(-2))


def two_causes_in_a_dataclass():
    return Registers().eval(), (torch.rand(2, 4) * 100 + 400, {"keys": torch.rand(2, 4)})


class Difference(nn.Module):
    def forward(self, left, right):
        return {"difference": left - right, "ratio": left / (right + 1)}


def two_names_each_way():
    return Difference().eval(), (torch.rand(4), torch.rand(4))


def swapped_inputs():
    return *two_names_each_way(), {"inputs": [ct.TensorType("right", (4,)), ct.TensorType("left", (4,))]}


def swapped_outputs():
    return *two_names_each_way(), {"outputs": [ct.TensorType("ratio"), ct.TensorType("difference")]}


def image_without_its_scale():
    return nn.ReLU().eval(), (torch.rand(1, 3, 4, 4),), {"inputs": [ct.ImageType("x", (1, 3, 4, 4))]}


def int8_input_on_an_old_target():
    return *int8_input()[:2], IOS18


def int8_input():
    x = torch.randint(-100, 100, (2, 4), dtype=torch.int8)
    return Formula(lambda self, x: x.float() / 128), (x,), {"minimum_deployment_target": ct.target.iOS26}


def bytes_as_input():
    return Formula(lambda self, x: x.float() / 255), (torch.randint(256, (2, 4), dtype=torch.uint8),)


def misspelt_key():
    return nn.ReLU().eval(), (torch.rand(4),), {"minimum_deployment_targt": ct.target.iOS17}


def for_two_backends():
    return nn.ReLU().eval(), (torch.rand(4),), {"examples": [torch.randn(4)], "partitioner": []}
