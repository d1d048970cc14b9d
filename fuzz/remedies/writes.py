"""Replaces in-place ops, including writes through views, by out-of-place ops."""

from typing import Any

import torch
from torch.utils._pytree import tree_map_only

from fuzz.remedies.calls import fixed_shape, op_name, tensors_in, uncaptured
from fuzz.remedies.modes import Remedy


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def writes_in_place(name: str) -> bool:
    if name.endswith("__"):
        return name in ("__setitem__", "__iand__", "__ior__", "__ixor__")
    return name.endswith("_") and name not in ("requires_grad_", "detach_")


def positions_of(view: torch.Tensor) -> torch.Tensor:
    """Where each element of a view lies in the flattened tensor that it is a view of."""
    root = base_of(view)
    whole, part = (fixed_shape(root), root.stride()), (fixed_shape(view), view.stride(), view.storage_offset())
    with uncaptured():
        numbered = torch.empty_strided(*whole, dtype=torch.int64)
        return numbered.copy_(torch.arange(numbered.numel()).view(whole[0])).as_strided(*part).flatten().clone()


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


class WithoutWrites(Remedy):
    """Tracks each tensor's latest value instead of writing to it. Writes to the model's inputs and state are kept."""

    def start(self, model: torch.nn.Module, inputs: list[torch.Tensor]) -> None:
        self.kept = {id(base_of(tensor)) for tensor in [*inputs, *model.buffers(), *model.parameters()]}
        # (original, latest value) by the original's id. Holding the original keeps its id from being reused.
        self.latest: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}

    def finish(self, outputs: Any) -> Any:
        return tree_map_only(torch.Tensor, self.read, outputs)

    def read(self, tensor: torch.Tensor) -> torch.Tensor:
        root, value = self.latest.get(id(base_of(tensor)), (tensor, tensor))
        if tensor is root:
            return value
        picked = value.reshape(-1).index_select(0, positions_of(tensor))
        return picked.reshape(fixed_shape(tensor)) if tensor.dim() else picked.squeeze(0)

    def write(self, target: torch.Tensor, value: torch.Tensor) -> None:
        root = base_of(target)
        if target is not root:
            flat = self.read(root).reshape(-1).scatter(0, positions_of(target), value.reshape(-1))
            value = flat.reshape(fixed_shape(root)) if root.dim() else flat.squeeze(0)
        self.latest[id(root)] = root, value

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op_name(func), kwargs or {}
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
        stale = {id(base_of(tensor)) for tensor in tensors_in((args, kwargs))} & self.latest.keys()
        if not stale:
            return func(*args, **kwargs)
        if not writes_in_place(name):
            result = func(*args, **kwargs)
            if name == "_base" or any(id(base_of(tensor)) in stale for tensor in tensors_in(result)):
                return result  # a view, which is brought up to date when it is read
        args, kwargs = tree_map_only(torch.Tensor, self.read, (args, kwargs))
        return func(*args, **kwargs)
