"""What mending a whole program ends in. Needs no torch, since the driver reads it."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from fuzz.oracle.verdict import Accuracy

_MOST_LINES = 14
_MARK = "# Written by fuzz reduce --fix, which replaces it only while it is unedited: "


class Mended(StrEnum):
    """What the whole program does with every remedy in force."""

    RIGHT = "right"
    RUNS = "runs"  # without a fault, but its values could not be judged
    FAILS = "fails"  # or a cause has no remedy


@dataclass(frozen=True)
class Fix:
    whole: Mended
    detail: str = ""  # why it is not right
    script: Path | None = None  # set once it has been run in a clean process, checked and written
    no_script: str = ""  # why one that was asked for was not written
    accuracy: list[Accuracy] = field(default_factory=list)  # of the mended model's outputs
    calls: int = 0  # with which the script's model was held against the module
    set_aside: Path | None = None  # holds the checked script, if someone changed the named file in the meantime


def marked(script: str, mark: str = _MARK) -> str:
    """With a first line by which `is_as_written` knows it."""
    return f"{mark}{hashlib.sha256(script.encode()).hexdigest()[:12]}\n{script}"


def is_as_written(text: str, mark: str = _MARK) -> bool:
    return text == marked(text.partition("\n")[2], mark)


def is_short(lines: str) -> bool:
    """Whether they are worth reading in a terminal. A resize decomposes into a hundred, and a constant may be large."""
    return lines.count("\n") < _MOST_LINES and len(lines) < _MOST_LINES * 80
