"""Rewrites that write out what torch does to a call's tensors: promoting, broadcasting and adding axes."""

import functools
import re
from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from fuzz.remedies.calls import Call, fixed_shape, tensors_in, with_rank

#: Operands that pick elements, and so take no part in promotion.
PICKERS = ("condition", "mask", "index", "indices", "target", "repeats")
#: Ops that broadcast their operands, but that torch does not tag as pointwise.
BROADCASTING = re.compile(r"masked_fill|where|cosine_similarity|(mse|l1|smooth_l1|huber)_loss|floor_divide|__\w+__")
#: Ops that take one sample as well as a batch.
BATCHED = re.compile(r"conv|pool|pixel_|im2col|col2im|_pad\dd")


def operands_of(call: Call) -> dict[str, Any]:
    return {name: it for name, it in call.args.items() if "Tensor" in call.types[name] and name not in PICKERS}


def cast_operands(call: Call, dtype: torch.dtype) -> dict[str, Any]:
    return tree_map_only(torch.Tensor, lambda it: it if it.dtype == dtype else it.to(dtype), operands_of(call))


def cast_results(call: Call, results: Any) -> list[torch.Tensor]:
    pairs = zip(tensors_in(results), tensors_in(call.result), strict=True)
    return [each if each.dtype == wanted.dtype else each.to(wanted.dtype) for each, wanted in pairs]


def promoted_operands(call: Call) -> Any:
    """Casts the operands to the dtype that the op computes in, which makes a `dtype` argument needless."""
    dtypes = [each.dtype for each in tensors_in([operands_of(call), tensors_in(call.result)[0]])]
    dtype = call.args.get("dtype") or functools.reduce(torch.promote_types, dtypes)
    args = {name: value for name, value in call.args.items() if name != "dtype"}
    return cast_results(call, call._replace(args=args).again(**cast_operands(call, dtype)))


def result_cast(call: Call) -> Any:
    return [each.to(each.dtype) for each in tensors_in(call.again())]


def bools_as_numbers(call: Call) -> Any:
    """Computes on 0 and 1, and compares with 0 to get bools back. `any` and `all` take each element's truth first."""
    x = tensors_in(operands_of(call))[0]
    if call.name in ("any", "all"):
        return call.again(**{call.first: x != 0}) if x.dtype != torch.bool else None
    if x.dtype != torch.bool or "dtype" in call.args:
        return None
    pairs = zip(tensors_in(call.again(**cast_operands(call, torch.float32))), tensors_in(call.result), strict=True)
    return cast_results(
        call, [each != 0 if wanted.dtype == torch.bool != each.dtype else each for each, wanted in pairs]
    )


def broadcast_operands(call: Call) -> Any:
    if call.name == "index_put":
        picked = torch.ops.aten.index(call.args["self"], call.args["indices"])
        given = iter(torch.broadcast_tensors(*tensors_in(call.args["indices"])))
        indices = [None if each is None else next(given) for each in call.args["indices"]]
        return call.again(indices=indices, values=call.args["values"].expand(fixed_shape(picked)))
    if torch.Tag.pointwise not in call.op.tags and not BROADCASTING.fullmatch(call.name):
        return None
    operands = {name: it for name, it in call.args.items() if isinstance(it, torch.Tensor) and name != "value"}
    rank = max(each.dim() for each in operands.values())
    sizes: list[Any] = [1] * rank
    for each in operands.values():
        for axis in range(-each.dim(), 0):
            sizes[axis] = sizes[axis] if each.size(axis) == 1 else each.size(axis)
    ranked = {name: with_rank(it, rank) for name, it in operands.items()}
    return call.again(**{name: it if list(it.shape) == sizes else it.expand(sizes) for name, it in ranked.items()})


def to_rank(tensor: torch.Tensor, rank: int) -> torch.Tensor:
    for _ in range(tensor.dim() - rank):
        tensor = tensor.squeeze(0)
    return tensor


def leading_axis(call: Call) -> Any:
    """Gives a single sample its batch axis, and a tensor without axes one axis."""
    if BATCHED.search(call.name):
        changes = {call.first: call.args[call.first].unsqueeze(0)}
    else:
        operands = {name: it for name, it in call.args.items() if "Tensor" in call.types[name]}
        if all(each.dim() for each in tensors_in(operands)):
            return None
        changes = tree_map_only(torch.Tensor, lambda it: it if it.dim() else it.unsqueeze(0), operands)
    pairs = zip(tensors_in(call.again(**changes)), tensors_in(call.result), strict=True)
    return [to_rank(each, wanted.dim()) for each, wanted in pairs]


def vectors_as_matrices(call: Call) -> Any:
    """A product takes a vector as one row or one column."""
    if call.name not in ("matmul", "linear"):
        return None
    (left, a), (right, b) = list(call.args.items())[:2]
    column = b.unsqueeze(-1 if call.name == "matmul" else 0) if b.dim() == 1 else b
    result = call.again(**{left: a.unsqueeze(0) if a.dim() == 1 else a, right: column})
    result = result.squeeze(-2) if a.dim() == 1 else result
    return result.squeeze(-1) if b.dim() == 1 else result


def result_shape(call: Call) -> Any:
    """Gives each result its shape in a step of its own. One without axes is made with one, and then loses it."""
    sizes = {name: [1] for name in ("size", "shape") if name in call.args and not len(call.args[name])}
    pairs = zip(tensors_in(call.again(**sizes)), tensors_in(call.result), strict=True)
    return [each.reshape(fixed_shape(it)) if it.dim() else each.reshape(1).squeeze(0) for each, it in pairs]


def only_what_is_indexed(call: Call) -> Any:
    """Cuts the source of a gather or a scatter down to the part that its index covers."""
    if not re.match("gather|scatter", call.name):
        return None
    name, index = "self" if call.name == "gather" else "src", call.args["index"]
    source = call.args[name]
    for axis in range(index.dim()):
        if source.size(axis) != index.size(axis) and (name == "src" or axis != call.args["dim"] % index.dim()):
            source = source.narrow(axis, 0, index.size(axis))
    return call.again(**{name: source})
