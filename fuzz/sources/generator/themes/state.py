"""Buffers that a model keeps between calls, used like KV caches and running statistics."""

from collections.abc import Callable

from fuzz.sources.generator.builder import Value
from fuzz.sources.generator.multi_call import MultiCallBuilder
from fuzz.sources.generator.record import apply
from fuzz.sources.generator.table.indexing import END

_READS = "mul.Tensor add.Tensor sum.dim_IntList mean.dim neg matmul cat softmax.int"


def keep_state(b: MultiCallBuilder) -> None:
    """Adds states, with writes and reads. Each read is a computed value, so that no output is a view of a state."""
    for _ in range(b.one_of(1, 1, 1, 2)):
        state = b.state([b.between(2, 5) if b.chance(0.8) else 1 for _ in range(b.between(1, 4))], b.dtype("f"))
        before = b.chance(0.3)
        if before:
            _read(b, state)
        for _ in range(b.one_of(1, 1, 1, 2)):
            with b.attempt():
                b.pick(_WRITES)(b, state)
        if not before or b.flag():
            _read(b, state)


def _read(b: MultiCallBuilder, state: Value) -> None:
    part = apply(b, b.one_of("slice.Tensor", "select.int", "index.Tensor"), state) if b.chance(0.4) else state
    b.kept.append(apply(b, b.pick(_READS.split()), part).name)


def _fresh(b: MultiCallBuilder, shape: list[int], dtype: str) -> Value:
    x = b.tensor(shape or [1], dtype, 0)
    x = x if shape else b.add("sum", x)
    return b.add(b.one_of("neg", "relu", "tanh"), x) if b.chance(0.3) else x


def _write(b: MultiCallBuilder, view: Value) -> None:
    style = b.between(0, 9)
    if style == 0:
        b.add(*b.one_of(("fill_.Scalar", view, 1.5), ("add_.Tensor", view, 1), ("zero_", view)))
        return
    x = _fresh(b, view.shape if b.chance(0.8) else b.broadcast(view.shape, widen=False), view.dtype)
    if style == 1:
        b.add("add_.Tensor", b.add("mul_.Tensor", view, 0.5), x)
    elif style == 2:
        b.add("copy_", view, b.add(b.one_of("add.Tensor", "maximum"), view, x))
    else:
        b.add(b.one_of("copy_", "copy_", "copy_", "add_.Tensor", "sub_.Tensor"), view, x)


def _by_slice(b: MultiCallBuilder, state: Value) -> None:
    """Writes to a slice. It is taken axis by axis, which is how torch records `state[0, :, 1:3]`."""
    view, axis = state, 0
    for size in state.shape[: b.between(1, state.rank)]:
        start = b.between(0, size - 1)
        if b.chance(0.25):
            view = b.add("select.int", view, axis, b.maybe_negative(start, size, 0.3))
            continue
        bounds = b.one_of((0, END), (0, END), (start, b.between(start + 1, size)), (start - size, END), (start, END, 2))
        view, axis = b.add("slice.Tensor", view, axis, *bounds), axis + 1
    _write(b, view)


def _by_index(b: MultiCallBuilder, state: Value) -> None:
    axis = b.between(0, state.rank - 1)
    shape = state.shape
    shape[axis] = b.between(1, min(2, shape[axis]))
    indices, x = b.position(state.shape[axis], shape[axis]), _fresh(b, shape, state.dtype)
    style = b.between(0, 3)
    if style == 0:
        b.add("index_copy_", state, axis, indices, x)
    elif style == 1:
        spread = b.add("expand", b.add("view", indices, [-1] + [1] * (state.rank - axis - 1)), shape)
        b.add("scatter_.src", state, axis, spread, x)
    else:
        b.add("index_put_", state, [*[None] * axis, indices], x, *b.maybe_positional(0.2, True))


def _by_shifting(b: MultiCallBuilder, state: Value) -> None:
    """Shifts the state by one, as a streaming convolution keeps its last frames."""
    axis = b.between(0, state.rank - 1)
    shape = state.shape
    shape[axis] = 1
    joined = b.add("cat", [state, _fresh(b, shape, state.dtype)], axis)
    last = b.add("slice.Tensor", joined, axis, b.one_of(1, -state.shape[axis]), END)
    b.add("copy_", b.add("slice.Tensor", state, 0, 0, END), last)
    negated = b.add("neg", joined)
    if b.flag():
        b.kept.append(negated.name)


def _by_length(b: MultiCallBuilder, state: Value) -> None:
    """Writes a dynamic number of rows, as a decoder's cache takes a prompt of any length."""
    width, length = b.between(1, 3), b.dynamic_size()
    cache, x = b.state([1, 18, width], state.dtype), b.tensor([1, length, width], state.dtype, 0)
    end = b.add("sym_size.int", x, 1)
    start, end = (0, end) if b.flag() else (1, b.add("operator.add", end, 1))
    b.add("copy_", b.add("slice.Tensor", b.add("slice.Tensor", cache, 0, 0, END), 1, start, end), x)
    b.kept.append(b.add("mul.Tensor", b.add("slice.Tensor", cache, 1, 0, end), 2).name)


_WRITES: tuple[Callable[[MultiCallBuilder, Value], None], ...] = (
    *(_write, _by_slice, _by_slice, _by_slice, _by_index) * 2,
    _by_shifting,
    _by_length,
)
