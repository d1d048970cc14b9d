"""The low-level overloads that decomposition produces, and for which runtimes such as ExecuTorch have kernels.

Models reach them through other ops, so their weight is 0: a sweep or `--ops` calls them directly.
"""

import math
from typing import Any

from fuzz.case.model import full_name
from fuzz.sources.generator.builder import Builder, Rejected
from fuzz.sources.generator.record import OPS, Arguments, Recipe, call, define, op
from fuzz.sources.generator.table.elementwise import with_alpha, with_scalar
from fuzz.sources.generator.table.norm import affine, epsilon
from fuzz.sources.generator.table.spatial import conv_transpose_name, image
from fuzz.sources.generator.values import NONZERO, POSITIVE


def _as_for(short: str) -> Recipe:
    """The recipe of another op, which takes the same arguments."""
    return lambda b: OPS[full_name(short)].recipe(b)


# The forms of views that return a copy.
for _view in """
    alias detach diagonal expand narrow permute select.int slice.Tensor split.Tensor split_with_sizes squeeze.dim
    squeeze.dims t transpose.int unbind.int unfold unsqueeze view view_as_real
""".split():
    _name, _dot, _overload = _view.partition(".")
    define(f"{_name}_copy{_dot}{_overload}", _as_for(_view), 0)

define("lift_fresh_copy", _as_for("clone"), 0)
define("_adaptive_avg_pool2d", _as_for("adaptive_avg_pool2d"), 0)
define("grid_sampler_2d", _as_for("grid_sampler"), 0)
define("native_layer_norm", _as_for("layer_norm"), 0)
define("_scaled_dot_product_attention_math", _as_for("scaled_dot_product_attention"), 0)
define("_conj_physical", _as_for("conj"), 0)
define("empty.memory_format", _as_for("zeros"), 0)
define("add.Scalar", with_alpha(with_scalar("fib")), 0)
define("sub.Scalar", with_alpha(with_scalar("fi")), 0)
define("mul.Scalar", with_scalar("fib"), 0)
define("div.Scalar", with_scalar("fi", right=NONZERO), 0)
define("copy", lambda b: call(x := b.operand(), b.partner(x, "fi" if b.chance(0.2) else "", widen=False)), 0)
define("fill.Tensor", lambda b: call(x := b.operand(), b.tensor([], x.dtype)), 0)
define("_softmax _log_softmax", lambda b: call(x := b.operand("f"), b.axis(x.rank), False), 0)
define("native_dropout", lambda b: call(b.operand("f"), b.one_of(0.0, 0.5), False), 0)
define("_cdist_forward", lambda b: call(*_as_for("cdist")(b)[0][:3], b.one_of(None, 1, 2)), 0)
define("_pdist_forward", lambda b: call(b.add("contiguous", b.operand("f", 2, 2)), b.one_of(2.0, 1.0, 0.5)), 0)


@op("div.Scalar_mode", 0)
def _(b: Builder) -> Arguments:
    return call(*with_scalar("fi", right=NONZERO)(b)[0], rounding_mode=b.one_of("floor", "trunc", None))


@op("repeat_interleave.Tensor", 0)
def _(b: Builder) -> Arguments:
    counts = b.random.integers(0, 3, b.size())
    return call(b.literal(counts, b.one_of("int64", "int32"), 0.3), **b.maybe(0.7, output_size=int(counts.sum())))


@op("as_strided_copy", 0)
def _(b: Builder) -> Arguments:
    """The op reads memory, whose order is defined only for a new contiguous tensor."""
    x = b.add("clone", b.operand(low=1), memory_format="torch.contiguous_format")
    size = [b.between(1, 3) for _ in range(b.between(0, 2))]
    return call(x, size, [b.between(0, 2) for _ in size], **b.maybe(storage_offset=b.between(0, 1)))


@op("_fft_r2c", 0)
def _(b: Builder) -> Arguments:
    x = b.operand("f", 1)
    return call(x, [axis % x.rank for axis in b.axes(x.rank)], b.between(0, 2), b.chance(0.7))


@op("_upsample_bilinear2d_aa _upsample_bicubic2d_aa", 0)
def _(b: Builder) -> Arguments:
    x, scales = image(b, 2, unbatched=0), [b.one_of(2.0, 1.0, 1.5, 0.5) for _ in range(2)]
    size = [math.floor(length * scale) for length, scale in zip(x.shape[2:], scales, strict=True)]
    return call(x, size, b.flag(), *b.maybe_positional(0.5, *scales))


@op("native_group_norm", 0)
def _(b: Builder) -> Arguments:
    (x, groups, weight, bias, eps), _ = _as_for("group_norm")(b)
    return call(b.add("contiguous", x), weight, bias, *x.shape[:2], math.prod(x.shape[2:]), groups, eps)


def _batch_norm(has_statistics: bool, *training: bool) -> Recipe:
    def recipe(b: Builder) -> Arguments:
        x = b.operand("f", 2, 5)
        channels = x.shape[1:2]
        running = [b.tensor(channels, x.dtype, 1), b.tensor(channels, x.dtype, 1, POSITIVE)] if has_statistics else []
        return call(x, *affine(b, channels, x), *running, *training, b.one_of(0.1, 0.01), epsilon(b))

    return recipe


define("_native_batch_norm_legit_no_training", _batch_norm(True), 0)
define("_native_batch_norm_legit", _batch_norm(True, False), 0)
define("_native_batch_norm_legit.no_stats", _batch_norm(False, True), 0)


@op("convolution", 0)
def _(b: Builder) -> Arguments:
    axes, is_transposed = b.one_of(1, 2, 2, 3), b.chance(0.3)
    given, _ = _as_for(conv_transpose_name(axes) if is_transposed else f"conv{axes}d")(b)
    if is_transposed:
        x, weight, bias, stride, padding, extra, groups, dilation = given
    else:
        defaults: tuple[Any, ...] = (None, None, None, [1], [0], [1], 1)
        x, weight, bias, stride, padding, dilation, groups = given + defaults[len(given) :]
        extra = [0]
    if x.rank != weight.rank:
        raise Rejected  # only the named ops take an input without a batch
    if b.chance(0.7):  # as a layer gives them; torch also takes one number for all axes
        stride, padding, dilation, extra = (list(value * axes)[:axes] for value in (stride, padding, dilation, extra))
    return call(x, weight, bias, stride, padding, dilation, is_transposed, extra, groups)


@op("convolution_backward", 0)
def _(b: Builder) -> Arguments:
    (x, weight, bias, *settings), _ = _as_for("convolution")(b)
    result = b.add("convolution", x, weight, bias, *settings)
    return call(b.tensor(result.shape, x.dtype, 0), x, weight, result.shape[1:2], *settings, [True] * 3)


@op("max_pool2d_with_indices_backward", 0)
def _(b: Builder) -> Arguments:
    """Eager does not check the indices, so they come from the forward op."""
    (x, window), given = _as_for("max_pool2d_with_indices")(b)
    settings = {"stride": window, "padding": [0, 0], "dilation": [1, 1], "ceil_mode": False} | given
    result, indices = b.add_all("max_pool2d_with_indices", x, window, **settings)
    return call(b.tensor(result.shape, x.dtype, 0), x, window, **settings, indices=indices)
