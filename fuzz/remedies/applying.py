"""Puts functions in the place of torch's while a module runs. A fix script copies what it uses from here."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch


def redispatch_function(func: Any, types: Any, args: Any, kwargs: Any) -> Any:
    """Runs the body of one of torch's Python functions. Newer releases have this in `torch.overrides`."""
    scope = vars(sys.modules[func.__module__])
    checks = {name: check for name, check in scope.items() if name.startswith("has_torch_function")}
    scope.update(dict.fromkeys(checks, lambda *_: False))
    try:
        return func(*args, **kwargs)
    finally:
        scope.update(checks)


class Replace(torch.overrides.TorchFunctionMode, contextlib.ContextDecorator):
    """Sends calls of `functions` to `replacement`, which returns None to decline. Also those made `inside` others."""

    def __init__(self, replacement: Any, functions: Any, inside: Any = ()) -> None:
        self.replacement, self.functions, self.inside = replacement, functions, inside

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in self.inside:
            with self:
                return redispatch_function(func, types, args, kwargs or {})
        result = self.replacement(*args, **kwargs or {}) if func in self.functions else None
        return func(*args, **kwargs or {}) if result is None else result


def ahead_of_time(func: Any, *args: Any, **kwargs: Any) -> Any:
    """Tracing and export watch only their own thread, so what another thread computes becomes a constant."""
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(func, *args, **kwargs).result()


def base_of(tensor: torch.Tensor) -> torch.Tensor:
    return tensor if tensor._base is None else tensor._base


def writes_in_place(name: str) -> bool:
    if name.endswith("__"):
        return name in ("__setitem__", "__iand__", "__ior__", "__ixor__")
    return name.endswith("_") and name not in ("requires_grad_", "detach_")
