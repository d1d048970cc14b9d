"""Intercepts the ops that code calls before torch decomposes them, as `torch.export` does."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dispatch.python import enable_pre_dispatch, enable_python_dispatcher
from torch._subclasses.schema_check_mode import SchemaCheckMode
from torch.utils._python_dispatch import TorchDispatchMode

#: Called in place of an op: `(op, args, kwargs) -> result`.
Handler = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class _Spy(SchemaCheckMode):
    """Subclasses `SchemaCheckMode` only because torch accepts just three of its own mode classes before dispatch."""

    def __init__(self, handler: Handler) -> None:
        TorchDispatchMode.__init__(self, torch._C.DispatchKey.PreDispatch)
        self._handler = handler

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handler(func, args, kwargs or {})


class _LateSpy(TorchDispatchMode):
    def __init__(self, handler: Handler) -> None:
        super().__init__()
        self._handler = handler

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Nothing is compiled here, and torch's guard against Dynamo would spend a second on importing it."""
        return False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return self._handler(func, args, kwargs or {})


def spying_after_dispatch(handler: Handler) -> TorchDispatchMode:
    """Intercepts the ops that reach a kernel: those into which `vmap` and composite ops are translated."""
    return _LateSpy(handler)


def spying_on_factories(handler: Handler) -> TorchDispatchMode:
    """Intercepts factory ops such as `zeros` and `randn`, which `spying` misses."""

    def if_factory(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        reads = any("Tensor" in str(arg.type) for arg in func._schema.arguments)
        return func(*args, **kwargs) if reads else handler(func, args, kwargs)

    return _LateSpy(if_factory)


@contextlib.contextmanager
def spying(handler: Handler) -> Iterator[None]:
    with enable_python_dispatcher(), enable_pre_dispatch(), _Spy(handler):
        yield
