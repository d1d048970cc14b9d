"""Runs source that we have printed. Standard library only, since every worker imports it."""

import linecache
import sys
from types import ModuleType
from typing import Any


def run_source(text: str, file: str, scope: dict[str, Any]) -> dict[str, Any]:
    """Returns `scope`, with what the text defines. `torch.jit.script` and Dynamo can read its lines, as of a file."""
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), scope)
    return scope


def run_as_main(text: str, file: str) -> None:
    """As `python FILE` would. Dynamo looks up a function's globals in the module that `sys.modules` has."""
    before, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        run_source(text, file, vars(sys.modules["__main__"]))
    finally:
        sys.modules["__main__"] = before
