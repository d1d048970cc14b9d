"""Runs each rewrite from its standalone source on ordinary model code: on eager, traced and exported."""

import pytest
import torch
import torch.nn.functional as F

from fuzz.case.remedy import SETTINGS, Change, RemedyKind
from fuzz.remedies.catalogue import remedy_sources
from fuzz.remedies.source import standing_alone

WEIGHT = torch.linspace(-1, 1, 32).reshape(4, 4, 2)
ROWS = torch.tensor([2, 0])


def through_views(x):
    y = x * 2
    row = y[0]
    y[:, 1:3] = 5
    y.transpose(0, 1)[0].add_(x[:, 0])
    return row, y


def marked(x):
    with torch.profiler.record_function("part"):
        return x + 1


def put(x):
    y = x.clone()
    y[:, ROWS] = x[:, :1]
    return y


#: The changes, the model, and text that must disappear from its traced graph (or appear, if it starts with +).
TABLE = [
    ("positive_arguments:cumsum", lambda x: x.cumsum(-2), "value=-2"),
    ("positive_arguments:pad", lambda x: F.pad(x, (-1, 2)), "+aten::slice"),
    ("positive_arguments:select", lambda x: x[..., -1], "value=-1"),
    ("omitted_arguments:tile", lambda x: x.tile(2, 1, 2), "aten::tile"),
    ("typed_scalars:clamp_min", lambda x: x.clamp_min(7), "+value=7."),
    ("contiguous:flip", lambda x: x.T.flip(0), "+aten::contiguous"),
    ("factors_apart:var", lambda x: x.var(1, correction=2), "+aten::mul"),
    ("factors_apart:std", lambda x: x.std(), "+aten::mul"),
    ("promotion:sum", lambda x: (x > 0).sum(axis=1), "+aten::to"),
    ("result_cast:arange", lambda x: torch.arange(x.size(0)), "+aten::to"),
    ("leading_axis:avg_pool1d", lambda x: F.avg_pool1d(x, 2), "+aten::unsqueeze"),
    ("matrix_axes:matmul", lambda x: x @ x[0], "+aten::unsqueeze"),
    ("broadcast:mul", lambda x: x * x[0], "+aten::expand"),
    ("factors_apart:sub", lambda x: torch.sub(x, x.sin(), alpha=1.5), "+aten::mul"),
    ("factors_apart:avg_pool2d", lambda x: F.avg_pool2d(x[None], 2, divisor_override=3), "+aten::mul"),
    ("padding_apart:max_pool1d", lambda x: F.max_pool1d(x, 3, 2, ceil_mode=True), "+aten::constant_pad_nd"),
    ("padding_apart:conv_transpose1d", lambda x: F.conv_transpose1d(x.T, WEIGHT, None, 3, 1, 2), "+aten::slice"),
    ("indexed_part:gather", lambda x: x.gather(1, ROWS[None]), "+aten::narrow"),
    ("flatten_first:argmax", lambda x: x.argmax(), "+aten::reshape"),
    ("result_shape:view", lambda x: x[:1, :1].view(()), "+aten::squeeze"),
    ("drop:flatten", lambda x: x.flatten(1) + 1, "aten::flatten"),
    ("drop_markers:_record_function_exit", marked, "profiler::"),
    ("twin:__or__", lambda x: (x > 0) | (x < -1), "+aten::logical_or"),
    ("twin:index_put", lambda x: x.index_put((ROWS,), x[1]), "aten::index_put"),
    ("bools_as_numbers:amax", lambda x: (x > 0).amax(0), "+aten::ne"),
    ("scalars_as_tensors:pow", lambda x: x**2, "+aten::full"),
    ("clamp_constant:masked_fill", lambda x: x.masked_fill(x < x.mean(1, True), -1e30).softmax(1), "e+30"),
    ("out_of_place:add_", through_views, "aten::add_"),
    ("out_of_place:index_put_ twin:index_put", put, "aten::index_put"),
    ("fold:lgamma", lambda x: x + torch.arange(1.0, 5).lgamma(), "aten::lgamma"),
    ("decomposition:upsample_bicubic2d", lambda x: F.interpolate(x[None, None], (5, 7), mode="bicubic"), "::upsample"),
    ("composite_parts:fliplr decomposition:addcmul", lambda x: x.addcmul(x, x.fliplr()), "aten::addcmul"),
    ("decomposition_at_any_size:new_ones", lambda x: x.new_ones(x.size(0), 2), "aten::new_ones"),
]


class Formula(torch.nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula = formula

    def forward(self, x):
        return self.formula(x)


def with_rewrites(model, changes):
    changes = [Change(RemedyKind(kind), op) for kind, op in (change.split(":") for change in changes.split())]
    source = standing_alone(f"apply_remedies(model, [{', '.join(remedy_sources(changes))}])")
    assert "fuzz" not in source
    exec(source, {"model": model, "__name__": "script"})
    return model


def data(seed, rows=3):
    return torch.randn(rows, 4, generator=torch.Generator().manual_seed(seed))


def test_the_table_has_every_kind_of_rewrite():
    used = {change.split(":")[0] for changes, _, _ in TABLE for change in changes.split()}
    assert used == set(RemedyKind) - set(SETTINGS)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("changes", "formula", "sign"), TABLE, ids=[row[0] for row in TABLE])
def test_a_rewrite_changes_what_is_captured_and_not_what_it_gives(changes, formula, sign):
    before = torch.jit.trace(Formula(formula), data(0), check_trace=False)
    model = with_rewrites(Formula(formula), changes)
    traced = torch.jit.trace(model, data(0), check_trace=False)
    appears, piece = sign.startswith("+"), sign.lstrip("+")
    assert (piece in str(traced.inlined_graph), piece in str(before.inlined_graph)) == (appears, not appears)
    for program in (model, traced, torch.export.export(model, (data(0),)).module()):
        torch.testing.assert_close(program(data(1)), formula(data(1)))


@pytest.mark.filterwarnings("ignore")
def test_sizes_stay_dynamic():
    def formula(x):
        return torch.sub(x.new_ones(x.size(0), 4), x * x[0], alpha=2)

    model = with_rewrites(Formula(formula), "decomposition_at_any_size:new_ones factors_apart:sub broadcast:mul")
    exported = torch.export.export(model, (data(0),), dynamic_shapes=({0: torch.export.Dim("rows")},))
    assert "new_ones" not in str(exported.run_decompositions({}).graph)
    for program in (torch.jit.trace(model, data(0), check_trace=False), exported.module()):
        torch.testing.assert_close(program(data(1, rows=7)), formula(data(1, rows=7)))


def test_state_keeps_its_name_and_its_writes():
    model = Formula(lambda x: model.total.add_((x * 1).mul_(2)) + 0)
    model.register_buffer("total", torch.zeros(3, 4))
    with_rewrites(model, "out_of_place:mul_")
    model(data(0))
    torch.testing.assert_close(model(data(0)), 4 * data(0))
    assert list(model.state_dict()) == ["total"]


def test_what_depends_on_an_input_is_not_folded():
    def formula(x):
        table = torch.ones(4)
        table[1:] += x[0, 1:].abs()
        return table.lgamma()

    traced = torch.jit.trace(with_rewrites(Formula(formula), "fold:lgamma"), data(0), check_trace=False)
    torch.testing.assert_close(traced(data(1)), formula(data(1)))


@pytest.mark.parametrize(
    "run", [torch.nn.Module.__call__, lambda model, x: torch.export.export(model, (x,), strict=False)]
)
def test_a_model_that_raises_leaves_torch_as_it_was(run):
    check = F.has_torch_function_unary
    with pytest.raises(RuntimeError):
        run(with_rewrites(Formula(lambda x: x.view(5)), "twin:view"), data(0))
    assert F.has_torch_function_unary is check
    assert not torch.overrides._get_current_function_mode_stack()
