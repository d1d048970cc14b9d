"""Rewrites `x[...]` as explicit ATen ops, so that remedies for those ops apply to it. A fix script copies this."""

from typing import Any

import torch

#: The ops that indexing calls.
INDEXING_OPS = ("select", "slice", "unsqueeze", "alias", "index", "index_put_", "copy_", "fill_")


def view_and_indices(x: torch.Tensor, key: Any) -> tuple[torch.Tensor, list[Any]] | None:
    """Applies the basic part of an index, op by op. None for a dynamic size, which torch's own indexing keeps."""
    keys, indices = key if isinstance(key, tuple) else (key,), list[Any]()
    bounds = [n for key in keys for n in ((key.start, key.stop, key.step) if isinstance(key, slice) else [key])]
    if not all(n is None or n is ... or type(n) is int or (torch.is_tensor(n) and n.dim()) for n in bounds):
        return None
    widths = [key.dim() if getattr(key, "dtype", 0) is torch.bool else int(key is not None) for key in keys]
    axis, skipped = 0, x.dim() - sum(widths) + 1
    for key, width in zip(keys, widths, strict=True):
        if key is None or isinstance(key, int):
            x = x.unsqueeze(axis) if key is None else x.select(axis, key)
        elif isinstance(key, slice) and key != slice(None):
            x = torch.ops.aten.slice.Tensor(x, axis, key.start, key.stop, key.step or 1)
        count = skipped if key is ... else int(not isinstance(key, int))
        indices, axis = indices + ([key] if torch.is_tensor(key) else [None] * count), axis + count * max(width, 1)
    return x, indices[: max((n + 1 for n, index in enumerate(indices) if index is not None), default=0)]


def read_by_ops(x: torch.Tensor, key: Any) -> Any:
    found = view_and_indices(x, key)
    return found and (torch.ops.aten.index.Tensor(*found) if found[1] else found[0])


def write_by_ops(x: torch.Tensor, key: Any, value: Any) -> Any:
    if not (found := view_and_indices(x, key)):
        return None
    value = value if isinstance(value, torch.Tensor) else torch.tensor(value, dtype=x.dtype)
    if found[1]:
        return torch.ops.aten.index_put_(*found, value)
    return found[0].copy_(value) if value.dim() else found[0].fill_(value)
