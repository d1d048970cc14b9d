"""Sees the ops that code calls before torch decomposes them, as `torch.export` does."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dispatch.python import enable_pre_dispatch, enable_python_dispatcher
from torch._subclasses.schema_check_mode import SchemaCheckMode
from torch.utils._python_dispatch import TorchDispatchMode

#: Stands between the code and an op: `(op, args, kwargs) -> result`.
Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class _Spy(SchemaCheckMode):
    """Of that class only because torch lets just three of its own run before dispatch."""

    def __init__(self, handler: Handler) -> None:
        TorchDispatchMode.__init__(self, torch._C.DispatchKey.PreDispatch)
        self._handler = handler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handler(func, args, kwargs or {})


@contextlib.contextmanager
def spying(handler: Handler) -> Iterator[None]:
    with enable_python_dispatcher(), enable_pre_dispatch(), _Spy(handler):
        yield
