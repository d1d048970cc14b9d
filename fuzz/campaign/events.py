"""What a campaign is asked to do, and what it says as it goes."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fuzz.backends.protocol import Status
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, Finding
from fuzz.case.outcomes import Outcome
from fuzz.runner.aim import Aim, Mark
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
    aims: Mapping[str, Aim] = field(default_factory=dict)  # by backend, as text


@dataclass
class Reach:
    """How much of its aim a campaign has checked."""

    aim: Aim
    cases: int = 0  # that reached some goal
    marks: Counter[Mark] = field(default_factory=Counter)  # the cases that reached each goal
    places: Counter[tuple[str, str]] = field(default_factory=Counter)  # likewise, by the name and file of some goals
    inherited: int = 0  # failures that the base has too
    astray: int = 0  # failures of cases that did not reach the pass
    unreduced: int = 0  # failures that the base does not have, for whose reduction there was no time

    def count(self, marks: Collection[Mark], times: int = 1) -> None:
        goals = [each for each in marks if each.is_goal]
        self.cases += times * bool(goals)
        self.marks.update(dict.fromkeys(goals, times))
        self.places.update(dict.fromkeys(((each.name, each.file) for each in goals), times))

    def named(self, name: str) -> int:
        return sum(count for (each, _), count in self.places.items() if each == name)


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
    themes: Counter[str] = field(default_factory=Counter)  # the cases that were asked of each
    reach: Reach | None = None  # if the campaign is aimed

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
    def missed(self) -> list[Tally]:
        """Those that were aimed, and checked nothing of their target."""
        return [each for each in self.tallies if each.reach and not each.reach.cases]

    @property
    def checked(self) -> bool:
        return self.judged and not self.lost and not self.missed and not (self.broken and self._is_aimed)

    @property
    def alarming(self) -> bool:
        """Against a base, whatever that does not have counts, known or not."""
        compared = [(each, each.reach) for each in self.tallies if each.reach and each.reach.aim.base]
        return (
            any(tally.new or reach.unreduced for tally, reach in compared) if compared else bool(self.changes.alarming)
        )

    @property
    def _is_aimed(self) -> bool:
        return any(each.reach for each in self.tallies)

    @property
    def new_bugs(self) -> list[Finding]:
        return [each for tally in self.tallies for each in tally.new if each.outcome != Outcome.UNSUPPORTED]


Event = Progress | NewFinding | Notice | Finished
