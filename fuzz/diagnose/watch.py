"""Asks workers which graph passes and source lines a case reaches, and gathers their answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fuzz.backends.messages import Frame, Observation, Request


@dataclass
class ReachRecorder:
    passes: Sequence[str]
    files: Sequence[str]  # all in one package; each path starts with the package's name
    rewrites: set[str] = field(default_factory=set)  # the passes that changed the program
    lines: list[Frame] = field(default_factory=list)

    def add_to(self, request: Request) -> Request:
        package = self.files[0].partition("/")[0] if self.files else ""
        return replace(request, passes=list(self.passes), trace=package, files=list(self.files))

    def record(self, seen: Observation) -> None:
        self.rewrites.update(seen.rewrites)
        self.lines += seen.lines
