"""Constant folding: computes ahead of time the calls that depend on no input."""

from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from fuzz.remedies.calls import fixed_shape, op_name, tensors_in, uncaptured
from fuzz.remedies.modes import Remedy
from fuzz.remedies.writes import base_of, writes_in_place


class Fold(Remedy):
    """Replaces each call of one op by its result, if that depends on no input's values. Sizes count as static."""

    def __init__(self, op: str) -> None:
        super().__init__()
        self.op = op

    def start(self, model: torch.nn.Module, inputs: list[torch.Tensor]) -> None:
        self.varying = WeakIdKeyDictionary({base_of(tensor): True for tensor in inputs})

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op_name(func), kwargs or {}
        reads_type_only = name in ("size", "shape", "numel") or name.startswith("new_") or name.endswith("_like")
        given = tree_leaves((args[1:] if reads_type_only else args, kwargs))
        if any(base_of(tensor) in self.varying for tensor in tensors_in(given)) or is_random(name):
            result = func(*args, **kwargs)
            changed = tensors_in([result, args[0] if writes_in_place(name) else None])
            self.varying.update({base_of(tensor): True for tensor in changed})
            return result
        unknown = (torch._subclasses.FakeTensor, torch.SymInt)  # during export, weights have no values
        if name != self.op or writes_in_place(name) or any(isinstance(value, unknown) for value in given):
            return func(*args, **kwargs)
        with uncaptured():
            if reads_type_only:
                shape = fixed_shape(args[0]) if name.endswith("_like") else []
                args = torch.zeros(shape, dtype=args[0].dtype), *args[1:]
            result = tree_map_only(torch.Tensor, lambda tensor: tensor.detach().clone(), func(*args, **kwargs))
        return tree_map_only(torch.Tensor, torch.clone, result)  # the model may write into it


def is_random(name: str) -> bool:
    packet = getattr(torch.ops.aten, name, None) if name and not name.startswith("__") else None
    overloads = [getattr(packet, overload) for overload in getattr(packet, "overloads", list)()]
    seeded = any(torch.Tag.nondeterministic_seeded in op.tags for op in overloads)
    return seeded and not any(word in name for word in ("dropout", "attention"))  # these are random only in training
