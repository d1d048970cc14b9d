"""Applies rewrites while a module runs, so that tracing and export capture the rewritten ops."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch.overrides import TorchFunctionMode

from fuzz.remedies.calls import AtenCall, fixed_shape, op_name, read_call, tensors_in, uncaptured


class Remedy(TorchFunctionMode):
    """Intercepts the torch functions that a model calls, to compute the same results in a way that converts."""

    def start(self, model: torch.nn.Module, inputs: list[torch.Tensor]) -> None:
        """Called before each run of the model."""

    def finish(self, outputs: Any) -> Any:
        """Called on the outputs of each run."""
        return outputs


class Rewrite(Remedy):
    """Computes each call of one op with `rewrite`. The call is kept if that raises, gives None or changes a type."""

    def __init__(self, op: str, rewrite: Callable[[AtenCall], Any]) -> None:
        super().__init__()
        self.op, self.rewrite = op, rewrite

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if op_name(func) != self.op:
            return func(*args, **kwargs)
        if torch.compiler.is_exporting():  # export has no real tensors, and removes this call if it goes unused
            result = func(*args, **kwargs)
        else:
            with uncaptured(), torch.random.fork_rng(devices=[]):
                result = func(*args, **kwargs)
        try:
            rewritten = tensors_in(self.rewrite(AtenCall(*read_call(func, args, kwargs), result)))
        except Exception:
            rewritten = []
        if not rewritten or list(map(type_key, rewritten)) != list(map(type_key, tensors_in(result))):
            return func(*args, **kwargs)
        return rewritten[0] if isinstance(result, torch.Tensor) else type(result)(rewritten)


def type_key(tensor: torch.Tensor) -> tuple[torch.dtype, str]:
    """The dtype and shape in a comparable form. Comparing export's symbolic sizes directly would make them static."""
    return tensor.dtype, str(fixed_shape(tensor) if torch.jit.is_tracing() else list(tensor.shape))


def apply_remedies(model: torch.nn.Module, remedies: Sequence[Remedy]) -> torch.nn.Module:
    """Patches `model.forward` in place, so names and state are kept. Each remedy sees the calls of those before it."""
    original = model.forward

    @functools.wraps(original)
    def forward(*args: Any, **kwargs: Any) -> Any:
        for remedy in remedies:
            remedy.start(model, tensors_in((args, kwargs)))
        with activated(remedies):
            outputs = original(*args, **kwargs)
        for index, remedy in enumerate(remedies):
            with activated(remedies[index + 1 :]):
                outputs = remedy.finish(outputs)
        return outputs

    if remedies:
        model.forward = forward
    return model


@contextlib.contextmanager
def activated(remedies: Sequence[Remedy]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        # Without this patch, torch's Python functions would be intercepted whole, hiding the ops that they call.
        for space in (torch.nn.functional, torch.functional, torch._tensor):
            for check in [name for name in vars(space) if name.startswith("has_torch_function")]:
                stack.enter_context(mock.patch.object(space, check, lambda *_: False))
        for remedy in reversed(remedies):
            stack.enter_context(remedy)
        yield
