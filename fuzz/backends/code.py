"""A map of a Python backend's own source, and which lines of it a case runs. Standard library only."""

import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import StrEnum
from types import CodeType, FrameType
from typing import Any

from fuzz.backends.messages import Frame


class Part(StrEnum):
    """What a function of the backend is for."""

    LOWERING = "lowering"  # it translates some of torch's ops
    DEFINITION = "definition"  # it says what one of the backend's own ops takes and gives
    PASS = "pass"  # it rewrites the graph
    HELPER = "helper"  # every op goes through it, so it says nothing about a cause
    OTHER = "other"


@dataclass(frozen=True)
class Code:
    """Says where to look for a cause. Patterns are searched for in `file:function`, and the first match wins."""

    package: str
    parts: Mapping[Part, str]
    #: A word for each check that many ops share, with the pattern of its messages.
    checks: Mapping[str, str] = field(default_factory=dict)
    #: Passes that only evaluate ops, so that what goes wrong in them is the op's fault.
    folding: frozenset[str] = frozenset()
    #: The backend validates a lowering's result after the lowering returns, so the traceback does not show it.
    checks_late: bool = False

    def part_of(self, frame: Frame) -> Part:
        location = f"{frame.file}:{frame.function}"
        return next((part for part, pattern in self.parts.items() if re.search(pattern, location)), Part.OTHER)

    def check_in(self, message: str) -> str:
        return next((word for word, pattern in self.checks.items() if re.search(pattern, message)), "")


@contextmanager
def lines_run(package: str, files: Sequence[str] = ()) -> Iterator[dict[tuple[CodeType, int], None]]:
    """Collects each line of the package that this thread runs, in the order in which they are first reached.

    If `files` is given, only lines in those files are collected.
    """
    seen: dict[tuple[CodeType, int], None] = {}
    folder, ends = f"{os.sep}{package}{os.sep}", tuple(f"/{file}" for file in files)
    wanted = (lambda name: name.endswith(ends)) if files else (lambda name: folder in name)
    with (_monitored if hasattr(sys, "monitoring") else _traced)(wanted, seen):
        yield seen


@contextmanager
def _monitored(wanted: Callable[[str], bool], seen: dict[tuple[CodeType, int], None]) -> Iterator[None]:
    """Uses `sys.monitoring`. Each line reports only once, so the overhead is small."""
    monitoring = vars(sys)["monitoring"]  # since Python 3.12
    tool = next(number for number in range(5, -1, -1) if monitoring.get_tool(number) is None)

    def on_line(code: CodeType, line: int) -> Any:
        if wanted(code.co_filename):
            seen[code, line] = None
        return monitoring.DISABLE

    monitoring.use_tool_id(tool, "fuzz")
    monitoring.register_callback(tool, monitoring.events.LINE, on_line)
    monitoring.restart_events()
    monitoring.set_events(tool, monitoring.events.LINE)
    try:
        yield
    finally:
        monitoring.set_events(tool, 0)
        monitoring.free_tool_id(tool)


@contextmanager
def _traced(wanted: Callable[[str], bool], seen: dict[tuple[CodeType, int], None]) -> Iterator[None]:
    def on_event(frame: FrameType, event: str, argument: object) -> Any:
        if event == "line":
            seen[frame.f_code, frame.f_lineno] = None
        return on_event if wanted(frame.f_code.co_filename) else None

    before = sys.gettrace()
    sys.settrace(on_event)
    try:
        yield
    finally:
        sys.settrace(before)
