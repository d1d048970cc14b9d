"""Constant folding: computes ahead of time the calls that depend on no input. A fix script copies this."""

import functools
import re
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from fuzz.remedies.applying import ahead_of_time


def with_constants_folded(forward: Any, op: str) -> Any:
    """Replaces each call of `op` by its result, if that depends on no input's values. Sizes count as constants."""
    varying: dict[int, Any] = {}

    def bases(values: Any) -> dict[int, Any]:
        tensors = [x if x._base is None else x._base for x in tree_leaves(values) if isinstance(x, torch.Tensor)]
        return {id(tensor): tensor for tensor in tensors}

    class Fold(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            name, kwargs = func.__name__.partition(".")[0], kwargs or {}
            read = tree_leaves((args[1:] if re.fullmatch(r"size|numel|new_\w+|\w+_like", name) else args, kwargs))
            if varying.keys() & bases(read) or re.search("rand|normal_?$|uniform|bernoulli|multinomial", name):
                result = func(*args, **kwargs)
                varying.update(bases([result, args[:1] if re.search("[^_]_$|^__(i...?|setitem)__", name) else ()]))
                return result
            if name != op or any(isinstance(x, (torch._subclasses.FakeTensor, torch.SymInt)) for x in args):
                return func(*args, **kwargs)
            return tree_map_only(torch.Tensor, lambda x: x.clone(), ahead_of_time(func, *args, **kwargs))

    @functools.wraps(forward)
    def folded(*args: Any, **kwargs: Any) -> Any:
        varying.clear()
        varying.update(bases((args, kwargs)))
        with Fold():
            return forward(*args, **kwargs)

    return folded
