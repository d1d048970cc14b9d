"""Models whose recording needs more than plain ATen ops on contiguous tensors."""

import torch
import torch.ao.quantization.fx._decomposed
import torch.nn.functional as F
from torch import nn

Q = torch.ops.quantized_decomposed


class Formula(nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula, self.linear = formula, nn.Linear(4, 4)
        self.eval()

    def forward(self, x):
        return self.formula(self, x)


@torch.library.custom_op("recorded::triple", mutates_args=())
def triple(x: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(x.detach().numpy() * 3)


@triple.register_fake
def _(x):
    return torch.empty_like(x)


@torch.library.custom_op("recorded::triple_", mutates_args=("x",))
def triple_(x: torch.Tensor) -> None:
    x.mul_(3)


def cond(self, x):
    def positive(t):
        return self.linear(t).tanh()

    return torch.cond(x.sum() > 0, positive, lambda t: t - 1, (x,)) + 1


def nested_cond(self, x):
    def inner(t):
        return torch.cond(t.amax() > 100, lambda u: u.sin(), lambda u: u.cos(), (t,))

    return torch.cond(x.sum() > 0, inner, lambda t: t - 1, (x,))


def while_loop(self, x):
    return torch.while_loop(lambda i, t: i < 3, lambda i, t: (i + 1, self.linear(t)), (torch.tensor(0), x))[1]


def scan(self, x):
    from torch._higher_order_ops.scan import scan

    return scan(lambda carry, row: (self.linear(carry) + row, carry * 2), torch.zeros(4), x)


def mapped(self, x):
    from torch._higher_order_ops.map import map

    return map(lambda row, first: row.sin() + first, x, x[0].clone())


def custom_op(self, x):
    return triple(self.linear(x)).sin()


def custom_op_that_writes(self, x):
    y = x + 1
    triple_(y[0])
    return y.sin()


def out_argument(self, x):
    y = torch.zeros(3, 4)
    torch.add(x, 1, out=y)
    return y.sin()


def resized_out_argument(self, x):
    y = torch.empty(0)
    torch.add(x, 1, out=y)
    return y.sin()


def vmap(self, x):
    return torch.vmap(lambda row: row.dot(row))(x) + 1


def sparse(self, x):
    return torch.sparse.mm(x.to_sparse(), x.t()) + 1


def complex_scalars(self, x):
    return torch.view_as_real(torch.exp(x * 1j) + (0.5 - 2j))


def quantised(self, x):
    scale, zero = Q.choose_qparams.tensor(x, -128, 127, 1e-6, torch.int8)
    codes = Q.quantize_per_tensor.tensor(x, scale, zero, -128, 127, torch.int8)
    return Q.dequantize_per_tensor.tensor(codes, scale, zero, -128, 127, torch.int8)


def quint8(self, x):
    return self.linear(torch.quantize_per_tensor(x, 0.01, 5, torch.quint8).dequantize())


def autocast(self, x):
    with torch.autocast("cpu", dtype=torch.bfloat16):
        return self.linear(x).float() + 1


def of(formula):
    torch.manual_seed(0)
    return Formula(formula), (torch.rand(3, 4),)


def viewed_in_its_own_layout():
    """The view is possible only because the input is channels-last."""
    torch.manual_seed(0)
    model = Formula(lambda self, x: self.linear(x.permute(0, 2, 3, 1).view(-1, 4)))
    return model, (torch.randn(2, 4, 3, 5).to(memory_format=torch.channels_last),)


def channels_last_convolution():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU()).eval().to(memory_format=torch.channels_last)
    return model, (torch.randn(1, 3, 6, 6).to(memory_format=torch.channels_last),)


def pad_after_channels_last_convolution():
    convolution, inputs = channels_last_convolution()
    model = Formula(lambda self, x: F.pad(self.convolution(x), (1, 2, 0, 1)).sin())
    model.convolution = convolution
    return model, inputs


def expanded_input():
    torch.manual_seed(0)
    return Formula(lambda self, x: self.linear(x).sin()), (torch.randn(1, 4).expand(3, 4),)


def sliced_input():
    torch.manual_seed(0)
    return Formula(lambda self, x: self.linear(x).sin()), (torch.randn(3, 8)[:, ::2],)


def transposed_input():
    torch.manual_seed(0)
    return Formula(lambda self, x: self.linear(x).sin()), (torch.randn(4, 3).t(),)


def exported_channels_last_convolution():
    model, inputs = channels_last_convolution()
    return torch.export.export(model, inputs), inputs


def custom_op_with_a_converter():
    """Core ML rounds the linear layer to fp16, and the custom op then triples that error."""
    from coremltools.converters.mil import Builder, register_torch_op

    @register_torch_op(torch_alias=["recorded::triple"], override=True)
    def triple_in_mil(context, node):
        context.add(Builder.mul(x=context[node.inputs[0]], y=3.0, name=node.name))

    return of(lambda self, x: triple(self.linear(x * 10 + 100) - self.linear(x * 0 + 100)))


def lazy_layer():
    torch.manual_seed(0)
    return nn.LazyLinear(3).eval(), (torch.rand(3, 4),)


def quantised_on_eager():
    """torch.ao's own int8 layers, whose packed weights no case can hold. Some ties round the other way in fp16."""
    import coremltools as ct
    from torch.ao import quantization as ao

    torch.manual_seed(0)
    model = nn.Sequential(ao.QuantStub(), nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Conv2d(8, 8, 3), ao.DeQuantStub()).eval()
    model.qconfig, inputs = ao.get_default_qconfig(torch.backends.quantized.engine), (torch.randn(1, 3, 16, 16),)
    observed = ao.prepare(model)
    observed(*inputs)
    return ao.convert(observed), inputs, {"minimum_deployment_target": ct.target.iOS17}
