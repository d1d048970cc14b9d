"""Remembers the module from which a user's own `torch.jit.trace` was made. The trace no longer shows what it froze."""

import contextlib
import functools
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple
from unittest import mock

import torch


class Original(NamedTuple):
    module: torch.nn.Module
    args: tuple[Any, ...]  # those that it was traced on
    kwargs: dict[str, Any]
    buffers: dict[str, torch.Tensor]  # as they were before tracing ran the module


_originals: weakref.WeakKeyDictionary[Any, Original] = weakref.WeakKeyDictionary()


@contextlib.contextmanager
def remembering_traces() -> Iterator[None]:
    real: Any = getattr(torch.jit, "trace", None)
    if real is None:  # torch 2.16 removed it
        yield
        return

    @functools.wraps(real)
    def trace(func: Any, example_inputs: Any = None, *args: Any, **kwargs: Any) -> Any:
        named = func.named_buffers() if isinstance(func, torch.nn.Module) else ()
        buffers = {name: buffer.detach().clone() for name, buffer in named}
        traced = real(func, example_inputs, *args, **kwargs)
        if isinstance(func, torch.nn.Module) and traced is not func:
            given = (example_inputs,) if isinstance(example_inputs, (torch.Tensor, dict)) else example_inputs or ()
            _originals[traced] = Original(func, tuple(given), kwargs.get("example_kwarg_inputs") or {}, buffers)
        return traced

    with mock.patch.object(torch.jit, "trace", trace):
        yield


def original_of(traced: torch.jit.ScriptModule) -> Original | None:
    return _originals.get(traced)
