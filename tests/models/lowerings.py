"""Models with their own settings for ExecuTorch, and finished programs. They need ExecuTorch, as their author would."""

import dataclasses
import tempfile
from pathlib import Path

import torch
from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
from executorch.exir import EdgeCompileConfig, ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.dialects._ops import ops as exir_ops
from executorch.exir.pass_base import ExportPass
from executorch.exir.passes.init_mutable_pass import InitializedMutableBufferPass
from torch import nn
from torch.export import Dim, export


class Total(nn.Module):
    def __init__(self, start, factor=2):
        super().__init__()
        self.register_buffer("total", torch.full((2,), start))
        self.factor = factor

    def forward(self, x):
        return self.total.add_(x) * self.factor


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


def finished(programs, config=None, **settings):
    """The path of a .pte, made as a user's own script would make it."""
    folder = Path(tempfile.mkdtemp())
    manager = to_edge_transform_and_lower(programs, **settings).to_executorch(config)
    manager.save(str(folder / "model.pte"))
    manager.write_tensor_data_to_file(str(folder))
    return str(folder / "model.pte")


def starts_at_zero():
    return Total(0.0).eval(), PAIR


def keeps_its_first_values():
    config = ExecutorchBackendConfig(passes=[InitializedMutableBufferPass(["total"])], emit_mutable_buffer_names=True)
    return Total(5.0).eval(), PAIR, {"config": config}


def own_partitioner_and_sizes():
    return scores(partitioner=[XnnpackPartitioner()], dynamic_shapes={"x": {0: 2 * Dim("half", min=1, max=6)}})


def unbounded_batch():
    return scores(dynamic_shapes=({0: Dim.AUTO},), strict=True)


def wrong_pass():
    return scores(transform_passes=[SineToCosine()])


def vulkan():
    from executorch.backends.vulkan.partitioner.vulkan_partitioner import VulkanPartitioner

    return scores(partitioner=[VulkanPartitioner()])


def bare_partitioner():
    return scores(partitioner=XnnpackPartitioner())


def external_weights():
    return scores(config=ExecutorchBackendConfig(external_constants=True))


def op_outside_the_core_set():
    class Spread(nn.Module):
        def forward(self, x):
            return torch.var_mean(x, 1)[0] + x.long().remainder(-3).sum(1)

    config = EdgeCompileConfig(_check_ir_validity=False)
    return Spread().eval(), (torch.arange(8.0).reshape(2, 4),), {"compile_config": config}


def exported_with_mixed_inputs():
    return export(Mixed().eval(), *mixed_inputs()), None


def stateful_package():
    return Total(0.0).eval(), PAIR, {"package": finished(export(Total(0.0).eval(), PAIR))}


def package_without_first_values():
    return Total(5.0).eval(), PAIR, {"package": finished(export(Total(5.0).eval(), PAIR))}


def package_with_a_wrong_state():
    return Delay(1.0).eval(), PAIR, {"package": finished(export(Delay(0.5).eval(), PAIR))}


def dynamic_package():
    model, inputs, _ = scores()
    program = export(model, inputs, dynamic_shapes=({0: Dim("batch", max=16)},))
    return model, inputs, {"package": finished(program, partitioner=[XnnpackPartitioner()])}


def package_of_a_module_that_export_refuses():
    @dataclasses.dataclass
    class Result:
        scores: torch.Tensor

    class Checked(Scores):
        def forward(self, x):
            assert not torch.compiler.is_exporting()
            return Result(super().forward(x))

    model, inputs, _ = scores()
    checked = Checked().eval()
    checked.load_state_dict(model.state_dict())
    return checked, inputs, {"package": finished(export(model, inputs))}


def package_with_two_methods():
    model, inputs, _ = scores()
    programs = {"forward": export(model, inputs), "count": export(Total(0.0).eval(), PAIR)}
    return model, inputs, {"package": finished(programs, constant_methods={"classes": 3})}
