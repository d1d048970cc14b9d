"""Rewrites `x[...]` as explicit ATen ops, so that remedies for those ops apply to it."""

from typing import Any

import torch

from fuzz.remedies.calls import op_name
from fuzz.remedies.modes import Remedy

#: The ops that indexing calls.
INDEXING_OPS = ("select", "slice", "unsqueeze", "alias", "index", "index_put_", "copy_", "fill_")


class IndexingAsOps(Remedy):
    """Replaces `x[...]` and `x[...] = value` by calls of `select`, `slice`, `index` and the like."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if op_name(func) not in ("__getitem__", "__setitem__"):
            return func(*args, **(kwargs or {}))
        x, keys = args[0], list(args[1]) if isinstance(args[1], tuple) else [args[1]]
        if not all(map(is_plain_key, keys)):
            return func(*args)
        widths = [key.dim() if is_mask(key) else int(key is not None and key is not ...) for key in keys]
        axis, ellipsis_axes, indices = 0, x.dim() - sum(widths), list[Any]()
        for key, width in zip(keys, widths, strict=True):
            if isinstance(key, int):
                x = x.select(axis, key)
                continue
            if key is None:
                x = x.unsqueeze(axis)
            elif isinstance(key, slice) and key != slice(None):
                x = torch.ops.aten.slice.Tensor(x, axis, key.start, key.stop, key.step or 1)
            indices += [key] if isinstance(key, torch.Tensor) else [None] * (ellipsis_axes if key is ... else 1)
            axis += ellipsis_axes if key is ... else max(width, 1)
        while indices and indices[-1] is None:
            indices.pop()
        if len(args) == 2:
            return torch.ops.aten.index.Tensor(x, indices) if indices else x
        value = args[2] if isinstance(args[2], torch.Tensor) else torch.tensor(args[2], dtype=x.dtype)
        if indices:
            torch.ops.aten.index_put_(x, indices, value)
        elif value.dim():
            x.copy_(value)
        else:
            x.fill_(value)
        return None


def is_mask(key: Any) -> bool:
    return isinstance(key, torch.Tensor) and key.dtype == torch.bool


def is_plain_key(key: Any) -> bool:
    """False for a key with a dynamic size. That is left to torch's own indexing, which keeps it dynamic."""
    if isinstance(key, slice):
        return all(bound is None or type(bound) is int for bound in (key.start, key.stop, key.step))
    return key is None or key is ... or type(key) is int or (isinstance(key, torch.Tensor) and key.dim() > 0)
