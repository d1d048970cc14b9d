"""The result of one case on one backend."""

from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from fuzz.backends.messages import Shortfall
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, Finding
from fuzz.case.outcomes import FINDINGS, NOT_JUDGED, Outcome
from fuzz.findings.record import FindingRecord
from fuzz.findings.symptom import Symptom


class Depth(IntEnum):
    """How far a replay looks into a failure. Each level costs a few more runs of the backend."""

    NAME = 0  # its cause is the recorded one, or else a first guess
    CAUSE = 1
    DETAILS = 2


@dataclass(frozen=True)
class Result:
    program: Case = field(repr=False)
    case: Path | None
    backend: str  # its name and every option
    version: str
    evidence: str  # what really ran
    outcome: str  # an `Outcome`
    detail: str = ""
    signature: str | None = None  # set exactly when this is a finding
    culprit: str | None = None
    caveat: str = ""  # what this mode cannot see
    in_pass: bool = field(default=False, repr=False)  # whether the culprit is a graph pass
    eager_version: str = field(default="", repr=False)
    expected: str = field(default="", repr=False)
    actual: str = field(default="", repr=False)
    seen: Symptom | None = field(default=None, repr=False, kw_only=True)  # how it failed
    family: str | None = field(default=None, kw_only=True)  # its cause; set exactly when this is a finding
    values_checked: bool = field(default=False, repr=False, kw_only=True)  # whether values were compared
    shortfall: Shortfall | None = field(default=None, repr=False, kw_only=True)  # why it is unchecked
    kernels: tuple[str, ...] = field(default=(), kw_only=True)  # those that ran, if the backend names them
    #: What the case would now record, and the finding's record, if those were asked for.
    refreshed: tuple[Finding, FindingRecord] | None = field(default=None, repr=False, kw_only=True)

    @property
    def name(self) -> str:
        return Spec.parse(self.backend).name

    @property
    def is_finding(self) -> bool:
        return self.signature is not None

    @property
    def ok(self) -> bool:
        """Judged, and no finding."""
        return not self.is_finding and self.outcome not in NOT_JUDGED

    @property
    def recorded(self) -> Finding | None:
        """What the case records, if that is a finding on this backend."""
        finding = self.program.finding
        on_this = finding and finding.backend_name in ("", self.name)
        return (
            finding
            if finding and on_this and (finding.outcome in (*FINDINGS, Outcome.PRECISION) or finding.signature)
            else None
        )

    @property
    def is_recorded(self) -> bool:
        """Whether this is the recorded failure, as far as the record describes it."""
        recorded = self.recorded
        if not self.is_finding or recorded is None:
            return False
        if recorded.signature:
            return recorded.signature == self.signature
        return recorded.outcome == self.outcome and recorded.culprit in (None, self.culprit)

    def to_json(self) -> dict[str, str | None]:
        keys = ("backend", "version", "evidence", "outcome", "signature", "family", "culprit", "detail", "caveat")
        named = {key: getattr(self, key) for key in keys} | {"kernels": ", ".join(self.kernels) or None}
        return {"case": str(self.case) if self.case else None} | named


def result_of(case: Case, path: Path | None, finding: Finding, caveat: str = "") -> Result:
    return Result(
        case,
        path,
        backend=finding.backend or "",
        version=finding.version or "",
        evidence=finding.evidence or "",
        outcome=finding.outcome or "",
        detail=finding.summary or "",
        signature=finding.signature,
        culprit=finding.culprit,
        caveat=caveat,
        family=finding.family,
        kernels=tuple(finding.kernels or ()),
    )


def as_recorded(case: Case, path: Path | None, caveat: str = "") -> Result:
    """For a case that has just been found: its record is its result."""
    return result_of(case, path, case.finding or Finding(), caveat)
