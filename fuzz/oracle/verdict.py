"""What the oracle concludes about one run of one case. Needs no torch."""

import re
from dataclasses import dataclass, field

from fuzz.backends.messages import Failure
from fuzz.backends.worker import DIED
from fuzz.case.model import Array

SILENT = ("shape", "dtype", "value", "gradient")  # in the order in which they are checked
BUGS = (*SILENT, "error", "crash", "hang")
FINDINGS = (*BUGS, "unsupported")
OUTCOMES = ("agree", *FINDINGS, "precision", "skipped", "unchecked")
READ_BACK = "read back from the backend"  # starts the detail where one of the case's own tensors has changed

#: Quoted names, bracketed lists, and any word with a digit or an underscore: what varies between hits of one message.
_PARTICULARS = re.compile(r"""\w*(?:"[^"]*"|'[^']*'|`[^`]*`|\[[^\]]*\]+|\([^)]*\)+|\{[^}]*\}+)|\S*[\d_/%]\S*""")
_GIST_WORDS = 6  # enough to tell two messages of one function apart; later words tend to describe the operands


@dataclass(frozen=True)
class Verdict:
    outcome: str
    detail: str = ""
    failure: Failure | None = None
    graph_pass: str = ""  # the pass that raised, or after which the results were wrong
    subject: str = ""  # the name of the output or tensor that differs
    expected: list[Array] = field(default_factory=list)  # the result that differs, else all outputs
    actual: list[Array] = field(default_factory=list)
    named: str = ""  # a rule's name for the failure, in the place of its type, function and message
    values_checked: bool = False
    drifts: bool = False  # some value differs by more than eager's own dtype would explain

    def is_finding(self, strict: bool = False) -> bool:
        return self.outcome in FINDINGS or (strict and self.outcome == "precision")

    @property
    def gist(self) -> str:
        """The first words of the failure's message, without its names and numbers."""
        if self.failure is None or self.failure.stage == DIED:
            return ""
        words = re.findall(r"[a-z]{2,}", _PARTICULARS.sub(" ", headline(self.failure.message)).lower())
        return " ".join(words[:_GIST_WORDS])

    @property
    def symptom(self) -> str:
        """Equal for two runs that fail in the same way. It takes no reduction to know it."""
        raised = (self.failure.type, self.failure.function, self.gist) if self.failure else ()
        return " / ".join(filter(None, (self.outcome, self.graph_pass, *([self.named] if self.named else raised))))


def headline(message: str) -> str:
    return next((line.strip() for line in message.splitlines() if line.strip()), "")
