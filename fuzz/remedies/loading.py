"""Applies remedies to whatever a user's function returns. A fix script copies the last two functions."""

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
    module = apply_remedies(module_of(model), remedies)
    return torch.export.export(module, *model.example_inputs, dynamic_shapes=dynamic_shapes_of(model), strict=False)


def module_of(program: Any) -> torch.nn.Module:
    """Export would run the graph of `program.module()` itself, and never call its `forward`."""
    graph, module = program.module(), torch.nn.Module()
    vars(module).update(vars(graph), forward=graph.forward)
    return module


def dynamic_shapes_of(program: Any) -> Any:
    """What exports a program's module again with the same dynamic sizes."""

    def dim(symbol: Any) -> Any:
        bounds = program.range_constraints[symbol]
        low, high = int(bounds.lower), int(bounds.upper) if bounds.upper < sys.maxsize else None
        return torch.export.Dim(str(symbol), min=low, max=high) if symbol.is_Symbol else torch.export.Dim.AUTO

    shapes: Any = torch.export.ShapesCollection()
    values = [node.meta["val"] for node in program.graph.nodes if node.name in program.graph_signature.user_inputs]
    examples = filter(torch.is_tensor, tree_leaves(program.example_inputs))
    for example, value in zip(examples, (x for x in values if hasattr(x, "shape")), strict=True):
        shapes[example] = {axis: dim(n.node.expr) for axis, n in enumerate(value.shape) if type(n) is not int}
    return shapes
