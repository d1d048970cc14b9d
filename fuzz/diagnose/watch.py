"""Asks workers to say which passes and lines a case reaches, and gathers their answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fuzz.backends.messages import Frame, Observation, Request


@dataclass
class Watch:
    passes: Sequence[str]
    files: Sequence[str]  # of one package, from its name on
    rewrites: set[str] = field(default_factory=set)
    lines: list[Frame] = field(default_factory=list)

    def asking(self, request: Request) -> Request:
        package = self.files[0].partition("/")[0] if self.files else ""
        return replace(request, passes=list(self.passes), trace=package, files=list(self.files))

    def noting(self, seen: Observation) -> Observation:
        self.rewrites.update(seen.rewrites)
        self.lines += seen.lines
        return seen
