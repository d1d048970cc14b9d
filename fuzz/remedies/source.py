"""Builds standalone source for a fix script, by copying the definitions and imports that its code needs."""

import ast
import functools
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

#: Each module depends only on those before it.
_MODULES = tuple(
    f"fuzz.remedies.{name}"
    for name in (
        "calls modes arguments operands equivalents decomposing indexing writes folding loading structures capturing"
    ).split()
)


@dataclass(frozen=True)
class _Definition:
    module: str
    text: str  # with the comments above it


def definitions_for(code: str, more: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """The imports and definitions that `code` needs, directly or not. `more` names extra modules to copy from."""
    imports, definitions = _library((*_MODULES, *more))
    needed, waiting = set[str](), set(_names(code))
    while waiting:
        needed.add(name := waiting.pop())
        waiting |= set(_names(definitions[name].text) if name in definitions else ()) - needed
    needed_imports = _merged_imports({imports[name] for name in needed & imports.keys()})
    return needed_imports, [definition.text for name, definition in definitions.items() if name in needed]


def standing_alone(code: str, more: Sequence[str] = ()) -> str:
    """`code` after copies of everything that it needs."""
    imports, definitions = definitions_for(code, more)
    return "\n\n\n".join(["\n".join(imports), *definitions, code])


def importing_ours(code: str, more: Sequence[str] = ()) -> str:
    """`code` after imports from this package. Our workers need this form, as they find a user's lines by file name."""
    (imports, definitions), names = _library((*_MODULES, *more)), sorted(set(_names(code)))
    lines = [f"from {definitions[name].module} import {name}" for name in names if name in definitions]
    return "\n".join([*(imports[name] for name in names if name in imports), *lines, code])


def _merged_imports(statements: set[str]) -> list[str]:
    """One import statement for each module: the standard library first, then an empty line, then the rest."""
    names: dict[str, list[str]] = {}
    for statement in sorted(statements, key=lambda line: (line.startswith("from"), line)):
        start, _, name = statement.rpartition(" ") if statement.startswith("from") else (statement, "", "")
        names.setdefault(start, []).append(name)
    lines = [f"{start} {', '.join(imported)}".strip() for start, imported in names.items()]
    standard = [line for line in lines if line.split()[1].partition(".")[0] in sys.stdlib_module_names]
    return [*standard, "", *(line for line in lines if line not in standard)]


def _names(code: str) -> Iterator[str]:
    return (node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))


@functools.cache
def _library(modules: tuple[str, ...]) -> tuple[dict[str, str], dict[str, _Definition]]:
    """The imports and definitions of these modules, by name. They are parsed, since importing may need a backend."""
    imports, definitions = dict[str, str](), dict[str, _Definition]()
    for module in modules:
        text = Path(getattr(importlib.util.find_spec(module), "origin", "")).read_text(encoding="utf-8")
        lines, end = text.splitlines(), 0
        for node in ast.parse(text).body:
            definition = _Definition(module, "\n".join(lines[end : node.end_lineno]).strip().replace("#: ", "# "))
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
