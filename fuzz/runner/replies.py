"""What a campaign's tasks tell the driver. Needs no torch."""

from dataclasses import dataclass, field
from typing import Any

from fuzz.backends.spec import Spec
from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome
from fuzz.diagnose.records import Unstable
from fuzz.findings.identity import Identity


@dataclass(frozen=True)
class Hit:
    """A failure that no known finding explains."""

    case: Case
    spec: Spec
    identity: Identity

    @property
    def outcome(self) -> Outcome:
        return self.identity.symptom.outcome


@dataclass(frozen=True)
class Probed:
    """One case of a campaign."""

    outcome: Outcome
    detail: str = ""
    values_checked: bool = False
    known: list[tuple[str, Outcome]] = field(default_factory=list)  # each signature that it showed, with its outcome
    hit: Hit | None = None
    passed: list[str] = field(default_factory=list)  # steering keys of the steps that did no harm
    blamed: list[str] = field(default_factory=list)
    agreed_ops: list[str] = field(default_factory=list)
    unstable: Unstable | None = None


@dataclass(frozen=True)
class Filed:
    """A finding, ready to be stored."""

    case: Case
    details: dict[str, Any]
    blamed: list[str]  # steering keys
