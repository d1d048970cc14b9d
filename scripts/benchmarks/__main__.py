"""`scripts/bench NAME [OPTIONS]` runs the `main` of the module with that name."""

import ast
import importlib
import os
import sys
import warnings
from pathlib import Path

import typer

from fuzz.backends.processes import QUIET_ENVIRONMENT

sources = {path.stem.replace("_", "-"): path.read_text() for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))}
summaries = {name: ast.get_docstring(ast.parse(text)) or "" for name, text in sources.items() if "\ndef main(" in text}
name = sys.argv.pop(1) if len(sys.argv) > 1 else ""
if name not in summaries:
    print("\n".join(f"{key:18}{text.splitlines()[0]}" for key, text in summaries.items()))
    sys.exit(2 * bool(name))
os.environ.update(QUIET_ENVIRONMENT)
warnings.simplefilter("ignore")
typer.run(importlib.import_module(f"benchmarks.{name.replace('-', '_')}").main)
