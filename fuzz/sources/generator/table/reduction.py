"""Reductions, scans, sorting and losses."""

from typing import Any

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.record import Arguments, Recipe, call, define, dtype_argument, op


def _dtype(b: Builder, kinds: str) -> dict[str, Any]:
    return {"dtype": dtype_argument(b, kinds)} if kinds and b.chance(0.2) else {}


def whole(kinds: str, dtypes: str = "") -> Recipe:
    return lambda b: call(b.operand(kinds), **_dtype(b, dtypes))


def along_axis(kinds: str, dtypes: str = "", keepdim: bool = True) -> Recipe:
    def recipe(b: Builder) -> Arguments:
        x = b.operand(kinds)
        return call(x, b.axis(x.rank), **b.maybe(0.5 if keepdim else 0, keepdim=True), **_dtype(b, dtypes))

    return recipe


def along_axes(kinds: str, dtypes: str = "", everything: tuple[Any, ...] = ()) -> Recipe:
    """`everything` lists the ways in which the op accepts "all axes"."""

    def recipe(b: Builder) -> Arguments:
        x = b.operand(kinds)
        axes = b.pick(everything) if everything and b.chance(0.08) else b.axes(x.rank)
        return call(x, axes, **b.maybe(keepdim=True), **_dtype(b, dtypes))

    return recipe


define("sum", whole("fib", "fi"), 3)
define("mean", whole("f", "f"), 2)
define("prod", whole("fi", "f"))
define("max min any all", whole("fib"))
define("median", whole("fi"))
define("sum.dim_IntList", along_axes("fib", "fi", (None, [])), 4)
define("mean.dim", along_axes("f", "f", (None, [])), 3)
define("amax amin", along_axes("fib", everything=([],)))
define("logsumexp", along_axes("fi"))
define("any.dims all.dims", along_axes("fib", everything=(None,)))
define("any.dim all.dim max.dim min.dim", along_axis("fib"), 2)
define("prod.dim_int", along_axis("fi", "f"))
define("median.dim", along_axis("fi"))
define("cumsum", along_axis("fib", "fi", keepdim=False), 3)
define("cumprod", along_axis("fi", "f", keepdim=False), 2)
define("cummax cummin", along_axis("fi", keepdim=False))
define("logcumsumexp", along_axis("f", keepdim=False))
define("softmax.int log_softmax.int", along_axis("f", "f", keepdim=False), 2)
define("count_nonzero", lambda b: call(x := b.operand(), **b.maybe(dim=b.axis(x.rank))))
define("argmax argmin", lambda b: call(x := b.operand("fi"), **b.maybe(0.7, dim=b.axis(x.rank), keepdim=b.flag())), 2)
define("sort argsort", lambda b: call(x := b.operand("fi"), **b.maybe(0.7, dim=b.axis(x.rank), descending=b.flag())))
define("sort.stable", lambda b: call(x := b.operand("fi"), stable=b.flag(), dim=b.axis(x.rank), descending=b.flag()))
define("var std", lambda b: call(b.operand("f"), **b.maybe(unbiased=False)))
define("var.dim std.dim", lambda b: call(x := b.operand("f"), b.axes(x.rank), **b.maybe(unbiased=False, keepdim=True)))
define("trace", lambda b: call(b.operand("fi", 2, 2)))
define("mse_loss l1_loss", lambda b: call(x := b.operand("f"), b.tensor(x.shape, x.dtype), b.between(0, 2)))
define("frobenius_norm.dim", lambda b: call(x := b.operand("f", 2), b.axes(x.rank, 2), **b.maybe(keepdim=True)))
define("norm.ScalarOpt_dim", lambda b: call(x := b.operand("f"), _order(b), b.axes(x.rank), **b.maybe(keepdim=True)))


def _order(b: Builder) -> Any:
    return b.one_of(2, 2, 2.0, 1, 0, 3, 0.5, -1, float("inf"), float("-inf"))


@op("var.correction std.correction var_mean.correction")
def _(b: Builder) -> Arguments:
    x = b.operand("f")
    return call(x, **b.maybe(0.7, dim=b.axes(x.rank), correction=b.one_of(0, 1, 2, 0.5), keepdim=b.flag()))


@op("topk", 2)
def _(b: Builder) -> Arguments:
    x = b.operand("fi")
    axis = b.axis(x.rank)
    return call(x, b.between(1, _length(x, axis)), axis, **b.maybe(0.4, largest=False))


@op("kthvalue")
def _(b: Builder) -> Arguments:
    x = b.operand("fi")
    axis = b.axis(x.rank)
    return call(x, b.between(1, _length(x, axis)), axis, **b.maybe(keepdim=True))


def _length(x: Value, axis: int) -> int:
    return x.shape[axis] if x.rank else 1


@op("linalg_vector_norm linalg_norm", 2)
def _(b: Builder) -> Arguments:
    x = b.operand("f")
    return call(x, **b.maybe(0.7, ord=_order(b), dim=b.axes(x.rank), keepdim=b.flag()))


@op("linalg_matrix_norm")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 2)
    return call(x, b.one_of(1, -1, float("inf"), float("-inf")), **b.maybe(dim=b.axes(x.rank, 2), keepdim=True))


@op("linalg_matrix_norm.str_ord linalg_norm.ord_str")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 2)
    return call(x, "fro", b.axes(x.rank, 2), **b.maybe(keepdim=True))


@op("cosine_similarity")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 1)
    return call(x, b.partner(x), b.axis(x.rank), **b.maybe(0.3, eps=b.one_of(1e-6, 0.5)))


@op("nll_loss_nd cross_entropy_loss")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 2, 3)
    target = b.indices([x.shape[0], *x.shape[2:]], x.shape[1])
    weight = b.tensor(x.shape[1:2], x.dtype, 1) if b.chance(0.25) else None
    return call(x, target, weight, b.between(0, 2), **b.maybe(0.25, ignore_index=0))
