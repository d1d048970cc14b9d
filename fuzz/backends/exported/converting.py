"""How a user's model is exported."""

import contextlib
from collections.abc import Mapping, Sequence
from typing import Any

import torch

from fuzz.backends.exported.arguments import DYNAMIC_SHAPES, EXPORT_ARGUMENTS, NO_GRAD
from fuzz.eager.capturing import Flat


def picked(arguments: Mapping[str, Any], keys: Sequence[str]) -> dict[str, Any]:
    return {key: arguments[key] for key in keys if arguments.get(key) is not None}


def grad_mode(arguments: Mapping[str, Any]) -> Any:
    """The context in which to export and convert."""
    return torch.no_grad() if arguments.get(NO_GRAD) else contextlib.nullcontext()


def export_as_given(flat: Flat, arguments: Mapping[str, Any], tensors_only: bool = False) -> tuple[Any, bool]:
    """Exports the module itself, or its wrapper if it must. Also returns whether it is the wrapper.

    It must if export refuses the module's inputs or outputs, or if they hold more than tensors for a converter that
    takes `tensors_only`. Dynamic shapes follow the module's own arguments, so with them it is never wrapped.
    """
    own, call = picked(arguments, EXPORT_ARGUMENTS), flat.call
    may_wrap = DYNAMIC_SHAPES not in own
    if not (may_wrap and tensors_only and flat.why_needed("export")):
        try:
            with flat.unchanged():
                return torch.export.export(call.model, call.args, call.kwargs, **own), False
        except Exception:
            if not (may_wrap and flat.why_needed("export")):
                raise
    with flat.unchanged():
        return torch.export.export(flat, call.example_inputs(), **own), True
