"""The part of a fix script that exports a user's model. Standard library only."""

import functools
import textwrap
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from fuzz.backends.exported.arguments import EXPORT_ARGUMENTS, NO_GRAD
from fuzz.backends.fix_code import Built, FixCode
from fuzz.backends.interface import EXPORT, GRADIENTS

#: Statements that return what a stack makes of `program`.
Lowering = Callable[[Built], Iterable[str]]


def export_code(
    options: Mapping[str, str],
    lowering: Lowering,
    suffix: str,
    arguments: Sequence[str] = (),
    keys: Collection[str] = (),
    tensors_only: bool = False,
) -> FixCode:
    no_grad = [f'arguments["{NO_GRAD}"] = True'] if GRADIENTS in options else []
    return FixCode(
        (*no_grad, *arguments),
        functools.partial(_convert, lowering),
        (),
        suffix,
        method=EXPORT,
        keys=(*EXPORT_ARGUMENTS, NO_GRAD, *keys),
        needs_wrapper=functools.partial(_needs_wrapper, tensors_only),
    )


def _needs_wrapper(tensors_only: bool, model: Any) -> str:
    from fuzz.backends.exported.converting import export_as_given  # needs torch

    why: str = model.module.why_needed(EXPORT)
    return why if why and export_as_given(model.module, model.settings, tensors_only)[1] else ""


def _convert(lowering: Lowering, built: Built) -> list[str]:
    given = "".join(f', {key}=arguments["{key}"]' for key in EXPORT_ARGUMENTS if key in built.keys)
    program = "model" if built.as_given else f"torch.export.export(model, {built.call}{given})"
    lines = [f"program = {program}", *lowering(built)]
    if NO_GRAD not in built.keys:
        return lines
    return [f'with torch.set_grad_enabled(not arguments["{NO_GRAD}"]):', textwrap.indent("\n".join(lines), "    ")]
