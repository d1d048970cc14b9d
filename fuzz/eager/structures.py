"""Finds and replaces the tensors in a model's inputs and outputs, whatever containers or objects hold them."""

import copy
import inspect
import numbers
import re
from collections import deque
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_flatten, tree_unflatten

#: Where a value lies in a structure: the index, key or attribute name at each level.
KeyPath = tuple[Any, ...]
ARRAYS = (torch.Tensor, np.ndarray)
NUMBERS = (numbers.Real, np.bool_, torch.SymInt, torch.SymFloat, torch.SymBool)


def one_level(value: Any) -> tuple[list[Any], Any]:
    return tree_flatten(value, is_leaf=lambda part: part is not value)


def parts_of(value: Any) -> dict[Any, Any] | None:
    """The items and attributes of a container or an object. None for a value that has no parts."""
    children, layout = one_level(value)
    if not layout.is_leaf():  # torch knows this type, so its order is that of an exported program
        names = list(value) if isinstance(value, Mapping) else list(getattr(value, "_fields", ()))
        names = names or [name for name, part in getattr(value, "__dict__", {}).items() if part is not None]
        return dict(zip(names, children, strict=True) if len(names) == len(children) else enumerate(children))
    is_code = isinstance(value, (type, torch.nn.Module)) or inspect.isroutine(value) or inspect.ismodule(value)
    if is_code or isinstance(value, (*ARRAYS, *NUMBERS, str, Enum)):
        return None
    slots = inspect.getmembers(type(value), inspect.ismemberdescriptor) if hasattr(value, "__slots__") else []
    attributes = {name: getattr(value, name) for name, _ in slots if hasattr(value, name)}
    attributes |= getattr(value, "__dict__", {})
    if isinstance(value, (dict, list, tuple, deque)):
        items = dict(value.items() if isinstance(value, dict) else enumerate(value))
        return items | {name: part for name, part in attributes.items() if name not in items}
    return attributes or None


def with_parts(value: Any, changed: dict[Any, Any]) -> Any:
    """A shallow copy of `value`, in which some of `parts_of(value)` are replaced."""
    parts, layout = (parts_of(value) or {}) | changed, one_level(value)[1]
    if not layout.is_leaf():
        return tree_unflatten(list(parts.values()), layout)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [parts[index] for index in range(len(value))])
    result = copy.copy(value)
    for key, part in changed.items():
        if key in value if isinstance(value, dict) else isinstance(key, int):
            result[key] = part
        else:
            object.__setattr__(result, key, part)  # a dataclass may be frozen
    return result


def leaves_of(value: Any, path: KeyPath = (), outer: tuple[Any, ...] = ()) -> dict[KeyPath, Any]:
    """Every value without parts, in order. A reference back to an `outer` object is not followed."""
    parts = parts_of(value)
    if parts is None:
        return {path: value}
    leaves, outer = dict[KeyPath, Any](), (*outer, value)
    for key, part in parts.items():
        if not any(part is holder for holder in outer):
            leaves |= leaves_of(part, (*path, key), outer)
    return leaves


def with_leaves(value: Any, leaves: Mapping[KeyPath, Any]) -> Any:
    """`value` with these leaves in place of its own. Only what holds them is copied."""
    if not leaves or () in leaves:
        return leaves.get((), value)
    by_key: dict[Any, dict[KeyPath, Any]] = {}
    for path, leaf in leaves.items():
        by_key.setdefault(path[0], {})[path[1:]] = leaf
    parts = parts_of(value) or {}
    return with_parts(value, {key: with_leaves(parts[key], inner) for key, inner in by_key.items()})


def as_tensor(leaf: Any) -> torch.Tensor:
    """A tensor as it is, a copy of a NumPy array, or a number as a 0-dim tensor."""
    if isinstance(leaf, torch.Tensor):
        return leaf
    if isinstance(leaf, np.ndarray):
        return torch.from_numpy(leaf.copy())
    return torch.tensor(leaf.item() if isinstance(leaf, np.generic) else leaf)


def results_in(outputs: Any) -> dict[KeyPath, Any]:
    """The tensors and arrays that a model returns, and the numbers beside them. A private number is bookkeeping."""
    results = {
        path: leaf
        for path, leaf in leaves_of(outputs).items()
        if isinstance(leaf, ARRAYS) or (isinstance(leaf, NUMBERS) and not (path and str(path[-1]).startswith("_")))
    }
    return results if any(isinstance(leaf, ARRAYS) for leaf in results.values()) else {}


def output_tensors(outputs: Any) -> tuple[torch.Tensor, ...]:
    return tuple(map(as_tensor, results_in(outputs).values()))


def names_for(paths: Sequence[KeyPath], taken: Sequence[str] = ()) -> list[str]:
    """A distinct identifier for each path, from its keys and attribute names. Empty for a path with only indices."""
    names: list[str] = []
    for path in paths:
        start = next((level for level, key in enumerate(path) if isinstance(key, str)), len(path))
        name = re.sub(r"\W", "_", "_".join(map(str, path[start:])), flags=re.ASCII).strip("_")
        name = f"var_{name}" if name[:1].isdigit() else name
        while name and (name in names or name in taken):
            name += "_1"
        names.append(name)
    return names
