"""Matrix products, einsum, attention and recurrent layers."""

import math
from typing import Any

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.record import Arguments, Recipe, call, define, op


def _scales(b: Builder, x: Value) -> dict[str, Any]:
    return b.maybe(0.3, beta=b.scalar(x, promote=False), alpha=b.scalar(x, promote=False))


def _right(b: Builder, x: Value, batch: list[int]) -> Value:
    return b.tensor([*batch, x.shape[-1], b.size()], x.dtype, 0.6)


@op("matmul", 5)
def _(b: Builder) -> Arguments:
    x = b.operand("f" if b.chance(0.9) else "fi", 1)
    batch = b.broadcast(x.shape[:-2]) if b.flag() else []
    if b.chance(0.25):
        inner = x.shape[-2:][0]
        return call(b.tensor([inner] if b.chance(0.2) else [*batch, b.size(), inner], x.dtype, 0.6), x)
    return call(x, b.tensor(x.shape[-1:], x.dtype) if b.chance(0.15) else _right(b, x, batch))


@op("linear", 4)
def _(b: Builder) -> Arguments:
    x, width = b.operand("f", 1), b.size()
    bias = [b.tensor([width] if b.chance(0.9) else [1], x.dtype, 0.85)] if b.chance(0.6) else []
    return call(x, b.tensor([width, x.shape[-1]] if b.chance(0.95) else x.shape[-1:], x.dtype, 0.85), *bias)


define("mm", lambda b: call(x := b.operand("fi", 2, 2), _right(b, x, [])))
define("bmm", lambda b: call(x := b.operand("fi", 3, 3), _right(b, x, x.shape[:1])))
define("mv", lambda b: call(x := b.operand("f", 2, 2), b.tensor(x.shape[-1:], x.dtype)))
define("dot", lambda b: call(x := b.operand("fi", 1, 1), b.tensor(x.shape, x.dtype)))
define("outer", lambda b: call(x := b.operand("fi", 1, 1), b.tensor([b.size()], x.dtype)))
define("linalg_vecdot", lambda b: call(x := b.operand("f", 1), b.partner(x), **b.maybe(dim=b.axis(x.rank))))


def _added_product(rank: int) -> Recipe:
    def recipe(b: Builder) -> Arguments:
        x = b.operand("f", rank, rank)
        y = _right(b, x, x.shape[:-2])
        bias = b.tensor(b.broadcast([*x.shape[:-1], y.shape[-1]], widen=False), x.dtype, 0.7)
        return call(bias, x, y, **_scales(b, x))

    return recipe


define("addmm", _added_product(2), 2)
define("baddbmm", _added_product(3))


def _norm_order(b: Builder) -> float:
    return b.pick((2.0, 2.0, 1.0, 0.0, 0.5, 3.0, math.inf))


define("pdist", lambda b: call(b.operand("f", 2, 2), _norm_order(b)))


@op("cdist")
def _(b: Builder) -> Arguments:
    x = b.operand("f", 2, 4)
    other = b.tensor([*b.broadcast(x.shape[:-2]), b.size(), x.shape[-1]], x.dtype)
    return call(x, other, _norm_order(b), *b.maybe_positional(0.3, b.between(1, 2)))


@op("cross linalg_cross")
def _(b: Builder) -> Arguments:
    shape = b.shape(1, 3)
    axis = b.axis(len(shape))
    shape[axis] = 3
    return call(x := b.tensor(shape, b.dtype("f"), 0), b.tensor(shape, x.dtype), dim=axis)


@op("einsum", 3)
def _(b: Builder) -> Arguments:
    x = b.operand("f", 1, 4)
    sizes = dict(zip("abcd", x.shape, strict=False)) | {"e": b.size(), "f": b.size()}
    own = "abcd"[: x.rank]
    terms, operands = [own], [x]
    for _ in range(b.one_of(1, 1, 1, 0, 2)):
        terms.append("".join(b.shuffled(own + "ef")[: b.between(1, 3)]))
        operands.append(b.tensor([sizes[letter] for letter in terms[-1]], x.dtype))
    result = "".join(b.shuffled(sorted(set("".join(terms))))[: b.between(0, 3)])
    equation = ",".join(terms) + (f"->{result}" if b.chance(0.9) else "")
    if "->" in equation and result.startswith("a") and equation.count("a") == 2 and b.flag():
        equation = equation.replace("a", "...")
    return call(equation, operands)


@op("scaled_dot_product_attention", 2)
def _(b: Builder) -> Arguments:
    query, length = b.operand("f", 2, 4), b.between(1, 4)
    batch = query.shape[:-2]
    grouped = bool(batch) and b.chance(0.15)
    heads = [*batch[:-1], b.one_of(1, max(1, batch[-1] // 2))] if grouped else batch
    key = b.tensor([*heads, length, query.shape[-1]], query.dtype, 0.2)
    value = b.tensor([*heads, length, query.shape[-1] if b.flag() else b.size()], query.dtype, 0.2)
    options = b.maybe(0.3, scale=b.one_of(0.5, 1.0, 2.0)) | b.maybe(grouped, enable_gqa=True)
    style, scores = b.between(0, 3), [*(batch if b.flag() else []), query.shape[-2], length]
    if style == 1:
        options["is_causal"] = True
    elif style == 2:
        options["attn_mask"] = b.tensor(scores, query.dtype)
    elif style == 3:
        allowed = b.random.random(scores) < 0.6
        allowed[..., 0] = True  # a row that attends to nothing has no defined result
        options["attn_mask"] = b.literal(allowed, "bool", 0.5)
    return call(query, key, value, **options)


def _recurrent(gates: int) -> Recipe:
    def recipe(b: Builder) -> Arguments:
        x, hidden, has_biases = b.operand("f", 3, 3), b.between(1, 3), b.flag()
        bidirectional, batch_first = b.chance(0.3), b.flag()
        directions = 2 if bidirectional else 1
        widths = [x.shape[2]]  # of each layer's input
        if b.chance(0.2):
            widths.append(hidden * directions)
        weights: list[Value] = []
        for width in widths:
            shapes = [[gates * hidden, width], [gates * hidden, hidden]]
            if has_biases:
                shapes += [[gates * hidden]] * 2
            weights += [b.tensor(shape, x.dtype, 1) for shape in shapes * directions]
        shape = [directions * len(widths), x.shape[0 if batch_first else 1], hidden]
        state = b.tensor(shape, x.dtype)
        initial = [state, b.tensor(shape, x.dtype)] if gates == 4 else state  # an LSTM also has a cell state
        dropout = b.one_of(0.0, 0.0, 0.1)
        return call(x, initial, weights, has_biases, len(widths), dropout, False, bidirectional, batch_first)

    return recipe


define("lstm.input", _recurrent(4))
define("gru.input", _recurrent(3))
define("rnn_tanh.input rnn_relu.input", _recurrent(1))
