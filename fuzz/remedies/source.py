"""Builds standalone source for a fix script, by copying the definitions and imports that its code needs."""

import ast
import functools
import importlib.util
import io
import sys
import tokenize
from collections.abc import Mapping, Sequence
from pathlib import Path

from fuzz.remedies.calls import IMPORTS
from fuzz.remedies.functions import names_in

#: Each module depends only on those before it.
_MODULES = tuple(f"fuzz.remedies.{name}" for name in "applying ordinary indexing writes folding loading".split())
_WIDTH = 120


def definitions_for(
    code: str, more: Sequence[str] = (), imports: Mapping[str, str] | None = None
) -> tuple[list[str], list[str]]:
    """The imports and definitions that `code` needs, directly or not.

    `more` names extra modules to copy from. `imports` has the statement for each name that is imported instead.
    """
    known, definitions = _library((*_MODULES, *more))
    known = IMPORTS | known | dict(imports or {})
    definitions = {name: text for name, text in definitions.items() if name not in (imports or {})}
    needed, waiting = set[str](), set(_free_names(code))
    while waiting:
        needed.add(name := waiting.pop())
        waiting |= (_free_names(definitions[name][1]) if name in definitions else set()) - needed
    statements = {known[name] for name in needed & known.keys()}
    return _merged_imports(statements), [text for name, (_, text) in definitions.items() if name in needed]


def standing_alone(code: str, more: Sequence[str] = (), imports: Mapping[str, str] | None = None) -> str:
    """`code` after copies of everything that it needs."""
    statements, definitions = definitions_for(code, more, imports)
    return wrapped("\n\n\n".join(["\n".join(statements), *definitions, code]))


def importing_ours(code: str, more: Sequence[str] = (), imports: Mapping[str, str] | None = None) -> str:
    """`code` after imports from this package. Our workers need this form, as they find a user's lines by file name."""
    (known, definitions), names = _library((*_MODULES, *more)), sorted(_free_names(code))
    known = known | dict(imports or {})
    lines = [f"from {definitions[name][0]} import {name}" for name in names if name in definitions]
    return "\n".join([*(known[name] for name in names if name in known), *lines, code])


def wrapped(source: str) -> str:
    """Breaks each long line after commas inside brackets."""
    lines, depth, commas = source.split("\n"), 0, dict[int, list[int]]()
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        if token.type == tokenize.OP:
            depth += (token.string in "([{") - (token.string in ")]}")
            if token.string == "," and depth:
                commas.setdefault(token.start[0] - 1, []).append(token.end[1])
    for number, columns in commas.items():
        line, pieces, start, indent = lines[number], [], 0, ""
        while len(indent) + len(line) - start > _WIDTH:
            fitting = [column for column in columns if start < column <= start + _WIDTH - len(indent)]
            if not fitting:
                break
            pieces.append(indent + line[start : fitting[-1]])
            start = fitting[-1] + (line[fitting[-1] : fitting[-1] + 1] == " ")
            indent = " " * (len(line) - len(line.lstrip()) + (8 if line.endswith(":") else 4))
        lines[number] = "\n".join([*pieces, indent + line[start:]])
    return "\n".join(lines)


def _merged_imports(statements: set[str]) -> list[str]:
    """One import statement for each module: the standard library first, then an empty line, then the rest."""
    names: dict[str, list[str]] = {}
    for statement in sorted(statements, key=lambda line: (line.startswith("from"), line.split()[1].lower(), line)):
        start, _, name = statement.rpartition(" ") if statement.startswith("from") else (statement, "", "")
        names.setdefault(start, []).append(name)
    lines = [f"{start} {', '.join(imported)}".strip() for start, imported in names.items()]
    standard = [line for line in lines if line.split()[1].partition(".")[0] in sys.stdlib_module_names]
    others = [line for line in lines if line not in standard]
    return [*standard, *([""] if standard and others else []), *others]


def _free_names(code: str) -> set[str]:
    """Without the parameters and variables, of which one may have the name of a helper or a module."""
    nodes = list(ast.walk(ast.parse(code)))
    bound = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return set(names_in(code)) - bound - {node.arg for node in nodes if isinstance(node, ast.arg)}


def _unannotated(text: str) -> str:
    """Like the rest of a script. It then needs no imports for the types."""
    lines, spans = text.split("\n"), []
    for node in ast.walk(ast.parse(text)):
        is_typed = isinstance(node, ast.arg) or (isinstance(node, ast.AnnAssign) and node.value)
        hint = getattr(node, "annotation", None) if is_typed else getattr(node, "returns", None)
        if hint and hint.lineno == hint.end_lineno:
            spans.append((hint.lineno - 1, hint.col_offset, hint.end_col_offset, isinstance(node, ast.arg)))
    for number, start, end, is_parameter in sorted(spans, reverse=True):
        before, after = lines[number][:start].removesuffix(": ").removesuffix(" -> "), lines[number][end:]
        lines[number] = before + ("=" + after[3:] if is_parameter and after.startswith(" = ") else after)
    return "\n".join(lines)


@functools.cache
def _library(modules: tuple[str, ...]) -> tuple[dict[str, str], dict[str, tuple[str, str]]]:
    """Each import, and each definition's module and text, by name. They are parsed, as importing may need a backend."""
    imports, definitions = dict[str, str](), dict[str, tuple[str, str]]()
    for module in modules:
        text = _unannotated(Path(getattr(importlib.util.find_spec(module), "origin", "")).read_text(encoding="utf-8"))
        lines, end = text.splitlines(), 0
        for node in ast.parse(text).body:
            definition = module, "\n".join(lines[end : node.end_lineno]).strip().replace("#: ", "# ")
            end = node.end_lineno or 0
            if isinstance(node, ast.Import):
                imports.update(
                    (alias.asname or alias.name.partition(".")[0], ast.unparse(node)) for alias in node.names
                )
            elif isinstance(node, ast.ImportFrom) and not (node.module or "").startswith("fuzz."):
                imports.update((alias.name, f"from {node.module} import {alias.name}") for alias in node.names)
            elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                definitions[node.name] = definition
            elif isinstance(node, ast.Assign):
                definitions[ast.unparse(node.targets[0])] = definition
    return imports, definitions
