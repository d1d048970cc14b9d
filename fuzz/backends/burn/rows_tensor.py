"""Reductions, layout, indexing and factories, as a Burn user writes them."""

import math
from typing import Any

from fuzz.backends.burn.program import ProgramBuilder, scalar, through_ints
from fuzz.backends.burn.rows import SINCE
from fuzz.backends.lowering import Operand, Row, require, slice_bounds

add, row = SINCE[13].add, SINCE[13].row


def _cast_for_reduction(p: ProgramBuilder, x: Operand, method: str) -> Operand:
    """Casts to the kind in which torch does this reduction."""
    if method in ("any", "all", "argmax", "argmin"):
        return x
    require(p.result.kind != "bool", f"{method} that gives bools")
    return p.to(x, p.result.kind)


def _whole(method: str) -> Row:
    """The result is left as Burn gives it: a reshape here would hide a fault in the reduction's own shape."""
    return lambda p, x, dtype=None: p.call(method, _cast_for_reduction(p, x, method), rank=0, kind=p.result.kind)


def _along(method: str) -> Row:
    def lower(p: ProgramBuilder, x: Operand, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Operand:
        name = method if method.startswith(("arg", "var")) else f"{method}_dim"
        y = _cast_for_reduction(p, x, method)
        if dim is None and method.startswith("arg"):
            found = p.call(name, p.call("flatten", y, 0, max(0, x.rank - 1), rank=1), 0, kind="int")
            return p.unsqueezed_to(found, p.result.rank)
        axes = [dim] if isinstance(dim, int) else dim or list(range(max(1, x.rank)))
        for axis in axes:
            y = p.call(name, y, p.axis(y, axis), kind=p.result.kind)
        for axis in [] if keepdim else sorted((axis % max(1, y.rank) for axis in axes), reverse=True):
            y = p.squeezed(y, axis)
        return y

    return lower


def _with_indices(method: str) -> Row:
    def lower(p: ProgramBuilder, x: Operand, dim: int, keepdim: bool = False) -> list[Operand]:
        require(x.kind == "float" or (x.kind == "int" and "median" not in method), f"{method} of this kind")
        results = p.call_for(2, method, x, p.axis(x, dim))
        return results if keepdim else [p.squeezed(result, dim) for result in results]

    return lower


def _variance(p: ProgramBuilder, x: Operand, dim: Any = None, unbiased: bool = True, keepdim: bool = False) -> Any:
    method = "var" if unbiased else "var_bias"
    axes = [axis % max(1, x.rank) for axis in ([dim] if isinstance(dim, int) else dim or range(max(1, x.rank)))]
    if len(axes) == 1:
        return _along(method)(p, x, dim, keepdim)
    others = [axis for axis in range(x.rank) if axis not in axes]
    sizes = [math.prod(x.shape[axis] for axis in group) for group in (others, axes)]
    return _reshaped(p, p.call(method, p.reshaped(p.call("permute", x, others + axes), sizes), 1))


def _softmax(method: str) -> Row:
    return lambda p, x, dim, dtype=None: p.call(method, p.to(x, "float"), p.axis(x, dim))


def _like(method: str) -> Row:
    return lambda p, x, dtype=None: p.call(method, _indexable(p, p.to(x, p.result.kind), lacking="int"))


def _scan(method: str) -> Row:
    return lambda p, x, dim, dtype=None: p.call(method, p.to(x, p.result.kind), p.axis(x, dim))


def _reshaped(p: ProgramBuilder, x: Operand, *_: Any) -> Operand:
    return p.reshaped(x, p.result.shape)


for _name in ("sum", "mean", "prod", "any", "all"):
    add(_name, _whole(_name))
for _name in ("max", "min"):
    add(_name, through_ints(_whole(_name)))
    add(f"a{_name}", through_ints(_along(_name)))
    add(f"{_name}.dim", through_ints(_with_indices(f"{_name}_dim_with_indices")))
add("sum.dim_IntList", _along("sum"))
add("mean.dim", _along("mean"))
add("prod.dim_int", _along("prod"))
add("any.dim", _along("any"))
add("all.dim", _along("all"))
add("argmax", _along("argmax"))
add("argmin", _along("argmin"))
add("var.dim", _variance)
add("softmax.int", _softmax("softmax"))
add("log_softmax.int", _softmax("log_softmax"))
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
add("tril", through_ints(lambda p, x, diagonal=0: p.call("tril", x, diagonal)))
add("triu", through_ints(lambda p, x, diagonal=0: p.call("triu", x, diagonal)))
add("index_select", lambda p, x, dim, index: p.call("select", _indexable(p, x), p.axis(x, dim), index))
add(
    "index_add",
    through_ints(lambda p, x, dim, index, source: p.call("select_assign", x, p.axis(x, dim), index, source, "add")),
)
add("zeros_like", _like("zeros_like"))
add("ones_like", _like("ones_like"))
SINCE[21].add("movedim.int", lambda p, x, source, destination: p.call("movedim", x, [source], [destination]))
SINCE[21].add("split.Tensor", lambda p, x, size, dim=0: p.call_for(p.count, "split", x, size, p.axis(x, dim)))
SINCE[21].add(
    "split_with_sizes", lambda p, x, sizes, dim=0: p.call_for(p.count, "split_with_sizes", x, sizes, p.axis(x, dim))
)
SINCE[21].add("unfold", lambda p, x, dim, size, step: p.call("unfold", x, p.axis(x, dim), size, step, rank=x.rank + 1))
SINCE[21].add("repeat", lambda p, x, repeats: p.call("repeat", p.unsqueezed_to(x, len(repeats)), repeats or [1]))


def _indexable(p: ProgramBuilder, x: Operand, lacking: str = "") -> Operand:
    """Bool tensors, and those of the `lacking` kind, have the method only from 0.21 on."""
    require(x.kind not in ("bool", lacking) or p.minor >= 21, f"this op on {x.kind} tensors")
    return x


@row("sort")
def _(p: ProgramBuilder, x: Operand, dim: int = -1, descending: bool = False) -> list[Operand]:
    return p.call_for(2, "sort_descending_with_indices" if descending else "sort_with_indices", x, p.axis(x, dim))


@row("argsort")
def _(p: ProgramBuilder, x: Operand, dim: int = -1, descending: bool = False) -> Operand:
    return p.call("argsort_descending" if descending else "argsort", x, p.axis(x, dim))


@row("topk")
def _(p: ProgramBuilder, x: Operand, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> list[Operand]:
    require(sorted, "an unsorted topk")
    if largest:
        return p.call_for(2, "topk_with_indices", x, k, p.axis(x, dim))
    return [p.cropped(result, p.result.shape) for result in p.call_for(2, "sort_with_indices", x, p.axis(x, dim))]


@row("flatten.using_ints")
def _(p: ProgramBuilder, x: Operand, start_dim: int = 0, end_dim: int = -1) -> Operand:
    return p.call("flatten", x, p.axis(x, start_dim), p.axis(x, end_dim), rank=p.result.rank)


@row("squeeze.dim")
def _(p: ProgramBuilder, x: Operand, dim: int) -> Operand:
    return p.squeezed(x, dim) if p.result.rank < x.rank and x.rank > 1 else p.call("clone", x)


@row("unsqueeze")
def _(p: ProgramBuilder, x: Operand, dim: int) -> Operand:
    return p.call("unsqueeze_dim", x, p.axis(x, dim, 1), rank=x.rank + 1) if x.rank else p.call("clone", x)


@row("cat")
def _(p: ProgramBuilder, tensors: list[Operand], dim: int = 0) -> Operand:
    require(len({tensor.rank for tensor in tensors}) == 1, "concatenating tensors of different ranks")
    first, *rest = p.aligned(*tensors)
    return p.call("cat", first, p.axis(first, dim), *rest)


@row("stack")
def _(p: ProgramBuilder, tensors: list[Operand], dim: int = 0) -> Operand:
    first, *rest = p.aligned(*tensors)
    return (
        p.call("stack", first, p.axis(first, dim, 1), *rest, rank=first.rank + 1)
        if first.rank
        else p.call("cat", first, 0, *rest)
    )


def _window(p: ProgramBuilder, x: Operand, dim: int, start: Any, end: Any, step: int) -> list[list[int]]:
    require(step == 1 or p.minor >= 21, "a slice with a step")
    window = [[0, size, 1] for size in x.shape]
    window[dim] = [*slice_bounds(x.shape[dim], start, end), step]
    return window


@row("slice.Tensor")
def _(p: ProgramBuilder, x: Operand, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Operand:
    return p.call("slice", x, _window(p, x, dim, start, end, step))


@row("slice_scatter")
def _(
    p: ProgramBuilder, x: Operand, src: Operand, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Operand:
    return p.call("slice_assign", x, _window(p, x, dim, start, end, step), src)


@row("select.int")
def _(p: ProgramBuilder, x: Operand, dim: int, index: int) -> Operand:
    return p.squeezed(p.call("narrow", x, p.axis(x, dim), index % x.shape[dim], 1), dim)


def _reached(x: Operand, dim: int, index: Operand) -> list[int]:
    """The part of `x` that an index reaches. Burn wants them equal on the other axes, where torch takes less."""
    require(x.rank == index.rank > 0, "an index of another rank, or of none")
    return [x.shape[axis] if axis == dim % x.rank else size for axis, size in enumerate(index.shape)]


@row("gather")
def _(p: ProgramBuilder, x: Operand, dim: int, index: Operand) -> Operand:
    return p.call("gather", p.cropped(_indexable(p, x), _reached(x, dim, index)), p.axis(x, dim), index)


@row("scatter_add")
@through_ints
def _(p: ProgramBuilder, x: Operand, dim: int, index: Operand, src: Operand) -> Operand:
    part = _reached(x, dim, index)
    require(src.rank == index.rank, "a source of another rank than its index")
    added = p.call("scatter", p.cropped(x, part), p.axis(x, dim), index, p.cropped(src, index.shape), "add")
    return added if part == x.shape else p.call("slice_assign", x, [[0, size, 1] for size in part], added)


@SINCE[21].row("pad")
def _(p: ProgramBuilder, x: Operand, pad: list[int], mode: str = "constant", value: Any = None) -> Any:
    pairs = [[0, 0]] * (x.rank - len(pad) // 2) + [pad[index : index + 2] for index in range(0, len(pad), 2)][::-1]
    if mode == "circular":
        return _wrapped(p, x, pairs)
    return _padded(p, x, pairs, mode, bool(value) if x.kind == "bool" else value or 0)


@through_ints
def _padded(p: ProgramBuilder, x: Operand, pairs: list[list[int]], mode: str, value: Any) -> Operand:
    added = [[max(0, width) for width in pair] for pair in pairs]
    if mode == "constant":
        padded = p.call("pad_constant", x, added, scalar(value, "float"))
    else:
        padded = p.call("pad_reflect" if mode == "reflect" else "pad_edge", x, added)
    return padded if added == pairs else p.cropped(padded, p.result.shape, [max(0, -before) for before, _ in pairs])


def _wrapped(p: ProgramBuilder, x: Operand, pairs: list[list[int]]) -> Operand:
    require(min(map(min, pairs)) >= 0, "circular padding with a negative width")
    for axis, (before, after) in enumerate(pairs):
        size = x.shape[axis]
        ahead = [p.call("narrow", x, axis, size - before, before)] if before else []
        behind = [p.call("narrow", x, axis, 0, after)] if after else []
        parts = [*ahead, x, *behind]
        x = p.call("cat", parts[0], axis, *parts[1:]) if ahead or behind else x
    return p.call("clone", x)


@row("full")
def _full(p: ProgramBuilder, size: list[int], value: Any, dtype: Any = None) -> Operand:
    if p.result.kind == "bool":
        return p.to(p.full(size, bool(value), "int"), "bool")
    return p.full(size, value, p.result.kind)


add("zeros", lambda p, size, dtype=None: _full(p, size, 0))
add("ones", lambda p, size, dtype=None: _full(p, size, 1))
