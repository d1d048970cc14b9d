"""The result of fixing a whole program. Needs no torch, since the driver reads it."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from fuzz.oracle.verdict import Accuracy

_MOST_LINES = 14
_MARK = "# Written by fuzz reduce --fix, which replaces it only while it is unedited: "


class FixOutcome(StrEnum):
    """What the whole program does once every remedy is applied."""

    RIGHT = "right"
    RUNS = "runs"  # without a fault, but its values could not be judged
    FAILS = "fails"  # or a cause has no remedy


@dataclass(frozen=True)
class Fix:
    whole: FixOutcome
    detail: str = ""  # why it is not right
    script: Path | None = None  # set once it has been run in a clean process, checked and written
    no_script: str = ""  # why one that was asked for was not written
    accuracy: list[Accuracy] = field(default_factory=list)  # of the fixed model's outputs
    calls: int = 0  # in which the script's model was compared with the module
    set_aside: Path | None = None  # holds the checked script, if someone changed the named file in the meantime
    caveat: str = ""  # what the user's app must do for the script's model to be right
    edit: str = ""  # a unified diff of the user's own files that does the work of some remedies; it was checked
    cost: str = ""  # how much of the fixed model is outside fp16 or the delegate


def marked(script: str, mark: str = _MARK) -> str:
    """Adds a first line with the script's hash, which `is_as_written` checks."""
    return f"{mark}{hashlib.sha256(script.encode()).hexdigest()[:12]}\n{script}"


def is_as_written(text: str, mark: str = _MARK) -> bool:
    return text == marked(text.partition("\n")[2], mark)


def is_short(lines: str) -> bool:
    """Whether these lines are short enough for a terminal. A resize may decompose into a hundred lines."""
    return lines.count("\n") < _MOST_LINES and len(lines) < _MOST_LINES * 80
