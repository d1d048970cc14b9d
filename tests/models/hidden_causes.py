"""Models whose failure a plain recording of their ops does not show."""

import coremltools as ct
import torch
from torch import nn


class Formula(nn.Module):
    def __init__(self, formula, **parts):
        super().__init__()
        self.formula = formula
        for name, part in parts.items():
            self.add_module(name, part) if isinstance(part, nn.Module) else self.register_buffer(name, part)
        self.eval()

    def forward(self, x):
        return self.formula(self, x)


def wrong_only_when_exported():
    def mix(self, x):
        y = self.linear(x).tanh()
        y = torch.sub(y, x, alpha=3) if torch.compiler.is_exporting() else y - 3 * x
        return self.linear(y).sin()

    return Formula(mix, linear=nn.Linear(4, 4)), (torch.rand(2, 4),)


def wrong_only_when_traced():
    def wrap(self, x):
        y = self.linear(x) * 5
        y = y.remainder(1) if torch.jit.is_tracing() else y - y.floor()
        return self.linear(y).sin()

    return Formula(wrap, linear=nn.Linear(4, 4)), (torch.rand(2, 4),)


def stateful_and_wrong_when_traced():
    def wrap(self, x):
        y = x * 5
        y = y.remainder(1) if torch.jit.is_tracing() else y - y.floor()
        self.total.add_(y)
        return self.total * 2

    settings = {"states": [ct.StateType(ct.TensorType(shape=(2, 4)), name="total")]}
    settings |= {"minimum_deployment_target": ct.target.iOS18}
    return Formula(wrap, total=torch.zeros(2, 4)), (torch.rand(2, 4),), settings


class Gamma(nn.Module):
    def forward(self, x):
        y = x.relu() + 1
        return y.lgamma() * 2


def exported_program():
    return torch.export.export(nn.Sequential(nn.Linear(4, 4), Gamma()).eval(), (torch.rand(2, 4),)), None


def scripted_module():
    return torch.jit.script(nn.Sequential(nn.Linear(4, 4), Gamma()).eval()), (torch.rand(2, 4),)


class RareBranch(nn.Module):
    def forward(self, x):
        def rare(t):
            t = t.sin()
            return torch.special.i1(t) + 1

        return torch.cond(x.sum() > 1e6, rare, lambda t: t * 2, (x.relu(),))


def missing_op_in_a_branch_not_taken():
    return RareBranch().eval(), (torch.rand(2, 4),)


class Halving(nn.Module):
    def forward(self, x):
        return torch.while_loop(lambda t: t.sum() > 1, lambda t: (t / 2,), (x.exp(),))[0] + 1


def loop():
    return Halving().eval(), (torch.rand(2, 4),)


def too_many_output_names():
    outputs = [ct.TensorType("a"), ct.TensorType("b")]
    return Formula(lambda self, x: x.relu() * 2), (torch.rand(2, 4),), {"outputs": outputs}


def assigned_state():
    def add(self, x):
        self.total = self.total + x
        return self.total * 2

    return Formula(add, total=torch.zeros(2, 4)), (torch.rand(2, 4),), stateful_and_wrong_when_traced()[2]
