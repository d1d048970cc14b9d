"""Models with their own settings for ExecuTorch, and finished programs. They need ExecuTorch, as their author would."""

import tempfile
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.dialects._ops import ops as exir_ops
from executorch.exir.pass_base import ExportPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import nn
from torch.export import Dim, export


class Total(nn.Module):
    def __init__(self, start):
        super().__init__()
        self.register_buffer("total", torch.full((2,), start))

    def forward(self, x):
        return self.total.add_(x) * 2


class Delay(nn.Module):
    """What goes in comes out twenty calls later."""

    def __init__(self, gain):
        super().__init__()
        self.register_buffer("line", torch.zeros(20, 2))
        self.gain = gain

    def forward(self, x):
        oldest = self.line[0].clone()
        self.line.copy_(torch.cat([self.line[1:], x[None] * self.gain]))
        return oldest + x


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(2, 2)
        self.register_buffer("rows", torch.zeros(2, 2))

    def forward(self, x):
        self.rows[0:1] = self.linear(x[None])
        return self.rows.sum(0) + 1


class Scores(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(4, 3)

    def forward(self, x):
        hidden = self.linear(x)
        return torch.sin(hidden).erf()


class Mixed(nn.Module):
    def forward(self, pair, power, *, scale, shift):
        return {"sum": (pair[0] - pair[1]) ** power * scale + shift, "count": 2}


class SineToCosine(ExportPass):
    def call_operator(self, op, args, kwargs, meta):
        wrong = exir_ops.edge.aten.cos.default if op == exir_ops.edge.aten.sin.default else op
        return super().call_operator(wrong, args, kwargs, meta)


PAIR = (torch.tensor([1.0, 2.0]),)


def scores(**settings):
    torch.manual_seed(0)
    return Scores().eval(), (torch.randn(4, 4),), settings


def mixed_inputs():
    torch.manual_seed(0)
    return ([torch.rand(3), torch.rand(3)], 2), {"shift": torch.rand(3), "scale": torch.rand(1)}


def finished(programs, **settings):
    """The path of a .pte, made as a user's own script would make it."""
    folder = Path(tempfile.mkdtemp())
    manager = to_edge_transform_and_lower(programs, **settings).to_executorch()
    manager.save(str(folder / "model.pte"))
    return str(folder / "model.pte")


def cache():
    return Cache().eval(), PAIR, {"partitioner": [XnnpackPartitioner()]}


def cache_without_gradients():
    model, inputs, settings = cache()
    return model, inputs, settings | {"no_grad": True}


def keeps_its_first_values():
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["total"])], emit_mutable_buffer_names=True)
    return Total(5.0).eval(), PAIR, {"config": config}


def own_partitioner_and_sizes():
    return scores(partitioner=[XnnpackPartitioner()], dynamic_shapes={"x": {0: 2 * Dim("half", min=1, max=6)}})


def wrong_pass():
    return scores(transform_passes=[SineToCosine()])


def bare_partitioner():
    return scores(partitioner=XnnpackPartitioner())


def exported_with_mixed_inputs():
    return export(Mixed().eval(), *mixed_inputs()), None


def stateful_package():
    return Total(0.0).eval(), PAIR, {"package": finished(export(Total(0.0).eval(), PAIR))}


def dynamic_package(**settings):
    model, (x,), _ = scores()
    program = export(model, (x,), dynamic_shapes=({0: Dim("batch", max=len(x))},))
    return model, (x,), {"package": finished(program), **settings}


def dynamic_package_with_a_smaller_example():
    return dynamic_package(examples=[(scores()[1][0][:2],)])


def package_with_a_wrong_state():
    return Delay(1.0).eval(), PAIR, {"package": finished(export(Delay(0.5).eval(), PAIR))}


def package_with_two_methods():
    model, inputs, _ = scores()
    programs = {"forward": export(model, inputs), "count": export(Total(0.0).eval(), PAIR)}
    return model, inputs, {"package": finished(programs, constant_methods={"classes": 3})}
