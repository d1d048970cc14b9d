"""The remedies as source that stands alone: the definitions that some code needs, and their imports."""

import ast
import functools
import importlib.util
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

#: In an order in which each needs only those before it.
_MODULES = tuple(
    f"fuzz.remedies.{name}"
    for name in "calls modes arguments operands twins decomposing indexing writes folding loading".split()
)


@dataclass(frozen=True)
class _Definition:
    module: str
    text: str  # with the comments above it


def definitions_for(code: str, more: Sequence[str] = ()) -> tuple[list[str], list[str]]:
    """The imports and the definitions that `code` needs, with all that those need. `more` are further modules."""
    imports, definitions = _library((*_MODULES, *more))
    needed, waiting = set[str](), set(_names(code))
    while waiting:
        needed.add(name := waiting.pop())
        waiting |= set(_names(definitions[name].text) if name in definitions else ()) - needed
    return _tidied({imports[name] for name in needed & imports.keys()}), [
        each.text for name, each in definitions.items() if name in needed
    ]


def standing_alone(code: str, more: Sequence[str] = ()) -> str:
    imports, definitions = definitions_for(code, more)
    return "\n\n\n".join(["\n".join(imports), *definitions, code])


def importing_ours(code: str, more: Sequence[str] = ()) -> str:
    """The same code for our own processes, which tell a user's lines from ours by their files."""
    (imports, definitions), names = _library((*_MODULES, *more)), sorted(set(_names(code)))
    lines = [f"from {definitions[name].module} import {name}" for name in names if name in definitions]
    return "\n".join([*(imports[name] for name in names if name in imports), *lines, code])


def _tidied(statements: set[str]) -> list[str]:
    """One statement a module, with Python's own modules first and an empty line after them."""
    names: dict[str, list[str]] = {}
    for statement in sorted(statements, key=lambda each: (each.startswith("from"), each)):
        start, _, name = statement.rpartition(" ") if statement.startswith("from") else (statement, "", "")
        names.setdefault(start, []).append(name)
    lines = [f"{start} {', '.join(each)}".strip() for start, each in names.items()]
    standard = [each for each in lines if each.split()[1].partition(".")[0] in sys.stdlib_module_names]
    return [*standard, "", *(each for each in lines if each not in standard)]


def _names(code: str) -> Iterator[str]:
    return (node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))


@functools.cache
def _library(modules: tuple[str, ...]) -> tuple[dict[str, str], dict[str, _Definition]]:
    """Read and never imported, since a backend's module needs the backend."""
    imports, definitions = dict[str, str](), dict[str, _Definition]()
    for module in modules:
        text = Path(getattr(importlib.util.find_spec(module), "origin", "")).read_text(encoding="utf-8")
        lines, end = text.splitlines(), 0
        for node in ast.parse(text).body:
            definition = _Definition(module, "\n".join(lines[end : node.end_lineno]).strip().replace("#: ", "# "))
            end = node.end_lineno or 0
            if isinstance(node, ast.Import):
                imports.update((it.asname or it.name.partition(".")[0], ast.unparse(node)) for it in node.names)
            elif isinstance(node, ast.ImportFrom) and not (node.module or "").startswith("fuzz."):
                imports.update((each.name, f"from {node.module} import {each.name}") for each in node.names)
            elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                definitions[node.name] = definition
            elif isinstance(node, ast.Assign):
                definitions[ast.unparse(node.targets[0])] = definition
    return imports, definitions
