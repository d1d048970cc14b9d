"""Watches the converter's graph passes: which one is running, and the program after each that changes it."""

import functools
import itertools
import operator
from collections.abc import Callable, Collection
from typing import Any

from coremltools.converters.mil.mil.passes.graph_pass import AbstractGraphPass
from coremltools.converters.mil.mil.passes.pass_registry import PASS_REGISTRY

from fuzz.backends.cpu_account import in_backend


class PassWatcher:
    """Wraps `AbstractGraphPass.__call__`, for the life of the process: the converter has no hook for this."""

    def __init__(self) -> None:
        self.running = ""  # the name of the running pass; it is kept if the pass raises
        self._on_change: Callable[[str, Any], None] | None = None
        self._last_structure: list[Any] | None = None
        self.rewrites = set[str]()
        self._names: Collection[str] = ()
        self._wrapped = set[type]()
        original = AbstractGraphPass.__call__
        AbstractGraphPass.__call__ = lambda graph_pass, program: self._apply(original, graph_pass, program)

    def reset(self, on_change: Callable[[str, Any], None] | None) -> None:
        """`on_change(name, program)` is called before the first pass, with no name, and after each change."""
        self.running, self._on_change, self._last_structure = "", on_change, None

    def watch(self, names: Collection[str]) -> None:
        """From now on, `rewrites` collects each of these passes that changes a program or raises.

        This wraps their `apply`, since compression calls that directly.
        """
        self._names, self.rewrites = names, set()
        for pass_class in PASS_REGISTRY.passes.values() if names else ():
            if isinstance(pass_class, type) and pass_class.__name__ in names and pass_class not in self._wrapped:
                self._wrapped.add(pass_class)
                graph_pass: Any = pass_class
                graph_pass.apply = self._watching(graph_pass.apply)

    def _watching(self, apply: Callable[[Any, Any], None]) -> Callable[[Any, Any], None]:
        @functools.wraps(apply)
        def watched(graph_pass: Any, prog: Any) -> None:
            name = type(graph_pass).__name__
            if name not in self._names or name in self.rewrites:
                return apply(graph_pass, prog)
            before = _structure(prog.functions["main"])
            self.rewrites.add(name)
            apply(graph_pass, prog)
            if _is_same(before, _structure(prog.functions["main"])):
                self.rewrites.remove(name)
            return None

        return watched

    def _apply(self, original: Callable[[Any, Any], None], graph_pass: Any, program: Any) -> None:
        if self.running:  # one pass calling another
            return original(graph_pass, program)
        if self._last_structure is None:
            self._report("", program)
        self.running = str(graph_pass)
        original(graph_pass, program)
        self.running = ""
        return self._report(str(graph_pass), program)

    def _report(self, name: str, program: Any) -> None:
        if self._on_change is None:
            return
        with in_backend(False):
            structure = _structure(program.functions["main"])
            if self._last_structure is None or not _is_same(structure, self._last_structure):
                self._on_change(name, program)
        self._last_structure = structure  # holding the objects keeps their ids from being reused


def _structure(block: Any) -> list[Any]:
    parts = [item for variable in block.outputs for item in (variable, variable.sym_type, variable.name)]
    for operation in block.operations:
        parts += [operation, *operation.get_flattened_inputs(), *(output.name for output in operation.outputs)]
        for inner in operation.blocks:
            parts += _structure(inner)
    return parts


def _is_same(first: list[Any], second: list[Any]) -> bool:
    """Names are compared by their text, and all else by identity."""
    replaced = itertools.compress(zip(first, second, strict=True), map(operator.is_not, first, second))
    return len(first) == len(second) and all(
        isinstance(old, str) and isinstance(new, str) and old == new for old, new in replaced
    )
