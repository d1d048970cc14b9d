"""Rewrites that make explicit what torch does to operands: type promotion, broadcasting and added axes."""

import functools
import re

import torch

from fuzz.remedies.binding import tensors_in
from fuzz.remedies.calls import AtenCall

#: Operands that select elements, and so take no part in type promotion.
_SELECTING = ("condition", "mask", "index", "indices", "target", "repeats")
#: Ops that broadcast their operands, but that torch does not tag as pointwise.
_BROADCASTING = re.compile(r"masked_fill|where|cosine_similarity|(mse|l1|smooth_l1|huber)_loss|floor_divide|__\w+__")
#: Ops that take one sample as well as a batch.
_BATCHED = re.compile(r"conv|pool|pixel_|im2col|col2im|_pad\dd")
_OF_COMPLEX_INPUT = re.compile(r"fft_(i?fft|irfft|hfft)[2n]?")


def _operands(call: AtenCall) -> list[str]:
    """The parameters that are given a tensor or a list of tensors, and that take part in type promotion."""
    return [name for name in call.args if call.takes_tensors(name) and name not in _SELECTING and _dtypes(call, name)]


def _dtypes(call: AtenCall, name: str) -> set[torch.dtype]:
    return {tensor.dtype for tensor in tensors_in(call.args[name])}


def _cast(call: AtenCall, dtype: torch.dtype) -> dict[str, str]:
    return {
        name: f"[x.to({dtype}) for x in {name}]" if call.is_list(name) else f"{name}.to({dtype})"
        for name in _operands(call)
        if _dtypes(call, name) != {dtype}
    }


def promoted_operands(call: AtenCall) -> str | None:
    """Casts the operands to the dtype that the op computes in, and drops the `dtype` argument."""
    if "zero_points" in call.parameters:  # a quantised op promotes nothing, and torch's own observers give int64
        is_narrow = call.when("zero_points is not None and zero_points.dtype != torch.int64")
        return f"return {call.again(zero_points='zero_points.long()')}" if is_narrow else None
    dtypes = [call.result_dtype(), *(dtype for name in _operands(call) for dtype in _dtypes(call, name))]
    if _OF_COMPLEX_INPUT.fullmatch(call.name):
        is_real = not call.args["input"].is_complex()
        return f"return {call.again(input='torch.complex(input, torch.zeros_like(input))')}" if is_real else None
    dtype = call.args.get("dtype") or functools.reduce(torch.promote_types, dtypes)
    changes: dict[str, str | None] = {**_cast(call, dtype)}
    if getattr(call.args.get("index"), "dtype", torch.int64) != torch.int64:
        changes["index"] = "index.long()"
    if not changes and call.args.get("dtype") is None:
        return None
    expression = call.again(**changes, dtype=None)
    pairs = zip(tensors_in(call.value(expression)), tensors_in(call.result), strict=True)
    return call.returning(expression, ["{}" if a.dtype == b.dtype else f"{{}}.to({b.dtype})" for a, b in pairs])


def contiguous_operands(call: AtenCall) -> str | None:
    """Copies each operand that has another layout, such as channels-last, into row-major order."""
    changes = {name: f"{name}.contiguous()" for name in call.tensors() if not call.when(f"{name}.is_contiguous()")}
    if call.takes_tensors(call.first) and call.is_list(call.first):
        changes[call.first] = f"[x.contiguous() for x in {call.first}]"
    return f"return {call.again(**changes)}" if changes else None


def result_cast(call: AtenCall) -> str | None:
    """Adds an explicit cast of each result to its own dtype."""
    return call.returning(call.again(), ["{}.to({}.dtype)"] * len(tensors_in(call.result)))


def bools_as_numbers(call: AtenCall) -> str | None:
    """Casts bools to float before the op, and back after. For `any` and `all`, casts numbers to bool first."""
    if call.name in ("any", "all"):
        return f"return {call.again(input='input != 0')}" if call.when("input.dtype != torch.bool") else None
    call.result_dtype()
    if _dtypes(call, _operands(call)[0]) != {torch.bool} or call.args.get("dtype"):
        return None
    expression = call.again(**_cast(call, torch.float32))
    each = [
        "{}" if found.dtype == wanted.dtype else "{} != 0" if wanted.dtype == torch.bool else f"{{}}.to({wanted.dtype})"
        for found, wanted in zip(tensors_in(call.value(expression)), tensors_in(call.result), strict=True)
    ]
    return call.returning(expression, each)


def broadcast_operands(call: AtenCall) -> str | None:
    """Expands the operands to their common shape before the op."""
    if call.name == "index_put":
        indices = "[None if index is None else next(given) for index in indices]"
        shape = [int(size) for size in call.value("torch.ops.aten.index(input, indices).shape")]
        call.fixed("input.shape"), call.fixed("[list(map(int, index.shape)) for index in indices if index is not None]")
        return (
            "given = iter(torch.broadcast_tensors(*(index for index in indices if index is not None)))\n"
            f"return {call.again(indices=indices, values=f'values.expand({shape})')}"
        )
    if torch.Tag.pointwise not in call.op.tags and not _BROADCASTING.fullmatch(call.name):
        return None
    ranks = {name: call.fixed(f"{name}.dim()") for name in call.tensors() if name != "value"}
    rank, sizes = max(ranks.values()), []
    for axis in range(-rank, 0):
        having = [name for name in ranks if ranks[name] >= -axis]
        wide = next((name for name in having[:-1] if call.when(f"{name}.size({axis}) != 1")), having[-1])
        sizes.append(f"{wide}.size({axis})")
    shape_ = f"({', '.join(sizes)},)".replace("(,)", "()") if rank < 2 else f"({', '.join(sizes)})"
    changes = {name: name + ".unsqueeze(0)" * (rank - own) for name, own in ranks.items()}
    changes = {
        name: text if call.when(f"{text}.shape == {shape_}") else f"{text}.expand(shape)"
        for name, text in changes.items()
    }
    if all(name == text for name, text in changes.items()):
        return None
    expands = any(text.endswith(".expand(shape)") for text in changes.values())
    return (f"shape = {shape_}\n" if expands else "") + f"return {call.again(**changes)}"


def leading_axis(call: AtenCall) -> str | None:
    """Adds a batch axis to an unbatched input, or one axis to a 0-dim tensor, and removes it from the result."""
    if _BATCHED.search(call.name):
        call.fixed(f"{call.first}.dim()")
        changes = {call.first: f"{call.first}.unsqueeze(0)"}
    else:
        changes = {name: f"{name}.unsqueeze(0)" for name in call.tensors() if not call.fixed(f"{name}.dim()")}
        if call.takes_tensors(call.first) and call.is_list(call.first) and not call.fixed(f"{call.first}[0].dim()"):
            changes[call.first] = f"[x if x.dim() else x.unsqueeze(0) for x in {call.first}]"
    if not changes:
        return None
    expression = call.again(**changes)
    pairs = zip(tensors_in(call.value(expression)), tensors_in(call.result), strict=True)
    return call.returning(expression, ["{}" + ".squeeze(0)" * (found.dim() - wanted.dim()) for found, wanted in pairs])


def vectors_as_matrices(call: AtenCall) -> str | None:
    """Turns a vector operand of `matmul` or `linear` into a matrix with one row or one column."""
    if call.name not in ("matmul", "linear"):
        return None
    (left, right), changes, squeezes = list(call.parameters)[:2], {}, ""
    if call.when(f"{left}.dim() == 1", needed=True):
        changes[left], squeezes = f"{left}.unsqueeze(0)", ".squeeze(-2)"
    if call.when(f"{right}.dim() == 1", needed=True):
        changes[right], squeezes = f"{right}.unsqueeze({-1 if call.name == 'matmul' else 0})", f"{squeezes}.squeeze(-1)"
    return f"return {call.again(**changes)}{squeezes}" if changes else None


def result_shape(call: AtenCall) -> str | None:
    """Reshapes each result explicitly. A 0-dim result is made with shape [1], and then squeezed."""
    for name in call.parameters.keys() & {"size", "shape"}:
        if call.is_list(name) and call.when(f"len({name}) == 0", needed=True):
            return f"return {call.again(**{name: '[1]'})}.reshape(1).squeeze(0)"
    call.bakes_sizes = True
    reshaped = "{}.reshape(list(map(int, {}.shape))) if {}.dim() else {}.reshape(1).squeeze(0)"
    return call.returning(call.again(), [reshaped] * len(tensors_in(call.result)))


def crop_to_index(call: AtenCall) -> str | None:
    """Cuts the source of a gather or a scatter down to the part that its index covers."""
    if not re.match("gather|scatter", call.name):
        return None
    name, along = ("input", " and axis != dim % index.dim()") if call.name == "gather" else ("src", "")
    call.bakes_sizes = True
    return (
        "for axis in range(index.dim()):\n"
        f"    if {name}.size(axis) != index.size(axis){along}:\n"
        f"        {name} = {name}.narrow(axis, 0, int(index.size(axis)))\n"
        f"return {call.again()}"
    )
