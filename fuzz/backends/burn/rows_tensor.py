"""Reductions, layout, indexing and factories, as a Burn user writes them."""

from typing import Any

from fuzz.backends.burn.program import Program, scalar
from fuzz.backends.burn.rows import SINCE
from fuzz.backends.lowering import Operand, Row, require, slice_bounds

add, row = SINCE[13].add, SINCE[13].row


def _counted(p: Program, x: Operand, method: str) -> Operand:
    """In the kind that torch reduces it in."""
    if method in ("any", "all", "argmax", "argmin"):
        return x
    require(p.result.kind != "bool", f"{method} of bools")
    return p.to(x, p.result.kind)


def _whole(method: str) -> Row:
    """The result is left as Burn gives it: a reshape here would hide a fault in the reduction's own shape."""
    return lambda p, x, dtype=None: p.call(method, _counted(p, x, method), rank=0, kind=p.result.kind)


def _along(method: str) -> Row:
    def lower(p: Program, x: Operand, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Operand:
        name = method if method.startswith(("arg", "var")) else f"{method}_dim"
        y = _counted(p, x, method)
        if dim is None and method.startswith("arg"):
            require(not keepdim, "an index into all axes that keeps them")
            y, dim = p.call("flatten", y, 0, max(0, x.rank - 1), rank=1), 0
        axes = [dim] if isinstance(dim, int) else dim or list(range(max(1, x.rank)))
        require(len(axes) == 1 or not method.startswith("var"), "a variance over several axes")
        for axis in axes:
            y = p.call(name, y, p.axis(y, axis), kind=p.result.kind)
        for axis in [] if keepdim else sorted((each % max(1, y.rank) for each in axes), reverse=True):
            y = p.dropped(y, axis)
        return y

    return lower


def _with_indices(method: str) -> Row:
    def lower(p: Program, x: Operand, dim: int, keepdim: bool = False) -> list[Operand]:
        require(x.kind == "float" or (x.kind == "int" and "median" not in method), f"{method} of this kind")
        results = p.call_for(2, method, x, p.axis(x, dim))
        return results if keepdim else [p.dropped(each, dim) for each in results]

    return lower


def _variance(p: Program, x: Operand, dim: Any = None, unbiased: bool = True, keepdim: bool = False) -> Any:
    return _along("var" if unbiased else "var_bias")(p, x, dim, keepdim)


def _scan(method: str) -> Row:
    return lambda p, x, dim, dtype=None: p.call(method, p.to(x, p.result.kind), p.axis(x, dim))


def _reshaped(p: Program, x: Operand, *_: Any) -> Operand:
    require(0 not in p.result.shape, "a reshape to an empty shape, as 0 there keeps an axis")
    return p.call("reshape", x, p.result.shape or [1], rank=p.result.rank)


for _name in ("sum", "mean", "prod", "max", "min", "any", "all"):
    add(_name, _whole(_name))
add("sum.dim_IntList", _along("sum"))
add("mean.dim", _along("mean"))
add("prod.dim_int", _along("prod"))
add("amax", _along("max"))
add("amin", _along("min"))
add("any.dim", _along("any"))
add("all.dim", _along("all"))
add("argmax", _along("argmax"))
add("argmin", _along("argmin"))
add("max.dim", _with_indices("max_dim_with_indices"))
add("min.dim", _with_indices("min_dim_with_indices"))
add("var.dim", _variance)
add("softmax.int", lambda p, x, dim: p.call("softmax", x, p.axis(x, dim)))
add("log_softmax.int", lambda p, x, dim: p.call("log_softmax", x, p.axis(x, dim)))
add(
    "sort",
    lambda p, x, dim=-1, descending=False: p.call_for(
        2, f"sort{'_descending' * descending}_with_indices", x, p.axis(x, dim)
    ),
)
add("argsort", lambda p, x, dim=-1, descending=False: p.call(f"argsort{'_descending' * descending}", x, p.axis(x, dim)))
SINCE[21].add("median.dim", _with_indices("median_with_indices"))
SINCE[21].add("cumsum", _scan("cumsum"))
SINCE[21].add("cumprod", _scan("cumprod"))
SINCE[21].add("cummax", lambda p, x, dim: [_scan("cummax")(p, x, dim), None])  # Burn gives no indices
SINCE[21].add("cummin", lambda p, x, dim: [_scan("cummin")(p, x, dim), None])

add("reshape view unflatten.int squeeze squeeze.dims", _reshaped)
add("t mT", lambda p, x: p.call("transpose" if x.rank > 1 else "clone", x))
add("transpose.int", lambda p, x, dim0, dim1: p.call("swap_dims", x, p.axis(x, dim0), p.axis(x, dim1)))
add("permute", lambda p, x, dims: p.call("permute", x, dims or [0]))
add("flip", lambda p, x, dims: p.call("flip", x, len(dims), dims))
add("expand", lambda p, x, size: p.call("expand", x, p.result.shape or [1], rank=p.result.rank))
add(
    "narrow", lambda p, x, dim, start, length: p.call("narrow", x, p.axis(x, dim), start % max(1, x.shape[dim]), length)
)
add("chunk", lambda p, x, chunks, dim=0: p.call_for(p.count, "chunk", x, chunks, p.axis(x, dim)))
add("tril", lambda p, x, diagonal=0: p.call("tril", _indexable(p, x, 99), diagonal))
add("triu", lambda p, x, diagonal=0: p.call("triu", _indexable(p, x, 99), diagonal))
add("index_select", lambda p, x, dim, index: p.call("select", _indexable(p, x), p.axis(x, dim), index))
add(
    "index_add",
    lambda p, x, dim, index, source: p.call(
        "select_assign", _indexable(p, x, 99), p.axis(x, dim), index, source, "add"
    ),
)
add("zeros_like", lambda p, x: p.call("zeros_like", _indexable(p, x, 21 if x.kind != "float" else 0, "int")))
add("ones_like", lambda p, x: p.call("ones_like", _indexable(p, x, 21 if x.kind != "float" else 0, "int")))
SINCE[21].add("movedim.int", lambda p, x, source, destination: p.call("movedim", x, [source], [destination]))
SINCE[21].add("split.Tensor", lambda p, x, size, dim=0: p.call_for(p.count, "split", x, size, p.axis(x, dim)))
SINCE[21].add(
    "split_with_sizes", lambda p, x, sizes, dim=0: p.call_for(p.count, "split_with_sizes", x, sizes, p.axis(x, dim))
)
SINCE[21].add("unfold", lambda p, x, dim, size, step: p.call("unfold", x, p.axis(x, dim), size, step, rank=x.rank + 1))
SINCE[21].add("repeat", lambda p, x, repeats: p.call("repeat", p.raised(x, len(repeats)), repeats or [1]))


def _indexable(p: Program, x: Operand, since: int = 21, lacking: str = "") -> Operand:
    """Bool tensors, and those of the `lacking` kind, have the method only from this release on."""
    require(x.kind not in ("bool", lacking) or p.minor >= since, f"this op on {x.kind} tensors")
    return x


@row("topk")
def _(p: Program, x: Operand, k: int, dim: int = -1) -> list[Operand]:
    return p.call_for(2, "topk_with_indices", x, k, p.axis(x, dim))


@row("flatten.using_ints")
def _(p: Program, x: Operand, start_dim: int = 0, end_dim: int = -1) -> Operand:
    return p.call("flatten", x, p.axis(x, start_dim), p.axis(x, end_dim), rank=p.result.rank)


@row("squeeze.dim")
def _(p: Program, x: Operand, dim: int) -> Operand:
    return p.dropped(x, dim) if p.result.rank < x.rank and x.rank > 1 else p.call("clone", x)


@row("unsqueeze")
def _(p: Program, x: Operand, dim: int) -> Operand:
    return p.call("unsqueeze_dim", x, p.axis(x, dim, 1), rank=x.rank + 1) if x.rank else p.call("clone", x)


@row("cat")
def _(p: Program, tensors: list[Operand], dim: int = 0) -> Operand:
    require(len({each.rank for each in tensors}) == 1, "joining unequal ranks")
    first, *rest = p.aligned(*tensors)
    return p.call("cat", first, p.axis(first, dim), *rest)


@row("stack")
def _(p: Program, tensors: list[Operand], dim: int = 0) -> Operand:
    first, *rest = p.aligned(*tensors)
    return (
        p.call("stack", first, p.axis(first, dim, 1), *rest, rank=first.rank + 1)
        if first.rank
        else p.call("cat", first, 0, *rest)
    )


def _window(p: Program, x: Operand, dim: int, start: Any, end: Any, step: int) -> list[list[int]]:
    require(step == 1 or p.minor >= 21, "a slice with a step")
    window = [[0, size, 1] for size in x.shape]
    window[dim] = [*slice_bounds(x.shape[dim], start, end), step]
    return window


@row("slice.Tensor")
def _(p: Program, x: Operand, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Operand:
    return p.call("slice", x, _window(p, x, dim, start, end, step))


@row("slice_scatter")
def _(p: Program, x: Operand, src: Operand, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Operand:
    return p.call("slice_assign", x, _window(p, x, dim, start, end, step), src)


@row("select.int")
def _(p: Program, x: Operand, dim: int, index: int) -> Operand:
    return p.dropped(p.call("narrow", x, p.axis(x, dim), index % x.shape[dim], 1), dim)


def _same_elsewhere(x: Operand, dim: int, index: Operand) -> None:
    sizes = enumerate(zip(x.shape, index.shape, strict=False))
    require(
        x.rank and all(a == b for axis, (a, b) in sizes if axis != dim % x.rank),
        "an index that is smaller on other axes",
    )


@row("gather")
def _(p: Program, x: Operand, dim: int, index: Operand) -> Operand:
    _same_elsewhere(x, dim, index)
    return p.call("gather", _indexable(p, x), p.axis(x, dim), index)


@row("scatter_add")
def _(p: Program, x: Operand, dim: int, index: Operand, src: Operand) -> Operand:
    _same_elsewhere(x, dim, index)
    require(index.shape == src.shape, "a source that is larger than its index")
    return p.call("scatter", _indexable(p, x, 99), p.axis(x, dim), index, src, "add")


@SINCE[21].row("pad")
def _(p: Program, x: Operand, pad: list[int], mode: str = "constant", value: Any = None) -> Operand:
    require(
        mode != "circular" and min(pad) >= 0 and x.kind != "bool", "padding that wraps round, crops, or is of bools"
    )
    pairs = [[0, 0]] * (x.rank - len(pad) // 2) + [pad[index : index + 2] for index in range(0, len(pad), 2)][::-1]
    if mode == "constant":
        return p.call("pad_constant", x, pairs, scalar(value or 0, "float"))
    return p.call("pad_reflect" if mode == "reflect" else "pad_edge", x, pairs)


@row("full")
def _full(p: Program, size: list[int], value: Any, dtype: Any = None) -> Operand:
    require(p.result.kind != "bool", "a factory of bools")
    return p.call(f"full_{p.result.kind}", size or [1], scalar(value, p.result.kind))


add("zeros", lambda p, size, dtype=None: _full(p, size, 0))
add("ones", lambda p, size, dtype=None: _full(p, size, 1))
