"""Other ways in which PyTorch itself computes a step. Each is a `Caller`, and runs any other step as eager does."""

import re
from collections.abc import Callable
from typing import Any, TypeGuard

import torch
from torch._decomp import decomposition_table
from torch._ops import OpOverload
from torch.utils._pytree import tree_map, tree_map_only

from fuzz.eager.uninitialised import call_zeroed, is_unpredictable

#: They treat height and width alike, and give no indices.
_SPATIAL = re.compile(
    r"(_?upsample_\w+|(_?adaptive_)?avg_pool|max_pool|conv(_transpose)?|(reflection|replication)_pad)[23]d(_aa)?"
)
_IMAGES = ("self", "input", "weight")
_OTHER_AXIS = {"scales_h": "scales_w", "scales_w": "scales_h"}


def decomposed(operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """By the formula that `torch.export` puts in the op's place."""
    result = call_zeroed(operator, args, kwargs)
    if not _has_decomposition(operator):
        return result
    return tree_map(_with_strides_of, result, decomposition_table[operator](*args, **kwargs))


def decomposed_in_float64(operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """Tells a formula that means something else from one that only rounds or overflows sooner."""
    result = call_zeroed(operator, args, kwargs)
    if not _has_decomposition(operator):
        return result
    args, kwargs = tree_map_only(torch.Tensor, _widened, (args, kwargs))
    wide = decomposition_table[operator](*args, **kwargs)
    return tree_map(lambda own, other: _with_strides_of(own, other.to(own.dtype)), result, wide)


def with_axes_exchanged(operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """The same kernel, on the transposed image."""
    result = call_zeroed(operator, args, kwargs)
    if not (isinstance(operator, OpOverload) and _is_spatial(operator)):
        return result
    is_pad = "_pad" in operator.overloadpacket.__name__
    given = dict(zip((argument.name for argument in operator._schema.arguments), args, strict=False)) | kwargs
    exchanged = {_OTHER_AXIS.get(key, key): _exchanged(key, value, is_pad) for key, value in given.items()}
    return _with_strides_of(result, operator(**exchanged).mT)


def has_other_form(operator: Callable[..., Any]) -> bool:
    return _has_decomposition(operator) or _is_spatial(operator)


def _is_spatial(operator: Callable[..., Any]) -> bool:
    return isinstance(operator, OpOverload) and bool(_SPATIAL.fullmatch(operator.overloadpacket.__name__))


def _has_decomposition(operator: Callable[..., Any]) -> TypeGuard[OpOverload]:
    """A view or a write stays as it is, since later steps depend on which memory it shares."""
    if not isinstance(operator, OpOverload) or operator.is_view or operator._schema.is_mutable:
        return False
    return operator in decomposition_table and not is_unpredictable(operator.overloadpacket.__name__)


def _widened(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.double() if tensor.is_floating_point() else tensor


def _exchanged(name: str, value: Any, is_pad: bool) -> Any:
    """A pad lists both sides of each axis, from the last one. Any other list ends with the last axis."""
    if name in _IMAGES:
        return value.mT.contiguous()
    if not isinstance(value, (list, tuple)):
        return value
    return [*value[2:4], *value[:2], *value[4:]] if is_pad else [*value[:-2], *value[-2:][::-1]]


def _with_strides_of(own: Any, other: Any) -> Any:
    """A later `view` may need the strides that eager gave."""
    if not isinstance(own, torch.Tensor) or own.shape != other.shape:
        return other
    return torch.empty_like(own, dtype=other.dtype).copy_(other)
