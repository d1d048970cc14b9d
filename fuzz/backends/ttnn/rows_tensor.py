"""Reductions, layout, indexing, factories and products, and the ttnn call for each."""

import math
from typing import Any

from fuzz.backends.lowering import LoweringTable, Operand, Row, require, slice_bounds
from fuzz.backends.ttnn.calls import CallBuilder, Constant, TTNNCall

ROWS = LoweringTable()
add, row = ROWS.add, ROWS.row


def _reduction(function: str) -> Row:
    def lower(
        tt: CallBuilder, x: Operand, dim: Any = None, keepdim: bool = False, dtype: str | None = None
    ) -> TTNNCall:
        axes = {} if dim in (None, []) else {"dim": dim[0] if isinstance(dim, list) and len(dim) == 1 else dim}
        counts = dtype or (x.kind == "bool" and tt.result.kind != "bool" and function != "argmax")
        operand = tt.cast(x, tt.result.dtype) if counts else x
        return TTNNCall(function, (operand,), axes | ({"keepdim": True} if keepdim else {}))

    return lower


def _variance(function: str) -> Row:
    def lower(tt: CallBuilder, x: Operand, dim: Any = None, unbiased: bool = True, keepdim: bool = False) -> TTNNCall:
        return TTNNCall(function, (x,), {"dim": dim, "keepdim": keepdim, "correction": unbiased})

    return lower


def _scan(function: str) -> Row:
    return lambda tt, x, dim, dtype=None: TTNNCall(function, (tt.cast(x, tt.result.dtype), dim))


def _any_or_all(function: str) -> Row:
    """ttnn cannot reduce bools, so `all` and `any` are the min and the max of zeros and ones."""

    def lower(tt: CallBuilder, x: Operand, dim: int | None = None, keepdim: bool = False) -> TTNNCall:
        require(math.prod(x.shape), "all or any of an empty tensor")
        flags = tt.nez(x if x.kind == "float" else tt.cast(x, "float32"))
        return tt.nez(TTNNCall(function, (flags,), {} if dim is None else {"dim": dim, "keepdim": keepdim}))

    return lower


def _indices(tt: CallBuilder, index: Operand | TTNNCall) -> TTNNCall:
    return tt.typecast(index, Constant("uint32"))


add("sum sum.dim_IntList", _reduction("sum"))
add("mean mean.dim", _reduction("mean"))
add("max amax", _reduction("max"))
add("min amin", _reduction("min"))
add("prod prod.dim_int", _reduction("prod"))
add("argmax", _reduction("argmax"))
add("all all.dim", _any_or_all("min"))
add("any any.dim", _any_or_all("max"))
add("var.dim", _variance("var"))
add("std.dim", _variance("std"))
add("cumsum", _scan("cumsum"))
add("cumprod", _scan("cumprod"))
add("softmax.int", lambda tt, x, dim: tt.softmax(x, dim))
add("topk", lambda tt, x, k, dim=-1, largest=True: tt.topk(x, k, dim, largest))
add("sort", lambda tt, x, dim=-1, descending=False: tt.sort(x, dim, descending))

add("reshape view", lambda tt, x, shape: tt.reshape(x, shape))
add("flatten.using_ints unflatten.int view_as reshape_as", lambda tt, x, *_: tt.reshape(x, tt.result.shape))
add("transpose.int", lambda tt, x, dim0, dim1: tt.transpose(x, dim0, dim1))
add("contiguous detach alias", lambda tt, x, memory_format=None: x)
add("t", lambda tt, x: tt.transpose(x, 0, 1) if x.rank == 2 else x)
add("expand_as", lambda tt, x, other: tt.expand(x, other.shape))
add("mT", lambda tt, x: tt.transpose(x, -2, -1))
add("permute", lambda tt, x, dims: tt.permute(x, dims))
add("squeeze squeeze.dim squeeze.dims", lambda tt, x, *dim: tt.squeeze(x, *dim))
add("unsqueeze", lambda tt, x, dim: tt.unsqueeze(x, dim))
add("expand", lambda tt, x, size: tt.expand(x, size))
add("repeat", lambda tt, x, repeats: tt.repeat(x, repeats))
add("cat", lambda tt, tensors, dim=0: tt.concat(tt.promoted(*tensors), dim))
add("stack", lambda tt, tensors, dim=0: tt.stack(tt.promoted(*tensors), dim))
add("split.Tensor split_with_sizes", lambda tt, x, size, dim=0: tt.split(x, size, dim))
add("chunk", lambda tt, x, chunks, dim=0: tt.chunk(x, chunks, dim))
add("roll", lambda tt, x, shifts, dims=(): tt.roll(x, shifts, dims) if dims else tt.roll(x, shifts[0]))
add("tril", lambda tt, x, diagonal=0: tt.tril(x, diagonal=diagonal))
add("triu", lambda tt, x, diagonal=0: tt.triu(x, diagonal=diagonal))
add("select.int", lambda tt, x, dim, index: TTNNCall("[]", (x, (*[slice(None)] * (dim % x.rank), index))))
add("narrow", lambda tt, x, dim, start, length: _slice(tt, x, dim, start, start % max(1, x.shape[dim]) + length))
add("gather", lambda tt, x, dim, index: tt.gather(x, dim, _indices(tt, index)))
add("scatter.src", lambda tt, x, dim, index, src: tt.scatter(x, dim, index, src))
add("scatter_add", lambda tt, x, dim, index, src: tt.scatter_add(x, dim, index, src))

add("zeros_like", lambda tt, x, dtype=None: tt.zeros_like(x, dtype=tt.dtype(tt.result.dtype)))
add("ones_like", lambda tt, x, dtype=None: tt.ones_like(x, dtype=tt.dtype(tt.result.dtype)))
add("zeros", lambda tt, size, dtype=None, **_: tt.zeros(size, **tt.placed(tt.result.dtype)))
add("ones", lambda tt, size, dtype=None, **_: tt.ones(size, **tt.placed(tt.result.dtype)))
add("new_zeros", lambda tt, x, size, **_: tt.zeros(size, **tt.placed(tt.result.dtype)))
add("new_ones", lambda tt, x, size, **_: tt.ones(size, **tt.placed(tt.result.dtype)))
add(
    "full", lambda tt, size, value, dtype=None, **_: tt.full(size, _fill_value(tt, value), **tt.placed(tt.result.dtype))
)
add(
    "full_like",
    lambda tt, x, value, dtype=None: tt.full_like(x, _fill_value(tt, value), dtype=tt.dtype(tt.result.dtype)),
)

add("matmul mm bmm", lambda tt, x, y: tt.matmul(x, y))
add("linear", lambda tt, x, weight, bias=None: tt.linear(x, weight, bias=bias, transpose_b=weight.rank > 1))
add("addmm", lambda tt, x, a, b, beta=1.0, alpha=1.0: tt.addmm(x, a, b, alpha=alpha, beta=beta))
add("outer", lambda tt, x, y: tt.outer(x, y))


def _fill_value(tt: CallBuilder, value: Any) -> Any:
    require(math.isfinite(value) or tt.result.kind == "float", "an infinite integer")
    return float(value) if tt.result.kind == "float" else int(bool(value) if tt.result.kind == "bool" else value)


def _slice(tt: CallBuilder, x: Operand, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> TTNNCall:
    starts, ends, steps = [0] * x.rank, list(x.shape), [1] * x.rank
    (starts[dim], ends[dim]), steps[dim] = slice_bounds(x.shape[dim], start, end), step
    return tt.slice(x, starts, ends, steps)


@row("repeat_interleave.self_int")
def _(tt: CallBuilder, x: Operand, repeats: int, dim: int | None = None) -> TTNNCall:
    return tt.repeat_interleave(tt.reshape(x, [-1]) if dim is None else x, repeats, dim or 0)


@row("arange arange.start arange.start_step")
def _(tt: CallBuilder, *bounds: Any, **_: Any) -> TTNNCall:
    require(all(bound == int(bound) for bound in bounds), "arange with fractions")
    start, end, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1)[:3]
    return tt.arange(int(start), int(end), int(step), **tt.placed(tt.result.dtype))


@row("pad")
def _(tt: CallBuilder, x: Operand, pad: list[int], mode: str = "constant", value: Any = None) -> TTNNCall:
    require(mode == "constant" and min(pad) >= 0, "padding that reflects, repeats or crops")
    pairs = [(pad[index], pad[index + 1]) for index in range(0, len(pad), 2)]
    return tt.pad(x, [(0, 0)] * (x.rank - len(pairs)) + pairs[::-1], _fill_value(tt, value or 0))


@row("embedding")
def _(tt: CallBuilder, weight: Operand, indices: Operand, padding_idx: int = -1, *_: bool) -> TTNNCall:
    """torch's other arguments change only the gradient."""
    return tt.embedding(_indices(tt, indices), weight)


@row("index.Tensor")
def _(tt: CallBuilder, x: Operand, indices: list[Operand | None]) -> TTNNCall:
    """The indexed axes become one, from which `gather` takes whole rows."""
    integer_indices = [index for index in indices if index and index.dtype.startswith("int")]
    require(len(integer_indices) == len(indices), "a mask, or an index that skips an axis")
    require(math.prod(tt.result.shape), "an index that takes nothing")
    flat_index: Any = None
    for index, size in zip(integer_indices, x.shape, strict=False):
        non_negative = tt.add(index, tt.multiply(tt.ltz(index), size))
        flat_index = non_negative if flat_index is None else tt.add(tt.multiply(flat_index, size), non_negative)
    width = math.prod(x.shape[len(integer_indices) :])
    flat_indices = tt.repeat(tt.reshape(flat_index, [-1, 1]), [1, width])
    return tt.reshape(tt.gather(tt.reshape(x, [-1, width]), 0, _indices(tt, flat_indices)), tt.result.shape)


@row("dropout")
def _(tt: CallBuilder, x: Operand, p: float, train: bool) -> Operand:
    require(not train or not p, "dropout in training")
    return x


add("slice.Tensor", _slice)
