"""Turns a call of a user's module into the flat list of values that an exported program takes."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from torch.fx._pytree import tree_flatten_spec
from torch.utils._pytree import TreeSpec, tree_unflatten

from fuzz.eager.models import FlatModule


def flat_inputs(layout: TreeSpec, module: FlatModule, tensors: Sequence[torch.Tensor]) -> list[Any]:
    """The tensors and the module's constant arguments, in the order of a program whose inputs have this layout.

    An argument may be passed by name on one side and by position on the other. A program whose layout does not fit
    the module was exported from a wrapper, and gets the tensors in their order.
    """
    args, kwargs = module.arguments(tensors)
    try:
        positional, named = tree_unflatten([None] * layout.num_leaves, layout)
        if len(positional) != len(args):
            names = list(inspect.signature(module.wrapped.forward).parameters)
            kwargs = dict(zip(names[: len(args)], args, strict=True)) | kwargs
            args = tuple(kwargs.pop(name) for name in names[: len(positional)])
        values = tree_flatten_spec((args, {name: kwargs[name] for name in named}), layout)
    except (LookupError, TypeError, ValueError, RuntimeError):
        return list(tensors)
    is_whole = {id(tensor) for tensor in tensors} <= {id(value) for value in values}
    return values if is_whole else list(tensors)
