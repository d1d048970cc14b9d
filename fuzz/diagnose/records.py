"""What a diagnosis ends in. Needs no torch, since the driver reads these."""

from dataclasses import dataclass, field

from fuzz.backends.spec import Spec
from fuzz.case.display import program_text
from fuzz.case.model import Case
from fuzz.findings.result import Result
from fuzz.oracle.verdict import Verdict


@dataclass(frozen=True)
class Found:
    """A reduced and confirmed case, with its `finding` filled in."""

    case: Case
    spec: Spec  # with the plainest options that show it
    verdict: Verdict
    steps: list[list[str]]  # for each essential step, its results' names as they were before the reduction
    runs: int  # of the backend


@dataclass(frozen=True)
class Unstable:
    """A failure that a fresh worker did not repeat: it shows only sometimes, or only after other cases."""

    case: Case
    spec: Spec
    verdict: Verdict


@dataclass(frozen=True)
class Coincidence:
    """A difference in values that other data of the same kind does not show."""

    case: Case


@dataclass(frozen=True)
class Subject:
    """What `reduce` works on: a case, which may be the recording of a model."""

    case: Case
    model: str = ""
    places: dict[str, str] = field(default_factory=dict)  # for a step's result: the user's file, line and module
    settings: dict[str, str] = field(default_factory=dict)  # the user's arguments for the converter, as text
    notes: list[str] = field(default_factory=list)  # what the recording does not hold


@dataclass(frozen=True)
class Cause:
    result: Result  # of the minimal case, which is `result.program`
    places: list[str]  # in the user's model: "file:line (module)"
    workaround: str = ""  # lines that were tried, and make the fault go away
    runs: int = 0  # of the backend, to reduce it

    def __str__(self) -> str:
        lines = [f"{self.result.backend}: {self.result.outcome} in {self.result.culprit}: {self.result.detail}"]
        return "\n".join([*lines, program_text(self.result.program), *(f"at {place}" for place in self.places)])


@dataclass(frozen=True)
class Attempt:
    """The whole program on one backend with one set of options."""

    result: Result
    causes: list[Cause] = field(default_factory=list)
    unchecked: list[str] = field(default_factory=list)  # what was not looked at, and why
    unexplained: str = ""  # a failure that no cause accounts for
