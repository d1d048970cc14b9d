"""Reductions, running sums and sorting. Of equal elements the first wins, which the docs allow but do not promise."""

from collections.abc import Callable

import numpy as np
import torch

from ..errors import NotCovered
from ..registry import IOS17, Array, Context, op, register
from .common import axes_of, axis_of, integer_quotient, is_integer, to_torch

Axes = tuple[int, ...]
Flag = Array | bool


def _mean(x: Array, axes: Axes) -> Array:
    count = np.prod([x.shape[axis] for axis in axes], dtype=x.dtype)
    return integer_quotient(x.sum(axes), count) if is_integer(x) else x.sum(axes) / count


def _product(x: Array, axes: Axes) -> Array:
    """Integers multiply in float64, where an overflow stays visible."""
    return x.prod(axes, dtype=np.float64 if is_integer(x) else None)


def _log_sum_exp(x: Array, axes: Axes) -> Array:
    return torch.logsumexp(to_torch(x), axes).numpy() if axes else x


REDUCTIONS: dict[str, Callable[[Array, Axes], Array]] = {
    "reduce_l1_norm": lambda x, axes: np.abs(x).sum(axes),
    "reduce_l2_norm": lambda x, axes: np.sqrt(np.square(x).sum(axes)),
    "reduce_log_sum": lambda x, axes: np.log(x.sum(axes)),
    "reduce_log_sum_exp": _log_sum_exp,
    "reduce_max": lambda x, axes: x.max(axes),
    "reduce_mean": _mean,
    "reduce_min": lambda x, axes: x.min(axes),
    "reduce_prod": _product,
    "reduce_sum": lambda x, axes: x.sum(axes),
    "reduce_sum_square": lambda x, axes: np.square(x).sum(axes),
}


def _register_reduction(name: str, reduce: Callable[[Array, Axes], Array]) -> None:
    def compute(x: Array, axes: Array | None = None, keep_dims: Flag = False) -> Array:
        reduced = axes_of(axes, x.ndim)
        if x.ndim and not reduced:
            raise NotCovered("an empty list of axes")
        result = reduce(x, reduced)
        return np.expand_dims(result, reduced) if keep_dims else result

    register(name, compute)


for _name, _reduce in REDUCTIONS.items():
    _register_reduction(_name, _reduce)


@op
def reduce_argmax(x: Array, axis: Array, keep_dims: Flag = False, output_dtype: str = "int32") -> Array:
    return np.argmax(x, axis_of(axis, x.ndim), keepdims=bool(keep_dims))


@op
def reduce_argmin(x: Array, axis: Array, keep_dims: Flag = False, output_dtype: str = "int32") -> Array:
    return np.argmin(x, axis_of(axis, x.ndim), keepdims=bool(keep_dims))


@op
def cumsum(x: Array, axis: Array, exclusive: Flag = False, reverse: Flag = False) -> Array:
    along = axis_of(axis, x.ndim)
    terms = np.moveaxis(x, along, 0)
    if reverse:
        terms = terms[::-1]
    if exclusive:
        terms = np.concatenate([np.zeros_like(terms[:1]), terms[:-1]])
    sums = np.cumsum(terms, axis=0)
    return np.moveaxis(sums[::-1] if reverse else sums, 0, along)


@op
def argsort(x: Array, axis: Array, ascending: Flag = False) -> Array:
    return torch.argsort(to_torch(x), dim=axis_of(axis, x.ndim), descending=not ascending, stable=True).numpy()


@op
def topk(
    context: Context,
    x: Array,
    k: Array,
    axis: Array,
    ascending: Flag = False,
    sort: Flag = True,
    return_indices: Flag = True,
    output_indices_dtype: str = "int32",
) -> tuple[Array, ...]:
    """Always sorted, which is one of the orders that `sort=False` allows."""
    along = axis_of(axis, x.ndim)
    count = x.shape[along] if k == -1 and context.opset >= IOS17 else int(k.item())
    if not 0 <= count <= x.shape[along]:
        raise NotCovered(f"the top {count} of {x.shape[along]} elements")
    indices = argsort(x, axis, ascending).take(np.arange(count), along)
    values = np.take_along_axis(x, indices, along)
    return (values, indices) if return_indices else (values,)
