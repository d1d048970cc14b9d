"""The one rule that turns what a command checked into its exit status."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, IntEnum, auto


class ExitStatus(IntEnum):
    OK = 0
    FOUND = 1
    BAD_USE = 2
    NOT_JUDGED = 125  # `git bisect run` skips a commit with this status


class Answer(Enum):
    """What a command learned from one thing that it was asked to check."""

    PASSED = auto()  # it ran and was judged, and showed nothing that this command fails for
    FAILED = auto()  # it showed a finding that this command fails for
    EXCUSED = auto()  # by design it cannot be judged here, so it is neither evidence nor a failure
    MISSED = auto()  # it should have been judged, and was not
    REFUSED = auto()  # its file or its arguments are bad


@dataclass(frozen=True)
class Check:
    answer: Answer
    subject: str = ""  # what needs evidence of its own, such as a backend; by default, the run as a whole


def exit_status(checks: Iterable[Check]) -> ExitStatus:
    """`OK` needs evidence: there is a check, none was missed, and each subject has one that passed."""
    checks = list(checks)
    answers = {check.answer for check in checks}
    if Answer.REFUSED in answers:
        return ExitStatus.BAD_USE
    if Answer.FAILED in answers:
        return ExitStatus.FOUND
    passed = {check.subject for check in checks if check.answer == Answer.PASSED}
    subjects = {check.subject for check in checks if check.subject}
    if Answer.MISSED in answers or not passed or not subjects <= passed:
        return ExitStatus.NOT_JUDGED
    return ExitStatus.OK
