"""Models whose conversion needs a fix."""

from collections import OrderedDict

import coremltools as ct
import torch
from torch import nn


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula, self.mix = formula, nn.Linear(4, 4)
        self.eval()

    def forward(self, x, scale=1):
        return {"result": self.formula(self.mix(x)) * scale}


def with_ones(x):
    return torch.cat([x, x.new_ones(x.size(0), 1)], 1).cumsum(-2)


def dynamic_rows():
    """Folding `new_ones` fixes its minimal case, but not other sizes. A process can define each symbol only once."""
    rows = ct.TensorType("rows", (ct.RangeDim(2, 9, default=3, symbol="rows"), 4))
    model = Formula(with_ones)
    arguments = {"inputs": [rows], "outputs": [ct.TensorType("sums")], "minimum_deployment_target": ct.target.iOS16}
    return model, {"x": torch.randn(3, 4), "scale": 2}, arguments


def overflow_behind_a_missing_op():
    return Formula(lambda x: torch.addcmul(x, x + 400, x + 400) * 0.001), (torch.randn(2, 4),)


class Rotary(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rates", 1 / 10000 ** (torch.arange(0, 16, 2) / 16))

    def forward(self, positions):
        return (positions[:, None].float() * self.rates).cos()


def far_positions_then_layers():
    layers = OrderedDict(rotary=Rotary(), up=nn.Linear(8, 32), activation=nn.ReLU(), down=nn.Linear(32, 8))
    return nn.Sequential(layers).eval(), (torch.arange(6000, 6008),)


def write_into_a_row():
    def scaled(x):
        x[:, ::2] = x[:, ::2].sin()
        x[0].mul_(3)
        return x

    return Formula(scaled), (torch.randn(3, 4),)


def exported_program():
    model = Formula(lambda x: torch.sub(x, x.sin(), alpha=1.5))
    return torch.export.export(model, (torch.randn(3, 4),)), None


def without_a_remedy():
    return Formula(lambda x: x.digamma().flipud()), (torch.randn(2, 4),)


def branching_on_capture():
    """As transformers does when it builds a mask."""
    return Formula(lambda x: x * x.new_ones(1) if torch.jit.is_tracing() else x), (torch.randn(2, 4),)
