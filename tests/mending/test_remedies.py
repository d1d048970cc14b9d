"""Runs each rewrite from its standalone source on ordinary model code: on eager, traced and exported."""

import copy

import pytest
import torch
import torch.nn.functional as F

from fuzz.case.remedy import SETTINGS, Change, RemedyKind
from fuzz.diagnose.mend.script import lines_for_a_module
from fuzz.remedies.catalogue import remedies_for
from fuzz.remedies.modes import apply_remedies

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
    ("copy_back:add_", through_views, "aten::add_"),
    ("returned_value:mul_", lambda x: x.sin().mul_(2), "aten::mul_"),
    ("definition:upsample_bicubic2d", lambda x: F.interpolate(x[None, None], None, 2, "bicubic"), "::upsample"),
    ("twin:max", lambda x: torch.max(x, x.sin()) + torch.max(x, 1)[0][:, None] + x.max(), "+aten::maximum"),
    (
        "decomposition_in_full:upsample_bicubic2d",
        lambda x: F.interpolate(x[None, None], (5, 7), mode="bicubic"),
        "::upsample",
    ),
    ("composite_parts:fliplr decomposition:addcmul", lambda x: x.addcmul(x, x.fliplr()), "aten::addcmul"),
    ("decomposition_at_any_size:new_ones", lambda x: x.new_ones(x.size(0), 2), "aten::new_ones"),
]


class Formula(torch.nn.Module):
    def __init__(self, formula):
        super().__init__()
        self.formula = formula

    def forward(self, x):
        return self.formula(x)


def source_for(model, changes, capture):
    """The lines that a user gets, after the rewrites have seen this capture of the model."""
    seen = remedies_for(
        [Change(RemedyKind(kind), op) for kind, op in (change.split(":") for change in changes.split())]
    )
    for _, remedy in seen:
        remedy.seen = []
    capture(apply_remedies(copy.copy(model), [remedy for _, remedy in seen]))
    return lines_for_a_module(seen, {})


def trace(model):
    return torch.jit.trace(model, data(0), check_trace=False)


def export(model):
    return torch.export.export(model, (data(0),), strict=False).module()


def with_rewrites(model, changes, capture=trace):
    source, scope = source_for(model, changes, capture), {}
    assert "import fuzz" not in source.replace("from", "import") and "mock" not in source
    exec(source or "mend = lambda model: model", scope)
    return scope["mend"](model)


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
    for program in (model, traced, export(with_rewrites(Formula(formula), changes, export))):
        torch.testing.assert_close(program(data(1)), formula(data(1)))


@pytest.mark.filterwarnings("ignore")
def test_sizes_stay_dynamic():
    def formula(x):
        return torch.sub(x.new_ones(x.size(0), 4), x * x[0], alpha=2)

    model = with_rewrites(Formula(formula), "decomposition_at_any_size:new_ones factors_apart:sub broadcast:mul")
    exported = torch.export.export(model, (data(0),), dynamic_shapes=({0: torch.export.Dim("rows")},), strict=False)
    assert "new_ones" not in str(exported.run_decompositions({}).graph)
    for program in (torch.jit.trace(model, data(0), check_trace=False), exported.module()):
        torch.testing.assert_close(program(data(1, rows=7)), formula(data(1, rows=7)))


def test_state_keeps_its_name_and_its_writes():
    model = Formula(lambda x: model.total.add_((x * 1).mul_(2)) + 0)
    model.register_buffer("total", torch.zeros(3, 4))
    with_rewrites(model, "out_of_place:mul_", capture=repr)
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
        run(with_rewrites(Formula(lambda x: x.view(12)), "twin:view"), data(0, rows=2))
    assert F.has_torch_function_unary is check
    assert not torch.overrides._get_current_function_mode_stack()


def resize(mode, **options):
    return lambda x: F.interpolate(x, mode=mode, **options)


#: Each takes a tensor of shape [2, 4, height, width].
DEFINITIONS = [
    ("acosh", lambda x: (x.abs() + 1).acosh()),
    ("asinh", torch.asinh),
    ("atanh", lambda x: (x.tanh() * 0.9).atanh()),
    ("rsqrt", lambda x: x.abs().rsqrt()),
    ("atan2", lambda x: torch.atan2(x.relu() - x.flip(0).relu(), x.round() + 0.0)),
    ("logcumsumexp", lambda x: (x * 60).logcumsumexp(2)),
    ("unflatten", lambda x: x.unflatten(-1, (x.size(3), 1))),
    ("new_ones", lambda x: x.new_ones(x.size(2), 2)),
    ("new_full", lambda x: x.new_full((2,), x.size(2))),
    ("full_like", lambda x: torch.full_like(x, x.size(2))),
    ("narrow", lambda x: x.narrow(2, -3, x.size(2) // 3)),
    ("split_with_sizes", lambda x: x.split([2, x.size(2) - 2], 2)),
    ("roll", lambda x: x.roll((x.size(2) // 2, -9), (2, 3)) + x.roll(x.size(3))),
    ("repeat_interleave", lambda x: x.repeat_interleave(x.size(2) // 2, 1)),
    ("group_norm", lambda x: F.group_norm(x, 2, WEIGHT[0, :, 0], WEIGHT[1, :, 0])),
    ("layer_norm", lambda x: F.layer_norm(x, x.shape[2:])),
    ("affine_grid_generator", lambda x: F.affine_grid(x[:, :2, 0, :3], x.shape, align_corners=True)),
    ("affine_grid_generator", lambda x: F.affine_grid(x[:, :2, 0, :3], x.shape, align_corners=False)),
    ("stft", lambda x: torch.stft(x.flatten(1), 8, return_complex=False)),
    ("argsort", lambda x: x.round().argsort(stable=True, dim=2, descending=True)),
    ("where", lambda x: torch.where(x > 0, -1, 0.5)),
    ("scatter", lambda x: x.scatter(1, torch.zeros(1, 1, 2, 2, dtype=torch.int64), 5)),
    ("pad", lambda x: F.pad(x, (x.size(2) - 3, -1, 0, 2), value=3.0)),
    *(
        ("pad", lambda x, mode=mode: F.pad(x, (x.size(2) // 3, 1, 0, 2), mode))
        for mode in ("reflect", "replicate", "circular")
    ),
    ("upsample_nearest2d", lambda x: F.interpolate(x, (x.size(2) + 3, 4))),
    ("_upsample_nearest_exact2d", resize("nearest-exact", scale_factor=(1.5, 2))),
    ("upsample_bilinear2d", resize("bilinear", scale_factor=1.5)),
    ("upsample_bilinear2d", resize("bilinear", size=(9, 1), align_corners=True)),
    ("upsample_bicubic2d", resize("bicubic", size=(4, 11))),
    ("upsample_bicubic2d", resize("bicubic", scale_factor=2, align_corners=True)),
    ("_upsample_bilinear2d_aa", resize("bilinear", size=(3, 11), antialias=True)),
    ("_upsample_bicubic2d_aa", resize("bicubic", scale_factor=0.5, antialias=True)),
    ("adaptive_avg_pool2d", lambda x: F.adaptive_avg_pool2d(x, (x.size(2) // 2, 4))),
    ("adaptive_max_pool2d", lambda x: F.adaptive_max_pool2d(x, (x.size(2) // 2, 4))),
    ("avg_pool2d", lambda x: F.avg_pool2d(x, x.shape[2:])),
    ("avg_pool2d", lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True)),
    ("avg_pool2d", lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False)),
    ("max_pool2d", lambda x: F.max_pool2d(x, (x.size(2) // 2, 2), 2, 1, (1, 2), ceil_mode=True)),
    ("max_pool2d_with_indices", lambda x: F.max_pool2d(x.round(), (x.size(2) // 2, 2), return_indices=True)),
    ("index", lambda x: x[:, ROWS - 1] + 0),
    ("select", lambda x: x.select(1, -3)),
    ("fft_fft", lambda x: torch.view_as_real(torch.fft.fft(x, x.size(2) + 1, 2, "ortho"))),
    ("fft_ifftn", lambda x: torch.view_as_real(torch.fft.ifftn(torch.complex(x, x.sin())))),
    ("fft_rfft2", lambda x: torch.view_as_real(torch.fft.rfft2(x, (4, x.size(3))))),
    ("fft_irfftn", lambda x: torch.fft.irfftn(torch.complex(x, x.sin()), (3, x.size(2)))),
    ("fft_irfft", lambda x: torch.fft.irfft(x, norm="forward")),
    ("im2col", lambda x: F.unfold(x, (2, 3), (2, 1), 1, (1, 2))),
    ("col2im", lambda x: F.fold(x.flatten(2), (x.size(2) + 1, x.size(3) + 1), 2)),
]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("op", "formula"), DEFINITIONS, ids=[row[0] for row in DEFINITIONS])
def test_a_definition_replaces_the_op_and_its_trace_holds_at_another_size(op, formula):
    generator = torch.Generator().manual_seed(0)
    example, other = torch.randn(2, 4, 6, 5, generator=generator), torch.randn(2, 4, 9, 8, generator=generator)

    def traced(model):
        return torch.jit.trace(model, example, check_trace=False)

    program = traced(with_rewrites(Formula(formula), f"definition:{op}", traced))
    assert f"aten::{op}(" in str(traced(Formula(formula)).inlined_graph) or op == "split_with_sizes"
    assert f"aten::{op}(" not in str(program.inlined_graph) or op in ("argsort", "where", "scatter", "stft")
    for x in (example, other):
        torch.testing.assert_close(program(x), formula(x), atol=1e-4, rtol=1e-4)
