"""Models whose path or conversion depends on their data, healthy and wrong. Each function is one for `fuzz reduce`."""

import logging

import coremltools as ct
import torch
import torch.nn.functional as F
from torch import nn


class Formula(nn.Module):
    def __init__(self, formula, **parts):
        super().__init__()
        self.formula = formula
        for name, part in parts.items():
            self.add_module(name, part) if isinstance(part, nn.Module) else self.register_buffer(name, part)
        self.eval()

    def forward(self, *inputs):
        return self.formula(self, *inputs)


class Scriptable(nn.Module):
    def __init__(self, limit):
        super().__init__()
        self.limit = limit

    def forward(self, x):
        assert not x.isnan().any()
        y = x.cos() if x.size(0) > 2 else x
        if x.sum() > self.limit:
            y = y.sin()
        return y


def ramp():
    return torch.linspace(0.1, 0.9, 8)


def on_a_ramp(formula, **parts):
    return Formula(formula, **parts), (ramp(),)


def rescaled(self, x):
    return x / x.abs().max() if x.abs().max() > 1 else x * 1.0


def attended(self, x, mask):
    scores = x @ x.transpose(1, 2)
    if not torch.all(mask == 1):
        scores = scores.masked_fill(mask[:, None] == 0, -1e4)
    return scores.softmax(-1) @ x


# A trace of each of these is wrong on some input.


def whole_input():
    return on_a_ramp(lambda self, x: x.data * 2)


def through_numpy():
    return on_a_ramp(lambda self, x: x + torch.from_numpy(x.numpy().cumsum()))


def through_a_list():
    return on_a_ramp(lambda self, x: x * max(x.tolist()))


def through_a_new_tensor():
    return on_a_ramp(lambda self, x: x[:2] * torch.tensor([x[0], x[1]]))


def far_threshold():
    return on_a_ramp(lambda self, x: x / 255 if x.max().item() > 200 else x + 0.5)


def two_conditions():
    return on_a_ramp(lambda self, x: x * 2 if x.min() < 0 and x.max() > 3 else x + 1)


def loop_count():
    def halved(self, x):
        while x.norm() > 1:
            x = x / 2
        return x

    return on_a_ramp(halved)


def count_of_a_selection():
    return on_a_ramp(lambda self, x: x.sum(0, keepdim=True) / len(x[x > 0]))


def empty_selection():
    return on_a_ramp(lambda self, x: x * 0.5 if x[x > 0].shape[0] == 0 else x + 1)


def special_token():
    def embedded(self, ids):
        return self.table(ids) * (0.5 if (ids == 49).any() else 1.0)

    return Formula(embedded, table=nn.Embedding(50, 4)), (torch.tensor([[3, 9, 4]]),)


def mask_skipped():
    return Formula(attended), (torch.randn(1, 6, 4), torch.ones(1, 6, dtype=torch.int32))


def traced_by_its_user():
    return torch.jit.trace(Formula(rescaled), (ramp(),)), (ramp(),)


def clamp_beyond_its_branch():
    return on_a_ramp(lambda self, x: x.clamp(max=20) if x.max() > 1 else x * 1.0)


def branch_in_a_stateful_model():
    def summed(self, x):
        self.total.add_(x)
        return self.total * 2 if x.max() > 2 else self.total + 1

    states = [ct.StateType(ct.TensorType(shape=(8,)), name="total")]
    settings = {"states": states, "minimum_deployment_target": ct.target.iOS18}
    return *on_a_ramp(summed, total=torch.zeros(8)), settings


# Each of these reads its data, or seems to, and is healthy.


def mask_applied():
    return Formula(attended), (torch.randn(1, 6, 4), torch.tensor([[1, 1, 1, 1, 0, 0]], dtype=torch.int32))


def clamped_only_if_needed():
    return on_a_ramp(lambda self, x: x.clamp(max=0.5) if x.max() > 0.5 else x * 1.0)


def branch_on_a_size():
    return on_a_ramp(lambda self, x: x * 2 if x.shape[0] > 4 and len(x) % 2 == 0 else x)


def branch_on_a_constant():
    return on_a_ramp(lambda self, x: x * self.gain.item() if self.gain.type_as(x) > 1 else x, gain=torch.tensor(2.0))


def index_as_a_tensor():
    return on_a_ramp(lambda self, x: self.table[x.argmax()] * x, table=torch.rand(8, 8))


def cond_on_a_large_sum():
    return on_a_ramp(lambda self, x: torch.cond(x.sum() > 100, torch.sin, torch.cos, (x,)))


def _nested_cond(condition):
    def inner(x):
        return torch.cond(condition(x), torch.sin, torch.cos, (x,))

    return on_a_ramp(lambda self, x: torch.cond(x.sum() > 100, inner, torch.tanh, (x,)))


def nested_cond():
    return _nested_cond(lambda x: x.sum() > 5000)


def nested_cond_out_of_reach():
    return _nested_cond(lambda x: x.sum() * 7 % 13 == 12.125)


def scripted_part_on_a_large_sum():
    return nn.Sequential(torch.jit.script(Scriptable(100.0)), nn.Tanh()), (ramp(),)


def scripted_part_out_of_reach():
    return nn.Sequential(torch.jit.script(Scriptable(torch.inf)), nn.Tanh()), (ramp(),)


def script_on_a_large_sum():
    return torch.jit.script(Scriptable(100.0)), (ramp(),)


def asserts_and_logs():
    def checked(self, x):
        assert not x.isnan().any()
        if x.sum() == 12345.678:
            raise ValueError("no such input is allowed")
        if x.max().item() > 1e20:
            logging.getLogger(__name__).debug("as large as %s", x.abs().max().item())
        return x * 2

    return on_a_ramp(checked)


def not_while_tracing():
    return on_a_ramp(lambda self, x: x * 1.0 if not torch.jit.is_tracing() and x.sum() == 12345.678 else x + 0)


def branch_with_examples_on_one_side():
    return Formula(rescaled), (ramp(),), {"examples": [(ramp() / 2,), (-ramp(),)]}


def overflows_only_on_larger_data():
    return Formula(lambda self, x: x * x), (ramp() * 200,)


def positive_data_only():
    return on_a_ramp(lambda self, x: (x.sqrt() > 0.6).float() + x.log())


def indices_stay_valid():
    def placed(self, x, index):
        return torch.zeros(8).scatter(0, index, x[:4]) + self.table(index).sum()

    return Formula(placed, table=nn.Embedding(8, 2)), (ramp(), torch.tensor([7, 0, 3, 4]))


def buffer_that_is_only_written():
    def noted(self, x):
        self.last.copy_(x)
        return x * 2

    return on_a_ramp(noted, last=torch.zeros(8))


def never_put_in_eval():
    return nn.Sequential(nn.Linear(8, 4), nn.LayerNorm(4), nn.Dropout(0.0)), (ramp(),)


# None of these can be said to be right.


def branch_out_of_reach():
    return on_a_ramp(lambda self, x: x * 2 if x.sum() * 7 % 13 == 12.125 else x + 1)


def cond_out_of_reach():
    return on_a_ramp(lambda self, x: torch.cond(x.sum() * 7 % 13 == 12.125, torch.sin, torch.cos, (x,)))


def script_out_of_reach():
    return torch.jit.script(Scriptable(torch.inf)), (ramp(),)


def fault_beside_a_branch_out_of_reach():
    return on_a_ramp(lambda self, x: x * 2 if x.sum() * 7 % 13 == 12.125 else torch.sub(x, x.sin(), alpha=2))


def trace_without_its_module():
    module = Formula(lambda self, x: x.data * 2)
    return torch.jit.trace_module(module, {"forward": (ramp(),)}, check_trace=False), (ramp(),)


def traced_in_training():
    example = (torch.rand(4, 3),)
    return torch.jit.trace(nn.BatchNorm1d(3), example, check_trace=False), example


def dropout_in_one_layer():
    model = nn.Sequential(nn.Linear(8, 4), nn.Dropout(0.001)).eval()
    model[1].train()
    return model, (ramp(),)


def own_training_branch():
    model = nn.Sequential(nn.Identity(), Formula(lambda self, x: x * 2 if self.training else x.sigmoid()))
    return model.train(), (ramp(),)


def dropout_without_its_flag():
    return on_a_ramp(lambda self, x: F.dropout(x, 0.001) * 2)


def example_of_another_size():
    return Formula(lambda self, x: x * 2), (ramp(),), {"examples": [(torch.ones(5),)]}


# Further examples are real inputs.


def example_that_overflows():
    return Formula(lambda self, x: x * x), (ramp(),), {"examples": [(ramp() * 2,), (ramp() * 400,)]}


def example_that_eager_rejects():
    return nn.Linear(8, 2).eval(), (ramp(),), {"examples": [(torch.ones(5),)]}


def wrong_only_below_zero():
    return on_a_ramp(lambda self, x: torch.sub(x, (-x).relu(), alpha=2))


def sine_only_on_an_example():
    return *on_a_ramp(lambda self, x: x.sin() if x.max() > 1 else x + 1), {"examples": [(ramp() * 2,)]}
