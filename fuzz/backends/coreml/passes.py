"""Watches the converter's graph passes: which one is running, and the program after each that changes it."""

from collections.abc import Callable
from typing import Any

from coremltools.converters.mil.mil.passes.graph_pass import AbstractGraphPass


class PassWatcher:
    """Wraps `AbstractGraphPass.__call__`, for the life of the process: the converter has no hook for this."""

    def __init__(self) -> None:
        self.running = ""  # a pass that raises stays here
        self._on_change: Callable[[str, Any], None] | None = None
        self._shape: list[Any] | None = None
        original = AbstractGraphPass.__call__
        AbstractGraphPass.__call__ = lambda graph_pass, program: self._apply(original, graph_pass, program)

    def reset(self, on_change: Callable[[str, Any], None] | None) -> None:
        """`on_change(name, program)` is called before the first pass, with no name, and after each change."""
        self.running, self._on_change, self._shape = "", on_change, None

    def _apply(self, original: Callable[[Any, Any], None], graph_pass: Any, program: Any) -> None:
        if self.running:  # one pass calling another
            return original(graph_pass, program)
        if self._shape is None:
            self._report("", program)
        self.running = str(graph_pass)
        original(graph_pass, program)
        self.running = ""
        return self._report(str(graph_pass), program)

    def _report(self, name: str, program: Any) -> None:
        if self._on_change is None:
            return
        shape = _structure(program.functions["main"])
        if self._shape is None or list(map(_identity, shape)) != list(map(_identity, self._shape)):
            self._on_change(name, program)
        self._shape = shape  # holding the objects keeps their ids from being reused


def _structure(block: Any) -> list[Any]:
    parts = [item for variable in block.outputs for item in (variable, variable.sym_type, variable.name)]
    for operation in block.operations:
        parts += [operation, *operation.get_flattened_inputs(), *(each.name for each in operation.outputs)]
        for inner in operation.blocks:
            parts += _structure(inner)
    return parts


def _identity(part: Any) -> int | str:
    return part if isinstance(part, str) else id(part)
