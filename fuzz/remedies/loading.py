"""Builds a user's model as `fuzz reduce` does, for a script that cannot import this package."""

import importlib.util
import sys
from pathlib import Path
from typing import Any

import torch
from torch.utils._pytree import tree_flatten

from fuzz.remedies.calls import tensors_in
from fuzz.remedies.modes import Remedy, apply_remedies


def built_by(path: Path, function: str) -> tuple[Any, Any, dict[str, Any]]:
    """Calls `function` in that file. Returns the model, its example inputs and the converter's arguments."""
    torch.manual_seed(0)  # gives the same random weights as when the fix was checked
    spec: Any = importlib.util.spec_from_file_location(f"_model_{path.stem}", path)
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    spec.loader.exec_module(module)
    return as_built(getattr(module, function)())


def as_built(built: Any) -> tuple[Any, Any, dict[str, Any]]:
    """Splits what the model's function returned. "after" runs after conversion; what only a check uses is dropped."""
    model, inputs, arguments, last = [*built, None, None][:4]
    arguments = {key: value for key, value in (arguments or {}).items() if key not in ("package", "examples")}
    return model, inputs, arguments | ({"after": last} if callable(last) else {})


def dynamic_shapes_of(arguments: dict[str, Any]) -> list[str]:
    """Describes each input to which the converter's `inputs` argument gives a dynamic shape."""
    found = []
    for index, described in enumerate(tree_flatten(arguments.get("inputs") or [])[0]):
        shape = getattr(described, "shape", None)
        sizes = getattr(shape, "shape", ())
        if listed := getattr(shape, "shapes", None):
            found.append(f"input {index}: {' or '.join(str(list(choice.shape)) for choice in listed)}")
        elif any(hasattr(size, "lower_bound") for size in sizes):
            axes = (f"{n.lower_bound} to {n.upper_bound}" if hasattr(n, "lower_bound") else str(n) for n in sizes)
            found.append(f"input {index}: [{', '.join(axes)}]")
    return found


def require_dynamic_shapes(arguments: dict[str, Any], checked: list[str]) -> None:
    """Refuses dynamic shapes that were not checked. A rewrite may make a size static, and be wrong for others."""
    if (asked := dynamic_shapes_of(arguments)) != checked:
        raise ValueError(
            f"These rewrites were checked for the dynamic shapes {checked}, but the model now asks for {asked}. "
            "Run fuzz reduce --fix again."
        )


def with_remedies(model: Any, remedies: list[Remedy]) -> Any:
    """Applies the remedies. An exported program is exported again with its dynamic shapes; TorchScript is unchanged."""
    if isinstance(model, torch.jit.ScriptModule):
        return model
    if not isinstance(model, torch.export.ExportedProgram):
        return apply_remedies(model, remedies)
    placeholders = [node.meta["val"] for node in model.graph.nodes if node.name in model.graph_signature.user_inputs]
    shapes: Any = torch.export.ShapesCollection()
    for example, tensor in zip(tensors_in(model.example_inputs), tensors_in(placeholders), strict=True):
        sizes: Any = tensor.shape
        dynamic = {axis: size.node.expr for axis, size in enumerate(sizes) if isinstance(size, torch.SymInt)}
        shapes[example] = {axis: dimension_of(size, model.range_constraints[size]) for axis, size in dynamic.items()}
    module = apply_remedies(model.module(), remedies)
    return torch.export.export(module, *model.example_inputs, dynamic_shapes=shapes, strict=False)


def dimension_of(symbol: Any, bounds: Any) -> Any:
    most = int(bounds.upper) if bounds.upper < sys.maxsize else None
    return torch.export.Dim(str(symbol), min=int(bounds.lower), max=most) if symbol.is_Symbol else torch.export.Dim.AUTO
