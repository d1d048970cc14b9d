"""Builds the script that converts a user's model with remedies applied."""

import json
import os
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch

from fuzz.backends.fix_code import FixCode
from fuzz.case.remedy import SETTINGS, Change, RemedyKind
from fuzz.diagnose.fixes import marked
from fuzz.diagnose.mend.building import CAPTURING_MODULES, Builder
from fuzz.diagnose.model.source import ModelSource
from fuzz.eager.live import SUFFIX as LIVE
from fuzz.eager.models import PACKAGE, load_model
from fuzz.remedies.catalogue import remedies_for
from fuzz.remedies.functions import names_in
from fuzz.remedies.loading import with_remedies
from fuzz.remedies.modes import Remedy
from fuzz.remedies.source import definitions_for, importing_ours, standing_alone, wrapped

#: Each change that has a remedy, with that remedy after it has seen the model's calls.
Seen = Sequence[tuple[Change, Remedy]]

_ABOUT = '''"""Converts {model} with the changes below. Run this file to save the result, or call `convert()`.

{changes}The result was compared with the unchanged module. Generate this file again after you change the model.
"""'''
_IMPORTS = {"importlib": "import importlib.util", "copy": "import copy", "re": "import re", "sys": "import sys"}
_IMPORTS |= {"Path": "from pathlib import Path", "read_live": "from fuzz.eager.live import read_live"}
_REDISPATCH = {"redispatch_function": "from torch.overrides import redispatch_function"}


def users_script(
    subject: ModelSource, file: Path, seen: Seen, code: FixCode, notes: Mapping[Change, str], has_redispatch: bool
) -> str:
    """The fix script. It refers to the user's file by a relative path, so the two can be moved together.

    `notes` says for each change which fault it avoids. It is a comment above the change's function, if that has one.
    """
    target = subject.target
    path, _, function = (target, "", "") if target.endswith((".pt2", LIVE)) else target.rpartition(":")
    relative = Path(os.path.relpath(path, file.resolve().parent)).as_posix()
    functions, wrappers, bakes_sizes, commented = _written(seen, notes)
    builder = Builder(load_model(target), code, any(step.is_quantised for step in subject.case.steps))
    build = builder.lines(relative, function, wrappers, bakes_sizes)
    convert = list(code.convert(builder.built))
    parts = [
        name if name in names_in(_function("convert", convert)) else "_" for name in ("model", "inputs", "arguments")
    ]
    convert.insert(0, f"{', '.join(parts)} = build()")
    own = [_function("build", build), _function("convert", convert), code.functions]
    destination = f"sys.argv[1] if len(sys.argv) > 1 else str(Path(__file__).with_suffix({json.dumps(code.suffix)}))"
    main = "\n    ".join(
        ['if __name__ == "__main__":', *(line.format(destination) for line in code.save(builder.built))]
    )
    imports = _IMPORTS | dict(code.imports) | (_REDISPATCH if has_redispatch else {})
    statements, helpers = definitions_for(
        "\n".join([*functions, *own, main]), (*CAPTURING_MODULES, *code.modules), imports
    )
    listed = [
        _paragraph(f"{_sentence(change)} {note}", "- ", "  ")
        for change, note in notes.items()
        if change not in commented
    ]
    listed += [_paragraph(code.caveat)] if code.caveat else []
    changes = "".join(f"{_escaped(line)}\n" for line in listed) + ("\n" if listed else "")
    about = _ABOUT.format(model=_escaped(Path(target).name), changes=changes)
    about = about if functions or listed else about.replace(" with the changes below", " as it is")
    head = "\n".join([about, "", *statements])
    return marked(wrapped("\n\n\n".join(filter(None, [head, *functions, *helpers, *own, main]))) + "\n")


def lines_for_a_module(seen: Seen, notes: Mapping[Change, str]) -> str:
    """Source of a function that applies these rewrites to a module. Empty if none changed a call."""
    functions, wrappers, _, _ = _written(seen, notes)
    about = '"""Call this on your module before you trace or export it. It was checked at the sizes given to fuzz."""'
    lines = [about, *(f"model.forward = {wrapper}" for wrapper in wrappers), "return model"]
    code = "\n\n\n".join([*functions, _function("mend", lines, "model")])
    imports = _REDISPATCH if hasattr(torch.overrides, "redispatch_function") else {}
    return standing_alone(code, imports=imports) if wrappers else ""


def comment(text: str) -> str:
    return _paragraph(text, "# ", "# ") + "\n" if text else ""


def _written(seen: Seen, notes: Mapping[Change, str]) -> tuple[list[str], list[str], bool, set[Change]]:
    """The functions, the expressions that apply them, whether any makes a size constant, and whose they are."""
    functions, wrappers, bakes_sizes, commented = list[str](), list[str](), False, set[Change]()
    for index, (change, remedy) in enumerate(seen):
        written = remedy.written([later for _, later in seen[index + 1 :]])
        for function in written.functions:
            functions.append(("" if change in commented else comment(notes.get(change, ""))) + function)
            commented.add(change)
        wrappers += written.wrappers
        bakes_sizes |= written.bakes_sizes
    return functions, wrappers, bakes_sizes, commented


def _function(name: str, lines: Sequence[str], parameters: str = "") -> str:
    return f"def {name}({parameters}):\n" + textwrap.indent("\n".join(lines), "    ")


def _sentence(change: Change) -> str:
    return f"{str(change)[0].upper()}{str(change)[1:]}."


def _paragraph(text: str, first: str = "", others: str = "") -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return textwrap.fill(
        text, 118, initial_indent=first, subsequent_indent=others, break_long_words=False, break_on_hyphens=False
    )


def _escaped(text: str) -> str:
    """For a docstring, since names are the user's."""
    return text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"').encode(errors="replace").decode()


def trial_script(target: str, changes: Sequence[Change], code: FixCode) -> str:
    """A script whose `build()` gives the changed model and arguments. It reuses the model that this process has."""
    rewrites = [(change.kind.value, change.subject) for change in changes if change.kind not in SETTINGS]
    lines = [f"model, inputs, arguments = with_changes({target!r}, {rewrites!r})", *code.arguments]
    build = _function("build", [*lines, "return model, inputs, arguments"])
    return importing_ours(f"from {__name__} import with_changes\n{build}", code.modules, code.imports)


def pasted_script(target: str, lines: str) -> str:
    """A script whose `build()` gives the module after the `mend` in these lines."""
    loaded = f"model, inputs, arguments = already_loaded({target!r})"
    module = "model if callable(getattr(model, 'forward', None)) else model.module()"
    example = "model.example_inputs[1] or model.example_inputs[0] if inputs is None else inputs"
    build = _function("build", [loaded, f"return mend({module}), {example}, arguments"])
    return f"from {__name__} import already_loaded\n{lines}\n{build}"


def with_changes(target: str, rewrites: Sequence[tuple[Any, str]]) -> tuple[Any, Any, dict[str, Any]]:
    changes = [Change(RemedyKind(kind), op) for kind, op in rewrites]
    model, inputs, arguments = already_loaded(target)
    return with_remedies(model, [remedy for _, remedy in remedies_for(changes)]), inputs, arguments


def already_loaded(target: str) -> tuple[Any, Any, dict[str, Any]]:
    """What the user's function returned. The module is a shallow copy, so remedies leave the original unchanged."""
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
