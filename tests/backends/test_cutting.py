"""A captured program that is cut short gives, on torch, the values that the rest of it would have read."""

import pytest
import torch
from support import source_at
from torch import nn

from fuzz.backends.cutting.exported import ExportedGraph
from fuzz.backends.cutting.script import ScriptGraph

X = torch.linspace(-1, 1, 8).reshape(2, 4)


class Residual(nn.Module):
    def forward(self, x):
        kept = x.sin()
        with torch.no_grad():
            left, right = kept.exp().chunk(2, x.dim() - 1)
        return kept + (left * right).reshape(x.size(0), -1).sum(1, keepdim=True)


class Branches(nn.Module):
    def forward(self, x):
        return torch.cond(x.sum() > 9, lambda t: t.cos().neg(), lambda t: t.abs(), (x,)) * 2


def traced():
    return ScriptGraph(torch.jit.trace(Residual(), X))


def exported():
    return ExportedGraph(torch.export.export(Residual(), (X,), strict=False))


@pytest.mark.parametrize("captured", [traced, exported])
def test_each_op_has_its_line_and_sizes_are_no_ops(captured):
    ops = captured().ops()
    assert [op.name for op in ops] == ["sin", "exp", "chunk", "mul", "reshape", "sum", "add"]
    assert "x.sin()" in source_at(ops[0].place) and "chunk(" in source_at(ops[2].place)


@pytest.mark.parametrize("captured", [traced, exported])
@pytest.mark.parametrize(
    ("count", "producers", "expected"),
    [(0, [None], [X]), (2, [0, 1], [X.sin(), X.sin().exp()]), (3, [0, 2, 2], [X.sin(), *X.sin().exp().chunk(2, 1)])],
)
def test_a_cut_returns_what_later_ops_read(captured, count, producers, expected):
    graph = captured()
    assert graph.keep_first(count) == producers
    torch.testing.assert_close(list(graph.on_torch()(X)), expected)


def test_a_branch_that_is_not_taken_can_replace_its_cond():
    program = torch.export.export(Branches(), (X,), strict=False)
    cond = ExportedGraph(program).ops()[2]
    assert (cond.name, [[op.name for op in body] for body in cond.bodies]) == ("cond", [["cos", "neg"], ["abs"]])
    assert "torch.cond(" in source_at(cond.place)
    graph = ExportedGraph(program, [(2, 0)])
    graph.keep_first(len(graph.ops()))
    torch.testing.assert_close(graph.on_torch()(X), [X.cos().neg() * 2])
