"""Models that fp16 ruins without any overflow, and healthy ones that look like them."""

import coremltools as ct
import coremltools.optimize.coreml as cto
import numpy as np
import torch
from conversions import IOS17, IOS18, Formula, seeded
from torch import nn


def peak_at(index, size=3000):
    return torch.zeros(1, size).index_fill(1, torch.tensor(index), 1)


@seeded
def noise_behind_a_mask():
    def scores(self, x):
        shifted = x + 1000
        return (shifted - self.offset).masked_fill(self.future, -1e4)

    future = torch.ones(8, 8).triu(1).bool()
    return Formula(scores, future=future, offset=torch.full((8,), 1000.0)), (torch.rand(8, 8),), IOS17


@seeded
def variance_from_moments():
    def variance(self, x):
        hidden = self.mix(x) + 40
        mean = hidden.mean(-1)
        square = (hidden * hidden).mean(-1)
        return square - mean * mean

    return Formula(variance, mix=nn.Linear(16, 16)), (torch.randn(8, 16),), IOS17


@seeded
def state_that_stops_growing():
    def accumulate(self, x):
        self.total.add_(x)
        return self.total - 2000

    states = [ct.StateType(ct.TensorType(shape=(1, 8), dtype=np.float16), name="total")]
    return Formula(accumulate, total=torch.zeros(1, 8)), (torch.rand(1, 8) + 2000,), IOS18 | {"states": states}


@seeded
def position_through_a_float():
    def look_up(self, x):
        position = x.argmax(-1).float() + 1
        return self.table[position.long()]

    table = torch.linspace(0, 3, 3001)[:, None].mul(torch.arange(1, 5) * 20).sin()
    return Formula(look_up, table=table), (peak_at(2130),), IOS17


@seeded
def label_from_a_table():
    return (
        Formula(lambda self, x: self.labels[x.argmax(-1)], labels=torch.arange(4001.0, 4009)),
        (peak_at(2, 8),),
        IOS17,
    )


@seeded
def ids_beside_scores():
    def detect(self, x):
        scores, ids = x.topk(2)
        return torch.cat([scores, ids.to(scores.dtype)], -1)

    return Formula(detect), (peak_at(2131) + peak_at(7) / 2,), IOS17


@seeded
def class_id_as_integer():
    return Formula(lambda self, x: (x.amax(-1), x.argmax(-1))), (peak_at(2131),), IOS17


@seeded
def position_as_a_fraction():
    return Formula(lambda self, x: x.argmax(-1).float() / 3000), (peak_at(2131),), IOS17


@seeded
def large_rounded_and_clamped():
    def scale(self, x):
        return x * 9000, (x * 9000).round(), (x * 9000 + 5000).clamp(max=4001), (x * 30000).floor()

    return Formula(scale), (torch.rand(4, 64),), IOS17


@seeded
def masked_scores():
    def scores(self, x):
        return x @ x.T + self.bias

    return Formula(scores, bias=torch.full((8, 8), -1e4).triu(1)), (torch.randn(8, 8),), IOS17


@seeded
def two_bit_weights():
    config = cto.OptimizationConfig(cto.OpPalettizerConfig(mode="uniform", nbits=2))
    after = {"after": lambda model: cto.palettize_weights(model, config)}
    return nn.Linear(64, 64).eval(), (torch.randn(1, 64),), IOS17 | after


class Quantise(nn.Module):
    def __init__(self, scale):
        super().__init__()
        self.scale = scale

    def forward(self, x):
        return torch.quantize_per_tensor(x, self.scale, 128, torch.quint8).dequantize()


@seeded
def quantised_layers():
    layers = [Quantise(0.03), nn.Linear(32, 32), Quantise(0.02), nn.ReLU(), nn.Linear(32, 32), Quantise(0.1)]
    return nn.Sequential(*layers).eval(), (torch.randn(16, 32),), IOS17
