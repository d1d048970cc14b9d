"""What a campaign is aimed at, and what the driver chooses for one case. Needs no torch."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from fuzz.backends.messages import Frame
from fuzz.backends.spec import Spec


@dataclass(frozen=True)
class Edit:
    """What a diff changed in one function."""

    file: str  # its path starts with the package's name
    function: str
    lines: range  # the whole function
    statements: tuple[range, ...]  # the lines of each changed statement


@dataclass(frozen=True)
class Mark:
    """Something that a case can reach: a pass that changes its program, or a function or a statement that it runs."""

    name: str  # of the pass or the function
    file: str = ""
    line: int = 0  # of a changed statement

    @property
    def is_goal(self) -> bool:
        """A pass or a changed statement is a goal. Entering an edited function is only a step towards one."""
        return bool(self.line) or not self.file


@dataclass(frozen=True)
class Aim:
    passes: tuple[str, ...] = ()
    edits: tuple[Edit, ...] = ()
    ops: tuple[str, ...] = ()  # those that the edited functions are registered for, which are tried first
    base: str | None = None  # the release that the diff is against: a failure that it has too is ignored
    since: str = ""  # for people: what `base` is
    left_out: tuple[str, ...] = ()  # for people: the changes that are not aimed at
    native: tuple[str, ...] = ()  # the changed files of compiled code, which is not built from the checkout

    @property
    def goals(self) -> list[Mark]:
        return [*map(Mark, self.passes), *(mark for mark, _ in self._spans if mark.is_goal)]

    @property
    def files(self) -> list[str]:
        return sorted({edit.file for edit in self.edits})

    def on_base(self, spec: Spec) -> Spec:
        return Spec(spec.name, self.base, spec.options)

    def marks_in(self, rewrites: Iterable[str], lines: Iterable[Frame]) -> frozenset[Mark]:
        ran = {(frame.file, frame.line) for frame in lines}
        marks = (mark for mark, span in self._spans if any((mark.file, line) in ran for line in span))
        return frozenset([*(Mark(name) for name in rewrites if name in self.passes), *marks])

    @functools.cached_property
    def _spans(self) -> list[tuple[Mark, range]]:
        """Each edited function and each changed statement, with its lines."""
        spans = [(Mark(edit.function, edit.file), edit.lines) for edit in self.edits]
        for edit in self.edits:
            spans += [(Mark(edit.function, edit.file, lines.start), lines) for lines in edit.statements]
        return spans


@dataclass(frozen=True)
class Choice:
    """With the seed and the index, it decides a case. Whatever is empty is drawn as in the plain stream."""

    theme: str = ""
    op: str = ""  # to put in the case
    options: Mapping[str, str] = field(default_factory=dict)


PLAIN = Choice()


@dataclass(frozen=True)
class Menu:
    """What the driver can choose from for one backend."""

    themes: Mapping[str, float]  # each one's share of the plain stream
    ops: frozenset[str]  # short names
    options: Mapping[str, Mapping[str, float]]  # those that a campaign varies, with the weight of each value
