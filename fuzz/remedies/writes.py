"""Replaces in-place ops, including writes through views, by out-of-place ops. A fix script copies this."""

import functools
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from fuzz.remedies.applying import ahead_of_time, base_of, writes_in_place


def positions_of(view: torch.Tensor) -> torch.Tensor:
    """Where each element of a view lies in the flattened tensor that it is a view of."""
    root = base_of(view)
    shape, part = list(map(int, root.shape)), (list(map(int, view.shape)), view.stride(), view.storage_offset())

    def numbered(strides: Any) -> torch.Tensor:
        memory = torch.empty_strided(shape, strides, dtype=torch.int64)
        return memory.copy_(torch.arange(memory.numel()).view(shape)).as_strided(*part).flatten().clone()

    positions: torch.Tensor = ahead_of_time(numbered, root.stride())
    return positions


def bases_in(values: Any) -> set[int]:
    return {id(base_of(leaf)) for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)}


def written_value(name: str, target: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
    """The value that the in-place op `name` would leave in `target`."""
    if name == "normal_":
        given = dict(zip(("mean", "std"), args, strict=False)) | kwargs
        return torch.randn_like(target) * given.get("std", 1.0) + given.get("mean", 0.0)
    if name == "index_put_":
        return torch.ops.aten.index_put.default(target, *args, **kwargs)
    if name in ("copy_", "fill_", "zero_"):
        value = args[0] if args else 0
        if not isinstance(value, torch.Tensor):
            value = torch.full([1] * target.dim(), value, dtype=target.dtype)
        value = value if value.shape == target.shape else value.expand_as(target)
    else:
        out_of_place = f"__{name[3:]}" if name.endswith("__") else name[:-1]
        value = (getattr(torch.Tensor, out_of_place, None) or getattr(torch.ops.aten, out_of_place))(
            target, *args, **kwargs
        )
    return value if value.dtype == target.dtype else value.to(target.dtype)


class WithoutWrites(torch.overrides.TorchFunctionMode):
    """Tracks each tensor's latest value instead of writing to it. Writes to the model's inputs and state are kept."""

    def __init__(self, kept: Any) -> None:
        self.kept = bases_in(kept)
        # (original, latest value) by the original's id. Holding the original keeps its id from being reused.
        self.latest: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def read(self, tensor: torch.Tensor) -> torch.Tensor:
        root, value = self.latest.get(id(base_of(tensor)), (tensor, tensor))
        if tensor is root:
            return value
        picked = value.reshape(-1).index_select(0, positions_of(tensor))
        return picked.reshape(list(map(int, tensor.shape))) if tensor.dim() else picked.squeeze(0)

    def write(self, target: torch.Tensor, value: torch.Tensor) -> None:
        root = base_of(target)
        if target is not root:
            flat = self.read(root).reshape(-1).scatter(0, positions_of(target), value.reshape(-1))
            value = flat.reshape(list(map(int, root.shape))) if root.dim() else flat.squeeze(0)
        self.latest[id(root)] = root, value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.__name__.partition(".")[0], kwargs or {}
        if writes_in_place(name) and args and id(base_of(args[0])) not in self.kept:
            target, rest = args[0], tree_map_only(torch.Tensor, self.read, args[1:])
            if name == "__setitem__" and base_of(target[rest[0]]) is base_of(target):
                target, name, rest = target[rest[0]], "copy_", rest[1:]
            if name == "__setitem__":  # advanced indexing, which returns no view
                value = self.read(target).clone()
                value[rest[0]] = rest[1]
            else:
                value = written_value(name, self.read(target), *rest, **tree_map_only(torch.Tensor, self.read, kwargs))
            self.write(target, value)
            return args[0]
        stale = bases_in((args, kwargs)) & self.latest.keys()
        if not stale:
            return func(*args, **kwargs)
        if not writes_in_place(name):
            result = func(*args, **kwargs)
            if bases_in(result) & stale:
                return result  # a view, which is brought up to date when it is read
        args, kwargs = tree_map_only(torch.Tensor, self.read, (args, kwargs))
        return func(*args, **kwargs)


def without_writes(model: torch.nn.Module) -> Any:
    forward = model.forward

    @functools.wraps(forward)
    def out_of_place(*args: Any, **kwargs: Any) -> Any:
        with WithoutWrites([args, kwargs, *model.buffers(), *model.parameters()]) as values:
            outputs = forward(*args, **kwargs)
        return tree_map_only(torch.Tensor, values.read, outputs)

    return out_of_place
