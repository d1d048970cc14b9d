"""Rearrangements that cancel or merge, and writes through views."""

import math

from fuzz.sources.generator.builder import Builder, Value
from fuzz.sources.generator.patterns.disturb import pattern
from fuzz.sources.generator.record import apply, elementwise
from fuzz.sources.generator.table.in_place import target
from fuzz.sources.generator.table.indexing import END
from fuzz.sources.generator.table.spatial import image

_BETWEEN = "relu add.Tensor mul.Tensor sub.Tensor cat pad softmax.int split.Tensor prelu"
_REDUCTIONS = "mean.dim sum.dim_IntList amax amin prod.dim_int logsumexp linalg_vector_norm argmax cumsum"
_WRITES = "add_.Tensor mul_.Tensor copy_ copy_ fill_.Scalar zero_ relu_ masked_fill_.Scalar"
_VIEWS = "select.int slice.Tensor slice.Tensor narrow transpose.int view unsqueeze unbind.int"


def _group(b: Builder, x: Value) -> list[Value]:
    return b.shuffled([x, *(b.tensor(x.shape, x.dtype, 0.15) for _ in range(b.between(1, 2)))])


@pattern(5)
def transposes_round_an_op(b: Builder) -> None:
    x = b.operand("f", 2)
    order = b.shuffled(range(x.rank))
    y = b.add("permute", x, [b.maybe_negative(axis, x.rank, 0.1) for axis in order])
    for _ in range(b.one_of(0, 1, 1, 1, 2)):
        y = apply(b, b.pick(b.one_of(_BETWEEN.split(), _REDUCTIONS.split(), elementwise(1), elementwise(2))), y)
    inverse = [order.index(axis) for axis in range(x.rank)]
    if y.rank == x.rank and b.chance(0.8):
        b.add("permute", y, inverse)
    else:
        apply(b, "permute", y)


@pattern(4)
def twice(b: Builder) -> None:
    x = b.operand("f", 1)
    name = b.one_of("pad", "pad", "pad", "reshape", "transpose.int", "permute", "slice.Tensor", "flip", "repeat")
    if name == "pad" and b.flag():  # as when a layer pads what its caller has padded
        mode = b.one_of((), (), ("constant", 1.5), ("reflect",), ("replicate",))
        for _ in range(2):
            widths = [b.one_of(0, 0, 1, 2) for _ in range(2 * b.between(1, min(2, x.rank)))]
            x = b.add("pad", x, widths, *(("constant", -1.0) if b.has_flaw("value") else mode))
        return
    for _ in range(b.one_of(2, 2, 3)):
        x = apply(b, name, x)


@pattern(2)
def squeeze_and_unsqueeze(b: Builder) -> None:
    x = b.operand("f", 1)
    names = ["squeeze.dim", "unsqueeze"] if b.chance(0.7) else ["squeeze", "unsqueeze", "unsqueeze"]
    for name in names if b.chance(0.7) else reversed(names):
        x = apply(b, name, x)


@pattern(3)
def stack_then_take_apart(b: Builder) -> None:
    x = b.operand("f", 1, 4)
    axis = b.axis(x.rank + 1)
    y = b.add("stack", _group(b, x), axis)
    axis = axis if b.chance(0.85) else b.axis(y.rank)
    pieces = b.add_all(*b.one_of(("unbind.int", y, axis), ("split.Tensor", y, 1, axis), ("chunk", y, 2, axis)))
    for piece in pieces[: b.between(1, 3)]:
        piece = b.add("squeeze.dim", piece, axis) if piece.rank == y.rank and b.flag() else piece
        apply(b, b.one_of("relu", "mul.Tensor", "neg"), piece)


@pattern(3)
def stack_then_merge(b: Builder) -> None:
    x = b.operand("f", 1, 4) if b.flag() else image(b, 2, unbatched=0)
    group = _group(b, x)
    for _ in range(b.one_of(1, 1, 2)):
        axis, shape = b.between(0, x.rank), group[0].shape
        shape[b.pick([other for other in (axis - 1, axis, b.axis(x.rank)) if -1 < other < x.rank] or [0])] *= len(group)
        y = b.add("reshape", b.add("stack", group, b.maybe_negative(axis, x.rank + 1, 0.2)), shape)
        group = [y, b.tensor(y.shape, y.dtype, 0.15)]


@pattern(1)
def upsampling_by_interleaving(b: Builder) -> None:
    def interleaved(pair: list[Value], axis: int) -> Value:
        axis = b.between(0, 3) if b.has_flaw("axis") else axis
        shape = pair[0].shape
        shape[axis] *= 2
        return b.add("reshape", b.add("stack", pair, axis + 1), shape)

    x = image(b, 2, unbatched=0)
    parts = b.shuffled([x, *(b.tensor(x.shape, x.dtype, 0.1) for _ in range(3))])
    first, second = (3, 2) if b.has_flaw("order") else (2, 3)
    interleaved([interleaved(parts[:2], first), interleaved(parts[2:], first)], second)


@pattern(2)
def channel_shuffle(b: Builder) -> None:
    x = image(b, 2, unbatched=0)
    group = _group(b, x)
    y = b.add("cat", group, b.one_of(1, 1, 1, -3, 0))
    split = [len(group), x.shape[1]][:: b.one_of(1, 1, -1)]
    grouped = b.add("reshape", y, [x.shape[0], *split, *x.shape[2:]])
    turned = b.add("transpose.int", grouped, 1, 2) if b.chance(0.85) else apply(b, "permute", grouped)
    b.add("reshape", turned, y.shape)


@pattern(2)
def reflection_by_slices(b: Builder) -> None:
    x = image(b, 2, unbatched=0.2)
    axis = b.one_of(x.rank - 1, x.rank - 2, -1, b.axis(x.rank))
    length = x.shape[axis]
    left, right = (1, length - 2) if b.chance(0.7) else (b.between(0, length - 1), b.between(0, length - 1))
    edges = [b.add("slice.Tensor", x, axis, start, start + 1 or END) for start in (left, right)]
    b.add("cat", [edges[0], x, edges[1]], axis)


@pattern(1)
def windows(b: Builder) -> None:
    """A window partition, as in Swin. It passes through a rank above the backend's limit, which a pass must remove."""
    sizes = [b.between(1, 3) for _ in range(6)]
    x = b.tensor([sizes[0], sizes[1] * sizes[2], sizes[3] * sizes[4], sizes[5]], b.dtype("f"), 0)
    with b.any_rank():
        y = apply(b, "permute", b.add("reshape", x, sizes))
    b.add("reshape", y, [math.prod(y.shape[:2]), y.shape[2], -1])


@pattern(4)
def write_through_a_view(b: Builder) -> None:
    base = view = target(b, "fi", 1)
    for _ in range(b.one_of(1, 1, 2)):
        view = apply(b, b.pick(_VIEWS.split()), view)
    apply(b, b.pick(_WRITES.split()), view)
    b.results.append(base)
    b.kept.append(base.name)
