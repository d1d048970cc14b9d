"""Find a cause, get past it, and go on: one failure hides every failure behind it.

There are two ways past a cause. `EditedCase` removes its steps from the case. `BypassedModel`, in `model/own.py`,
bypasses its calls in the user's module.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeVar

from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.diagnose.examiner import Examiner
from fuzz.eager.run import Run, run_case
from fuzz.oracle.verdict import Verdict
from fuzz.reducer.edits import without_steps


class Remainder(Protocol):
    """What is left of a program when the causes found so far are out of the way."""

    def run(self, examiner: Examiner) -> Verdict: ...

    def without(self, steps: Collection[int]) -> Self | None:
        """The program without the steps at these indices. None if that leaves nothing new to run."""


AnyRemainder = TypeVar("AnyRemainder", bound=Remainder)


def get_past_causes(
    examiner: Examiner, program: AnyRemainder, find_cause: Callable[[AnyRemainder, Verdict], Collection[int]]
) -> None:
    """`find_cause` gets each verdict, and returns the indices of the steps to get past, or none to end the loop."""
    while steps := find_cause(program, program.run(examiner)):
        rest = program.without(steps)
        if rest is None:
            return
        program = rest


@dataclass(frozen=True)
class EditedCase:
    """Gets past a step by putting eager's values in the place of its results."""

    case: Case
    eager: Run
    spec: Spec
    min_snr: float | None = None

    def run(self, examiner: Examiner) -> Verdict:
        return examiner.examine(self.case, self.spec, self.eager, min_snr=self.min_snr)

    def without(self, steps: Collection[int]) -> Self | None:
        rest = without_steps(self.case, self.eager, set(steps))
        return None if rest is None else replace(self, case=rest, eager=run_case(rest))
