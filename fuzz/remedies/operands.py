"""Rewrites that make explicit what torch does to operands: type promotion, broadcasting and added axes."""

import functools
import re
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from fuzz.remedies.calls import AtenCall, fixed_shape, tensors_in, with_rank

#: Operands that select elements, and so take no part in type promotion.
SELECTING_ARGUMENTS = ("condition", "mask", "index", "indices", "target", "repeats")
#: Ops that broadcast their operands, but that torch does not tag as pointwise.
BROADCASTING = re.compile(r"masked_fill|where|cosine_similarity|(mse|l1|smooth_l1|huber)_loss|floor_divide|__\w+__")
#: Ops that take one sample as well as a batch.
BATCHED = re.compile(r"conv|pool|pixel_|im2col|col2im|_pad\dd")


def operands_of(call: AtenCall) -> dict[str, Any]:
    return {
        name: value
        for name, value in call.args.items()
        if "Tensor" in call.types[name] and name not in SELECTING_ARGUMENTS
    }


def cast_operands(call: AtenCall, dtype: torch.dtype) -> dict[str, Any]:
    return tree_map_only(torch.Tensor, lambda x: x if x.dtype == dtype else x.to(dtype), operands_of(call))


def cast_results(call: AtenCall, results: Any) -> list[torch.Tensor]:
    pairs = zip(tensors_in(results), tensors_in(call.result), strict=True)
    return [result if result.dtype == wanted.dtype else result.to(wanted.dtype) for result, wanted in pairs]


def promoted_operands(call: AtenCall) -> Any:
    """Casts the operands to the dtype that the op computes in, and drops the `dtype` argument."""
    dtypes = [operand.dtype for operand in tensors_in([operands_of(call), tensors_in(call.result)[0]])]
    dtype = call.args.get("dtype") or functools.reduce(torch.promote_types, dtypes)
    args = {name: value for name, value in call.args.items() if name != "dtype"}
    return cast_results(call, call._replace(args=args).rerun(**cast_operands(call, dtype)))


def contiguous_operands(call: AtenCall) -> Any:
    """Copies each operand that has another layout, such as channels-last, into row-major order."""
    if all(operand.is_contiguous() for operand in tensors_in(call.args)):
        return None
    return call.rerun(**tree_map_only(torch.Tensor, lambda x: x.contiguous(), call.args))


def result_cast(call: AtenCall) -> Any:
    """Adds an explicit cast of each result to its own dtype."""
    return [result.to(result.dtype) for result in tensors_in(call.rerun())]


def bools_as_numbers(call: AtenCall) -> Any:
    """Casts bools to float before the op, and back after. For `any` and `all`, casts numbers to bool first."""
    x = tensors_in(operands_of(call))[0]
    if call.name in ("any", "all"):
        return call.rerun(**{call.first: x != 0}) if x.dtype != torch.bool else None
    if x.dtype != torch.bool or "dtype" in call.args:
        return None
    pairs = zip(tensors_in(call.rerun(**cast_operands(call, torch.float32))), tensors_in(call.result), strict=True)
    return cast_results(
        call, [result != 0 if wanted.dtype == torch.bool != result.dtype else result for result, wanted in pairs]
    )


def broadcast_operands(call: AtenCall) -> Any:
    """Expands the operands to their common shape before the op."""
    if call.name == "index_put":
        picked = torch.ops.aten.index(call.args["self"], call.args["indices"])
        given = iter(torch.broadcast_tensors(*tensors_in(call.args["indices"])))
        indices = [None if index is None else next(given) for index in call.args["indices"]]
        return call.rerun(indices=indices, values=call.args["values"].expand(fixed_shape(picked)))
    if torch.Tag.pointwise not in call.op.tags and not BROADCASTING.fullmatch(call.name):
        return None
    operands = {name: value for name, value in call.args.items() if isinstance(value, torch.Tensor) and name != "value"}
    rank = max(operand.dim() for operand in operands.values())
    sizes: list[Any] = [1] * rank
    for operand in operands.values():
        for axis in range(-operand.dim(), 0):
            sizes[axis] = sizes[axis] if operand.size(axis) == 1 else operand.size(axis)
    ranked = {name: with_rank(value, rank) for name, value in operands.items()}
    return call.rerun(
        **{name: value if list(value.shape) == sizes else value.expand(sizes) for name, value in ranked.items()}
    )


def to_rank(tensor: torch.Tensor, rank: int) -> torch.Tensor:
    for _ in range(tensor.dim() - rank):
        tensor = tensor.squeeze(0)
    return tensor


def leading_axis(call: AtenCall) -> Any:
    """Adds a batch axis to an unbatched input, or one axis to a 0-dim tensor, and removes it from the result."""
    if BATCHED.search(call.name):
        changes = {call.first: call.args[call.first].unsqueeze(0)}
    else:
        operands = {name: value for name, value in call.args.items() if "Tensor" in call.types[name]}
        if all(operand.dim() for operand in tensors_in(operands)):
            return None
        changes = tree_map_only(torch.Tensor, lambda x: x if x.dim() else x.unsqueeze(0), operands)
    pairs = zip(tensors_in(call.rerun(**changes)), tensors_in(call.result), strict=True)
    return [to_rank(result, wanted.dim()) for result, wanted in pairs]


def vectors_as_matrices(call: AtenCall) -> Any:
    """Turns a vector operand of `matmul` or `linear` into a matrix with one row or one column."""
    if call.name not in ("matmul", "linear"):
        return None
    (left, a), (right, b) = list(call.args.items())[:2]
    column = b.unsqueeze(-1 if call.name == "matmul" else 0) if b.dim() == 1 else b
    result = call.rerun(**{left: a.unsqueeze(0) if a.dim() == 1 else a, right: column})
    result = result.squeeze(-2) if a.dim() == 1 else result
    return result.squeeze(-1) if b.dim() == 1 else result


def result_shape(call: AtenCall) -> Any:
    """Reshapes each result explicitly. A 0-dim result is made with shape [1], and then squeezed."""
    sizes = {name: [1] for name in ("size", "shape") if name in call.args and not len(call.args[name])}
    pairs = zip(tensors_in(call.rerun(**sizes)), tensors_in(call.result), strict=True)
    return [
        result.reshape(fixed_shape(wanted)) if wanted.dim() else result.reshape(1).squeeze(0)
        for result, wanted in pairs
    ]


def crop_to_index(call: AtenCall) -> Any:
    """Cuts the source of a gather or a scatter down to the part that its index covers."""
    if not re.match("gather|scatter", call.name):
        return None
    name, index = "self" if call.name == "gather" else "src", call.args["index"]
    source = call.args[name]
    for axis in range(index.dim()):
        if source.size(axis) != index.size(axis) and (name == "src" or axis != call.args["dim"] % index.dim()):
            source = source.narrow(axis, 0, index.size(axis))
    return call.rerun(**{name: source})
