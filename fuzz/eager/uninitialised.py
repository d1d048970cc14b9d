"""The ops that return uninitialised memory, and a deterministic way to run them."""

from collections.abc import Callable
from typing import Any

import torch

UNINITIALISED = frozenset("empty empty_like empty_permuted empty_strided new_empty new_empty_strided".split())


def is_unpredictable(name: str) -> bool:
    """Whether the result of the op with this short name cannot be compared with eager's."""
    return name in UNINITIALISED or name.startswith("rand")


def leaves_memory_unset(operator: Callable[..., Any]) -> bool:
    return isinstance(operator, torch._ops.OpOverload) and operator.overloadpacket.__name__ in UNINITIALISED


def call_zeroed(operator: Callable[..., Any], args: list[Any], kwargs: dict[str, Any]) -> Any:
    """A `Caller` for code that decides anything from a run's values: fresh memory always reads as zeros."""
    result = operator(*args, **kwargs)
    if leaves_memory_unset(operator):
        result.untyped_storage().fill_(0)
    return result
