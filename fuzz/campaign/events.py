"""What a campaign is asked to do, and what it says as it goes."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from fuzz.backends.protocol import Status
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, Finding
from fuzz.case.outcomes import Outcome
from fuzz.store.changes import Changes


@dataclass(frozen=True)
class Plan:
    backends: tuple[Spec, ...]  # each with only the options that the user fixed
    corpus: Path
    results: Path
    seed: int
    seconds: float | None = None
    cases: int | None = None  # for each backend
    jobs: int = 1
    ops: tuple[str, ...] = ()
    steer: bool = True
    others: tuple[Spec, ...] = ()  # the backends on which a new finding is also run
    cluster: str | None = None


@dataclass
class Tally:
    """One backend's part of a run, on one kind of evidence."""

    spec: Spec
    status: Status
    seconds: float = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    sightings: Counter[tuple[str, str]] = field(default_factory=Counter)  # by signature and outcome
    new: list[Finding] = field(default_factory=list)
    compared: int = 0  # cases that reached the comparison of values
    suspicions: int = 0  # failures that went to the reducer
    gaps: Counter[str] = field(default_factory=Counter)  # why cases were unchecked
    agreed_ops: set[str] = field(default_factory=set)

    @property
    def cases(self) -> int:
        return self.outcomes.total()


@dataclass(frozen=True)
class Progress:
    seconds: float
    tallies: list[Tally]


@dataclass(frozen=True)
class NewFinding:
    finding: Finding
    path: Path
    seconds: float
    case: Case


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Finished:
    run: str
    seconds: float
    tallies: list[Tally]
    broken: dict[str, str]  # why each backend that failed its trivial case was dropped
    pending: int  # failures left for the next run to reduce
    interrupted: bool
    changes: Changes  # the causes that it found, or hit again after their fix
    lost: str = ""  # why the cluster could not do all that was asked

    @property
    def judged(self) -> bool:
        return any(tally.cases > tally.outcomes[Outcome.UNCHECKED] for tally in self.tallies)

    @property
    def new_bugs(self) -> list[Finding]:
        return [each for tally in self.tallies for each in tally.new if each.outcome != Outcome.UNSUPPORTED]


Event = Progress | NewFinding | Notice | Finished
