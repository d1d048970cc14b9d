"""Copies functions out of `helpers.py`, which is read as text since it imports coremltools."""

import ast
import functools
from collections.abc import Iterable
from pathlib import Path


@functools.cache
def _functions() -> dict[str, tuple[str, set[str]]]:
    """For each function, its source and the names that it reads."""
    text = Path(__file__).with_name("helpers.py").read_text()
    found = {}
    for node in ast.parse(text).body:
        if isinstance(node, ast.FunctionDef):
            names = {inner.id for inner in ast.walk(node) if isinstance(inner, ast.Name)}
            found[node.name] = (ast.get_source_segment(text, node) or "", names)
    return found


def has_kernel(op_type: str) -> bool:
    return op_type in _functions()


def sources(wanted: Iterable[str]) -> list[str]:
    """The source of these functions and of all that they call, in the file's order."""
    needed, functions = set(wanted), _functions()
    while more := {name for function in needed for name in functions[function][1] if name in functions} - needed:
        needed |= more
    return [source for name, (source, _) in functions.items() if name in needed]
