"""The result of one case on one backend."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from fuzz.backends.protocol import Status
from fuzz.backends.spec import Spec
from fuzz.campaign.reports import Judged
from fuzz.case.display import type_text
from fuzz.case.model import Case, Finding
from fuzz.oracle.verdict import FINDINGS


@dataclass(frozen=True)
class Result:
    program: Case = field(repr=False)
    case: Path | None
    backend: str  # its name and every option
    version: str
    evidence: str  # what really ran
    outcome: str
    detail: str = ""
    signature: str | None = None  # set exactly when this is a finding
    culprit: str | None = None
    caveat: str = ""  # what this mode cannot see
    symptom: str = field(default="", repr=False)
    in_pass: bool = field(default=False, repr=False)  # whether the culprit is a graph pass
    eager_version: str = field(default="", repr=False)
    expected: str = field(default="", repr=False)
    actual: str = field(default="", repr=False)

    @property
    def name(self) -> str:
        return Spec.parse(self.backend).name

    @property
    def is_finding(self) -> bool:
        return self.signature is not None

    @property
    def ok(self) -> bool:
        """Judged, and no finding."""
        return not self.is_finding and self.outcome != "unchecked"

    @property
    def recorded(self) -> Finding | None:
        """What the case records, if that is a finding on this backend."""
        finding = self.program.finding
        on_this = finding and Spec.parse(finding.backend or self.name).name == self.name
        return (
            finding
            if finding and on_this and (finding.outcome in (*FINDINGS, "precision") or finding.signature)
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
        keys = ("backend", "version", "evidence", "outcome", "signature", "culprit", "detail", "caveat")
        return {"case": str(self.case) if self.case else None} | {key: getattr(self, key) for key in keys}


def as_recorded(case: Case, path: Path | None, caveat: str = "") -> Result:
    """For a case that has just been found: its record is its result."""
    finding = case.finding or Finding()
    seen = (finding.backend, finding.version, finding.evidence, finding.outcome, finding.summary)
    backend, version, evidence, outcome, detail = (each or "" for each in seen)
    return Result(case, path, backend, version, evidence, outcome, detail, finding.signature, finding.culprit, caveat)


def result_of(case: Case, path: Path | None, spec: Spec, status: Status, judged: Judged) -> Result:
    verdict, identity = judged.verdict, judged.identity
    result = Result(
        case,
        path,
        str(replace(spec, release=None)),
        status.version,
        status.evidence,
        verdict.outcome,
        verdict.detail,
        signature=identity.signature if identity else None,
        culprit=identity.culprit if identity else None,
        caveat=status.caveat,
        symptom=verdict.symptom,
        in_pass=bool(verdict.graph_pass),
        eager_version=judged.eager_version,
        expected=", ".join(map(type_text, verdict.expected)),
        actual=", ".join(map(type_text, verdict.actual)),
    )
    recorded = result.recorded
    blind = verdict.outcome == "agree" and not verdict.values_checked
    # A mode without values still checks its round trip, so a value fault that it found can be seen to be gone.
    if recorded and recorded.outcome in ("value", "gradient") and blind and recorded.evidence != status.evidence:
        return replace(result, outcome="unchecked", detail=f"the recorded {recorded.outcome} fault cannot show here")
    return result
