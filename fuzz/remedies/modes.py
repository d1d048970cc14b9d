"""Puts rewrites in force while a module runs, so that tracing and export capture what they compute."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from fuzz.remedies.calls import Call, fixed_shape, op_name, read_call, tensors_in, uncaptured


class Remedy(TorchFunctionMode):
    def start(self, model: torch.nn.Module, inputs: list[torch.Tensor]) -> None:
        """Called before each run of the model."""

    def finish(self, outputs: Any) -> Any:
        return outputs


class Rewrite(Remedy):
    """Computes each call of one op another way. A call stays as it is where `rewrite` gives None, or does not fit."""

    def __init__(self, op: str, rewrite: Callable[[Call], Any]) -> None:
        super().__init__()
        self.op, self.rewrite = op, rewrite

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op_name(func) != self.op:
            return func(*args, **kwargs)
        if torch.compiler.is_exporting():  # it has no values to compute with aside, and drops a call that nothing reads
            result = func(*args, **kwargs)
        else:
            with uncaptured(), torch.random.fork_rng(devices=[]):
                result = func(*args, **kwargs)
        try:
            other = tensors_in(self.rewrite(Call(*read_call(func, args, kwargs), result)))
        except Exception:
            other = []
        if not other or list(map(type_key, other)) != list(map(type_key, tensors_in(result))):
            return func(*args, **kwargs)
        return other[0] if isinstance(result, torch.Tensor) else type(result)(other)


def type_key(tensor: torch.Tensor) -> tuple[torch.dtype, str]:
    """Comparing export's symbolic sizes themselves would fix them."""
    return tensor.dtype, str(fixed_shape(tensor) if torch.jit.is_tracing() else list(tensor.shape))


def apply_remedies(model: torch.nn.Module, remedies: Sequence[Remedy]) -> torch.nn.Module:
    """Changes `model` itself, which keeps its names and state. Each remedy sees what those before it compute."""
    plain = model.forward

    @functools.wraps(plain)
    def forward(*args: Any, **kwargs: Any) -> Any:
        for remedy in remedies:
            remedy.start(model, tensors_in((args, kwargs)))
        with in_force(remedies):
            outputs = plain(*args, **kwargs)
        for place, remedy in enumerate(remedies):
            with in_force(remedies[place + 1 :]):
                outputs = remedy.finish(outputs)
        return outputs

    if remedies:
        model.forward = forward
    return model


@contextlib.contextmanager
def in_force(remedies: Sequence[Remedy]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # A function that torch writes in Python would be shown whole, and hide the ops that it calls.
        for space in (torch.nn.functional, torch.functional, torch._tensor):
            for check in [name for name in vars(space) if name.startswith("has_torch_function")]:
                stack.enter_context(mock.patch.object(space, check, lambda *_: False))
        for remedy in reversed(remedies):
            stack.enter_context(remedy)
        yield
