"""What a runner tells the driver."""

from dataclasses import dataclass, field
from typing import Any

from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.oracle.verdict import Verdict


@dataclass(frozen=True)
class Identity:
    """What names a finding."""

    signature: str
    family: str
    culprit: str
    trigger: list[str]


@dataclass(frozen=True)
class Judged:
    verdict: Verdict
    identity: Identity | None = None
    eager_version: str = ""


@dataclass(frozen=True)
class Hit:
    """A failure that no known finding explains."""

    case: Case
    spec: Spec
    symptom: str
    triggers: list[str]

    @property
    def outcome(self) -> str:
        return self.symptom.partition(" / ")[0]


@dataclass(frozen=True)
class Probed:
    """One case of a campaign."""

    outcome: str
    detail: str = ""
    values_checked: bool = False
    known: list[tuple[str, str]] = field(default_factory=list)  # each signature that it showed, with its outcome
    hit: Hit | None = None
    passed: list[str] = field(default_factory=list)  # steering keys of the steps that did no harm
    blamed: list[str] = field(default_factory=list)
    agreed_ops: list[str] = field(default_factory=list)
    unstable: "Unstable | None" = None


@dataclass(frozen=True)
class Found:
    """A reduced and confirmed case, with its `finding` filled in."""

    case: Case
    details: dict[str, Any]
    blamed: list[str] = field(default_factory=list)  # steering keys
    steps: list[list[str]] = field(default_factory=list)  # for each essential step, its results' names as they were
    runs: int = 0  # of the backend


@dataclass(frozen=True)
class Unstable:
    """A failure that a fresh worker did not repeat: it shows only sometimes, or only after other cases."""

    case: Case
    spec: Spec
    outcome: str
    detail: str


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
    found: Found
    places: list[str]
    workaround: str = ""


@dataclass(frozen=True)
class Survey:
    """Every cause of one program's failure on one backend."""

    outcome: str
    detail: str
    causes: list[Cause]
    unchecked: list[str]
    unexplained: str = ""
