"""The remedies as source that stands alone: the definitions that some code needs, and their imports."""

import ast
import functools
from collections.abc import Iterator
from pathlib import Path

#: In an order in which each needs only those before it.
_MODULES = ("calls", "modes", "arguments", "operands", "twins", "decomposing", "indexing", "writes", "folding")


def definitions_for(code: str) -> tuple[list[str], list[str]]:
    """The import statements and the definitions that `code` needs, with all that those need in turn."""
    imports, definitions = _library()
    needed, waiting = set[str](), set(_names(code))
    while waiting:
        needed.add(name := waiting.pop())
        waiting |= set(_names(definitions.get(name, ""))) - needed
    statements = sorted({imports[name] for name in needed & imports.keys()}, key=_import_order)
    return statements, [text for name, text in definitions.items() if name in needed]


def standing_alone(code: str) -> str:
    imports, definitions = definitions_for(code)
    return "\n\n\n".join(["\n".join(imports), *definitions, code])


def _import_order(statement: str) -> tuple[bool, bool, str]:
    return "torch" in statement, statement.startswith("from"), statement


def _names(code: str) -> Iterator[str]:
    return (node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))


@functools.cache
def _library() -> tuple[dict[str, str], dict[str, str]]:
    imports, definitions = dict[str, str](), dict[str, str]()
    for module in _MODULES:
        text = Path(__file__).with_name(f"{module}.py").read_text(encoding="utf-8")
        lines, end = text.splitlines(), 0
        for node in ast.parse(text).body:
            with_comments = "\n".join(lines[end : node.end_lineno]).strip().replace("#: ", "# ")
            end = node.end_lineno or 0
            if isinstance(node, ast.Import):
                imports.update((each.name, f"import {each.name}") for each in node.names)
            elif isinstance(node, ast.ImportFrom) and not (node.module or "").startswith("fuzz."):
                imports.update((each.name, f"from {node.module} import {each.name}") for each in node.names)
            elif isinstance(node, (ast.FunctionDef, ast.ClassDef)):
                definitions[node.name] = with_comments
            elif isinstance(node, ast.Assign):
                definitions[ast.unparse(node.targets[0])] = with_comments
    return imports, definitions
