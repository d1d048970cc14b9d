"""How a case fails, as far as one run shows it."""

import re
from dataclasses import dataclass, field

from fuzz.backends.messages import DIED, Failure, Frame
from fuzz.case.outcomes import Outcome

#: Quoted names, bracketed lists, and any word with a digit or an underscore: what varies between hits of one message.
_PARTICULARS = re.compile(r"""\w*(?:"[^"]*"|'[^']*'|`[^`]*`|\[[^\]]*\]+|\([^)]*\)+|\{[^}]*\}+)|\S*[\d_/%]\S*""")
_GIST_WORDS = 6  # enough to tell two messages of one function apart; later words tend to describe the operands


@dataclass(frozen=True)
class Symptom:
    """Two runs fail in the same way when their symptoms are equal. The stage and the frames only describe it."""

    outcome: Outcome
    graph_pass: str = ""  # the pass that raised, or after which the results were wrong
    exception: str = ""  # its type, or a signal
    function: str = ""  # the backend's function that raised it
    gist: str = ""  # the first words of its message, without names and numbers
    named: str = ""  # a rule's name for a failure that is raised in several places; it replaces the three above
    delegate: str = field(default="", kw_only=True)  # the stage at fault, if its faults are named apart
    stage: str = field(default="", compare=False)
    frames: tuple[Frame, ...] = field(default=(), compare=False, repr=False)

    def survives_in(self, other: "Symptom") -> bool:
        """Equality across releases, since a release may rename the function or the exception."""
        return self == other or (self._lasting() == other._lasting() and bool(self.gist))

    def _lasting(self) -> tuple[str, ...]:
        return self.outcome, self.delegate, self.graph_pass, self.gist

    def __str__(self) -> str:
        parts = (self.outcome, self.delegate, self.graph_pass, self.named, self.exception, self.function, self.gist)
        return " / ".join(filter(None, parts))


def symptom_of(outcome: Outcome, failure: Failure | None, graph_pass: str, stage: str, named: str) -> Symptom:
    frames = failure.frames if failure else ()
    if failure is None or named:
        return Symptom(outcome, graph_pass, named=named, stage=stage, frames=frames)
    return Symptom(outcome, graph_pass, failure.type, failure.function, gist_of(failure), stage=stage, frames=frames)


def gist_of(failure: Failure) -> str:
    if failure.stage == DIED:  # its message is whatever the log held
        return ""
    words = re.findall(r"[a-z]{2,}", _PARTICULARS.sub(" ", headline(failure.message)).lower())
    return " ".join(words[:_GIST_WORDS])


def headline(message: str) -> str:
    return next((line.strip() for line in message.splitlines() if line.strip()), "")
