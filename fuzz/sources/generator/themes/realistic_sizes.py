"""Cases with the sizes of real models: weights that are worth compressing, wide axes, many operands, an image."""

from dataclasses import replace

import numpy as np

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.record import apply
from fuzz.sources.generator.table.spatial import conv_transpose_name

_WIDTHS = (8, 16, 16, 24, 32, 32, 40, 64, 10, 33)
_WIDE = (1, 1, 2, 3, 8, 64, 77, 197, 256, 384, 768, 3072)
_VOCABULARIES = (30522, 32768, 50257, 65537)  # near the limits of 16-bit integers


def layer_with_weights(b: Builder) -> None:
    b.profile = replace(b.profile, max_elements=2**13)
    inner, outer, dtype, style = b.pick(_WIDTHS), b.pick(_WIDTHS), b.dtype("f"), b.between(0, 6)
    bias = b.maybe_positional(0.5, _weights(b, [outer], dtype))
    if style < 3:
        x, weight = b.tensor([b.between(1, 2), inner], dtype, 0), _weights(b, [outer, inner], dtype)
        y = b.add("linear", x, weight, *bias)
        if b.chance(0.15):  # tied, as an embedding and the last layer are
            b.add("matmul", y, weight)
    elif style == 3:
        b.add("matmul", b.tensor([b.between(1, 2), inner], dtype, 0), _weights(b, [inner, outer], dtype))
    elif style == 4:
        b.add("embedding", _weights(b, [inner, outer], dtype), b.literal(b.random.integers(0, inner, 4), "int64", 0))
    else:
        axes, inner, outer = b.between(1, 2), min(inner, 24), outer if bias else min(outer, 16)
        window, x = [b.one_of(1, 3)] * axes, b.tensor([1, inner, *[3] * axes], dtype, 0)
        if b.chance(0.3):
            b.add(conv_transpose_name(axes), x, _weights(b, [inner, outer, *window], dtype), *bias)
        elif b.chance(0.3):
            b.add(f"conv{axes}d", x, _weights(b, [inner, 1, *window], dtype), groups=inner)
        else:
            b.add(f"conv{axes}d", x, _weights(b, [outer, inner, *window], dtype), *bias)
    if b.chance(0.15):
        apply(b, "batch_norm", b.results[-1])


def _weights(b: Builder, shape: list[int], dtype: str) -> Value:
    """Values like trained weights: small, perhaps with a dead channel, an outlier, one sign or few distinct values."""
    values, style = (b.random.normal(size=shape) * 64).round() / 2 ** b.one_of(6, 8, 8, 12), b.between(0, 9)
    if style == 0:
        values[b.between(0, shape[0] - 1)] = b.one_of(0, 0, 0.25)
    elif style == 1:
        values.flat[b.between(0, values.size - 1)] = 24
    elif style == 2:
        values = np.abs(values) * b.one_of(1, -1)
    elif style < 5:
        values = b.random.choice(values.ravel()[: b.one_of(2, 4, 11)], shape)
    return b.literal(values, dtype)


def widen(b: Builder) -> None:
    """Makes the following steps draw wide axes, or starts the case with an op on many operands."""
    if b.chance(0.75):
        b.profile = replace(b.profile, sizes=_WIDE, max_elements=2**13)
        return
    x = b.operand("fi", 1, 3)
    few = [x, b.tensor(x.shape, x.dtype), b.add("neg", x)]
    b.add(b.one_of("cat", "stack"), [b.pick(few) for _ in range(b.one_of(12, 33, 70, 130))], b.axis(x.rank))


def over_a_vocabulary(b: Builder) -> None:
    """Indexes into a table as large as a vocabulary. The table is computed, so that the case stays small."""
    count = b.pick(_VOCABULARIES)
    b.profile, b.extreme = replace(b.profile, max_elements=2 * count), True
    ramp = b.add("linspace", -1, 1, count)
    ids = b.literal([count - 1, *b.random.integers(0, count, 2)], b.one_of("int32", "int64"), b.one_of(0, 0, 1))
    if b.chance(0.3):
        b.add("embedding", b.add("unsqueeze", ramp, 1), ids)
        return
    x = b.add("mul.Tensor", ramp, b.literal([b.one_of(2.0, -1.5)], "float32", 0))
    ways = (("index_select", x, 0, ids), ("index.Tensor", x, [ids]), ("gather", x, 0, ids), ("argmax", x, 0))
    b.add(*b.one_of(*ways, ("topk", x, 2), ("mean", x), ("slice.Tensor", x, 0, count - 3, count)))


def picture(b: Builder) -> Value:
    """An image input of small integers, which can be computed exactly from pixels by a scale and a bias."""
    shape = [size or b.between(2, 5) for size in b.profile.picture]
    x = b.literal(b.random.integers(-4, 5, shape), "float32", 0)
    return b.add("permute", x, [0, 3, 1, 2]) if not b.profile.picture[1] and b.chance(0.7) else x
