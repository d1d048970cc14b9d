"""Reads a user's arguments for `torch.export.export`. Torch is imported on use, as a declaration must not need it."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from fuzz.backends.exported.arguments import DYNAMIC_SHAPES, EXPORT_ARGUMENTS, NO_GRAD
from fuzz.backends.interface import EXPORT, GRADIENTS, OFF, Interface

_NO_UPPER_BOUND = (
    "a dynamic axis has no upper bound, so the converted model takes no size above the example's; "
    "give its `Dim` a `max` to allow more"
)


def export_interface(
    settings: Mapping[str, Any], arguments: Sequence[str] = (), example_is_bound: bool = False
) -> Interface:
    """`arguments` are the stack's own. With `example_is_bound`, it plans an unbounded axis at the example's size."""
    import torch

    from fuzz.backends.exported.converting import export_as_given, grad_mode, picked
    from fuzz.backends.exported.ports import exported_ports, unbounded_sizes
    from fuzz.eager.models import PACKAGE

    taken = (*EXPORT_ARGUMENTS, NO_GRAD, *arguments)
    unused = [key for key in settings if key not in (*taken, PACKAGE)]

    def for_model(interface: Interface, model: Any) -> Interface:
        program = model.captured if isinstance(model.captured, torch.export.ExportedProgram) else None
        if program:
            interface = replace(interface, unused=[*interface.unused, *picked(settings, EXPORT_ARGUMENTS)])
        elif settings.get(DYNAMIC_SHAPES) is not None:
            with contextlib.suppress(Exception), grad_mode(settings):  # the worker reports a failed export
                program = export_as_given(model.module, settings)[0]
        if not program:
            return interface
        notes = [_NO_UPPER_BOUND] if example_is_bound and unbounded_sizes(program) else []
        return replace(interface, inputs=exported_ports(program, example_is_bound), notes=notes)

    options = {GRADIENTS: OFF} if settings.get(NO_GRAD) else {}
    return Interface(implies_states=(EXPORT,), options=options, arguments=taken, unused=unused, for_model=for_model)
