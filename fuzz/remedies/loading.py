"""Applies remedies to whatever a user's function returns. A fix script copies `dynamic_shapes_of`."""

import sys
from collections.abc import Sequence
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from fuzz.remedies.modes import Remedy, apply_remedies


def with_remedies(model: Any, remedies: Sequence[Remedy]) -> Any:
    """An exported program is exported again with its dynamic shapes. TorchScript is unchanged."""
    if isinstance(model, torch.jit.ScriptModule) or not remedies:
        return model
    if not isinstance(model, torch.export.ExportedProgram):
        return apply_remedies(model, remedies)
    module = apply_remedies(model.module(), remedies)
    return torch.export.export(module, *model.example_inputs, dynamic_shapes=dynamic_shapes_of(model), strict=False)


def dynamic_shapes_of(program: Any) -> Any:
    """What exports a program's module again with the same dynamic sizes."""

    def dim(symbol: Any) -> Any:
        bounds = program.range_constraints[symbol]
        low, high = int(bounds.lower), int(bounds.upper) if bounds.upper < sys.maxsize else None
        return torch.export.Dim(str(symbol), min=low, max=high) if symbol.is_Symbol else torch.export.Dim.AUTO

    shapes: Any = torch.export.ShapesCollection()
    values = [node.meta["val"] for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    examples = filter(torch.is_tensor, tree_leaves(program.example_inputs))
    for example, value in zip(examples, filter(torch.is_tensor, values), strict=True):
        sizes: Any = value.shape
        shapes[example] = {axis: dim(size.node.expr) for axis, size in enumerate(sizes) if type(size) is not int}
    return shapes
