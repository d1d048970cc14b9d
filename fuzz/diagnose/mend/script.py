"""Builds the script that converts a user's model with remedies applied."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from fuzz.backends.interface import TRACE
from fuzz.backends.protocol import FixCode
from fuzz.case.remedy import Change
from fuzz.diagnose.fixes import marked
from fuzz.eager.models import PACKAGE, Model, load_model
from fuzz.remedies.catalogue import remedy_sources
from fuzz.remedies.loading import dynamic_shapes_of
from fuzz.remedies.source import definitions_for, importing_ours, standing_alone

_ABOUT = '''"""Converts a model with the changes below. `convert()` returns the result; running this file saves it.

{changes}

This file was run in a clean process, and its result was compared with the unchanged module on eager PyTorch.
Generate it again after you change the model: a remedy may rely on the model's sizes and names.
"""'''
_MAIN = """if __name__ == "__main__":
    convert().save(sys.argv[1] if len(sys.argv) > 1 else str(Path(__file__).with_suffix({suffix!r})))"""


def users_script(target: str, file: Path, changes: Sequence[Change], code: FixCode) -> str:
    """The fix script. It refers to the user's file by a relative path, so the two can be moved together."""
    path, _, function = (target, "", "") if target.endswith(".pt2") else target.rpartition(":")
    source = f"Path(__file__).resolve().parent / {Path(os.path.relpath(path, file.resolve().parent)).as_posix()!r}"
    original = f"built_by({source}, {function!r})" if function else f"torch.export.load({source}), None, {{}}"
    shapes = dynamic_shapes_of(dict(load_model(target).settings))
    checks = [f"require_dynamic_shapes(arguments, {shapes!r})"] if remedy_sources(changes) else []
    own = f"{_build(target, original, changes, code, checks)}\n\n\ndef convert():\n    return {code.convert}(*build())"
    own = "\n\n\n".join(filter(None, [own, code.functions]))
    main = _MAIN.format(suffix=code.suffix)
    imports, definitions = definitions_for(f"{own}\n{main}", code.modules)
    listed = "\n".join(f"- {json.dumps(str(item))[1:-1]}" for item in changes)  # escaped, as names are the user's
    about = "\n\n".join(filter(None, [listed or "- none is needed", code.caveat]))
    head = "\n".join([_ABOUT.format(changes=about), "", *imports])
    return marked("\n\n\n".join([head, own, "# Helpers for build() and convert().", *definitions, main]) + "\n")


def lines_for_a_module(changes: Sequence[Change]) -> str:
    """Source of a function that applies these rewrites to a module. Empty if the changes are all settings."""
    remedies = ", ".join(remedy_sources(changes))
    about = '"""Call this on your module before you trace or export it. It was checked at the sizes given to fuzz."""'
    return remedies and standing_alone(f"def mend(model):\n    {about}\n    return apply_remedies(model, [{remedies}])")


def trial_script(target: str, changes: Sequence[Change], code: FixCode) -> str:
    """A script with the same `build()` as the fix script, which reuses the model that this process has loaded."""
    build = _build(target, f"already_loaded({target!r})", changes, code)
    return importing_ours(f"from {__name__} import already_loaded\n{build}", code.modules)


def already_loaded(target: str) -> tuple[Any, Any, dict[str, Any]]:
    """Like `built_by`, for a loaded model. The module is a shallow copy, so remedies leave the original unchanged."""
    model = load_model(target)
    arguments = {key: value for key, value in model.settings.items() if key != PACKAGE}
    args, kwargs = model.module.call.args, model.module.call.kwargs  # dynamic shapes may refer to these very tensors
    if model.captured is None:
        module = object.__new__(type(model.module.wrapped))  # `copy.copy` refuses a module with parametrizations
        vars(module).update(vars(model.module.wrapped))
        return module, kwargs or args, arguments
    has_examples = (
        isinstance(model.captured, torch.export.ExportedProgram) and model.captured.example_inputs is not None
    )
    return model.captured, None if has_examples else kwargs or args, arguments


def _build(target: str, original: str, changes: Sequence[Change], code: FixCode, checks: Sequence[str] = ()) -> str:
    lines = [f"model, inputs, arguments = {original}", *checks]
    if code.method:
        lines += _wrapper_and_names(load_model(target), code.method)
    if remedies := remedy_sources(changes):
        lines += ["remedies = [", *(f"    {item}," for item in remedies), "]", "model = with_remedies(model, remedies)"]
    lines += [*code.arguments, "return model, inputs, arguments"]
    return "\n    ".join(["def build():", *lines])


def _wrapper_and_names(model: Model, method: str) -> Iterator[str]:
    """The statements that keep the names of the inputs and outputs, and that wrap the module if it needs that."""
    why, call = model.module.why_needed(method), model.module.call
    if why and not isinstance(
        model.captured, torch.jit.ScriptModule if method == TRACE else torch.export.ExportedProgram
    ):
        yield f"# {method.capitalize()} needs a wrapper, since the module {json.dumps(why)[1:-1]}."
        yield "model, inputs = with_wrapper(model, inputs, arguments)"
    if method == TRACE or why:
        yield f'arguments["input_names"] = {json.dumps(call.input_names)}'
    if any(call.output_names):
        yield f'arguments["output_names"] = {json.dumps(call.output_names)}'
