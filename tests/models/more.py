"""Other models of the kinds in conversions.py."""

import coremltools as ct
import coremltools.optimize.coreml as cto
import numpy as np
import torch
from conversions import IOS17, IOS18, Formula
from torch import nn

FP32 = {"compute_precision": ct.precision.FLOAT32}
LENGTH = {"inputs": [ct.TensorType("x", (1, ct.RangeDim(2, 16, default=4), 8))]}


def state(name, *shape):
    return {"states": [ct.StateType(ct.TensorType(shape=shape, dtype=np.float16), name=name)]}


def two_errors():
    def both(self, x):
        y = x.relu().cumsum(-2)
        return nn.functional.max_pool2d(y.exp(), 2)

    return Formula(both), (torch.rand(2, 4, 4),)


def only_its_recording_would_fail():
    return Formula(lambda self, x: x.relu() if torch.jit.is_tracing() else x.relu() + 0 * x.abs().add(1).lgamma()), (
        torch.rand(2, 3),
    )


def scaled_image():
    image = ct.ImageType("x", (1, 3, 8, 8), scale=1 / 127.5, bias=[-1, -0.5, 0], color_layout=ct.colorlayout.BGR)
    outputs = [ct.TensorType("y", dtype=np.float16)]
    return nn.Conv2d(3, 2, 3).eval(), (torch.randn(1, 3, 8, 8),), IOS17 | {"inputs": [image], "outputs": outputs}


def harmless_mask_then_overflow():
    def attend(self, x):
        weights = (x @ x.transpose(1, 2)).masked_fill(self.mask, torch.finfo(torch.float32).min).softmax(-1)
        return (weights @ x * 8).add(12).exp().log()

    return Formula(attend, mask=torch.ones(4, 4).triu(1).bool()), (torch.rand(1, 4, 8),), IOS17


def harmless_mask():
    def attend(self, x):
        return (x @ x.transpose(1, 2)).masked_fill(self.mask, -torch.inf).softmax(-1) @ x

    return Formula(attend, mask=torch.ones(4, 4).triu(1).bool()), (torch.rand(1, 4, 8),), IOS17


def fault_behind_a_mask():
    def attend(self, x):
        y = (x @ x.transpose(1, 2)).masked_fill(self.mask, torch.finfo(torch.float32).min).softmax(-1) @ x
        return (y * 3).remainder(1)

    return Formula(attend, mask=torch.ones(4, 4).triu(1).bool()), (torch.rand(1, 4, 8),), IOS17


def square_underflows():
    return Formula(lambda self, x: x / (x * x).sum(-1, keepdim=True).sqrt()), (torch.rand(2, 8) / 1e5,), IOS17


def quantised_afterwards():
    config = cto.OptimizationConfig(cto.OpLinearQuantizerConfig(dtype="int4", granularity="per_block", block_size=16))
    after = {"after": lambda model: cto.linear_quantize_weights(model, config)}
    return nn.Linear(64, 64).eval(), (torch.randn(1, 64),), IOS18 | after


def own_palette():
    def table(weight):
        return np.array([-1.0, 1.0], weight.dtype), (weight.ravel() > 0.1).astype(np.uint8)

    config = cto.OptimizationConfig(cto.OpPalettizerConfig(mode="custom", lut_function=table))
    return nn.Linear(64, 64).eval(), (torch.randn(1, 64),), IOS17, lambda model: cto.palettize_weights(model, config)


def old_format():
    return nn.Linear(4, 4).eval(), (torch.randn(1, 4),), {"convert_to": "neuralnetwork"}


def noise():
    return Formula(lambda self, x: x + 100 * torch.randn(2, 8)), (torch.rand(2, 8),)


def counts_its_calls():
    def count(self, x):
        self.calls = getattr(self, "calls", 0) + 1
        return x * self.calls

    return Formula(count), (torch.rand(2, 8),)


def running_total():
    def add(self, x):
        self.total += x.sum(1)
        return self.total * 2

    return Formula(add, total=torch.zeros(1, 8)), (torch.rand(1, 4, 8),), IOS18 | LENGTH | state("total", 1, 8)


def state_written_through_a_view():
    def add(self, x):
        self.total.select(0, 0).add_(x)
        return x + 1

    return Formula(add, total=torch.zeros(2, 8)), (torch.rand(8),), IOS18 | state("total", 2, 8)


def view_fixed_by_tracing():
    def flatten(self, x):
        length = int(x.shape[1])
        return x.relu().reshape(1, length * 8)

    return Formula(flatten), (torch.rand(1, 4, 8),), IOS17 | LENGTH


def cancels_in_fp16():
    return Formula(lambda self, x: ((x + 100) - 100).tanh()), (torch.rand(2, 8) / 4,), IOS17


@torch.library.custom_op("mine::twice", mutates_args=())
def twice(x: torch.Tensor) -> torch.Tensor:
    return 2 * x


def outside_aten():
    return Formula(lambda self, x: twice(x.relu())), (torch.rand(2, 3),)


def named_inputs():
    class Two(nn.Module):
        def forward(self, a, b):
            return {"difference": a - b.sum()}

    inputs = [ct.TensorType("b", (3,)), ct.TensorType("a", (2,))]
    return Two().eval(), {"a": torch.rand(2), "b": torch.rand(3)}, {"inputs": inputs}


def ids_without_a_dtype():
    return nn.Embedding(5000, 8).eval(), (torch.tensor([[4001, 7]]),), IOS17 | {"inputs": [ct.TensorType("x", (1, 2))]}


def undeclared_state():
    return Formula(lambda self, x: self.total.add_(x) * 2, total=torch.zeros(4)), (torch.rand(4),), IOS18


def six_axes():
    return Formula(lambda self, x: x.view(1, 2, 2, 2, 2, 3).transpose(2, 3).relu().flatten(1)), (torch.rand(48),)


def nan_on_eager():
    return Formula(lambda self, x: (x - 2).log()), (torch.rand(4),)


def in_half():
    return nn.Linear(8, 8).half().eval(), (torch.randn(1, 8).half(),)
