"""What a campaign's tasks tell the driver. Needs no torch."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from enum import StrEnum

from fuzz.backends.spec import Spec, target_of
from fuzz.case.model import Case
from fuzz.case.outcomes import NOT_JUDGED, PASSES, Outcome
from fuzz.diagnose.records import Unstable
from fuzz.findings.accuracy import Measurement
from fuzz.findings.identity import Identity
from fuzz.findings.record import FindingRecord
from fuzz.oracle.verdict import Verdict
from fuzz.runner.aim import Mark


@dataclass(frozen=True)
class Hit:
    """A failure that no known finding explains."""

    case: Case
    spec: Spec
    identity: Identity
    is_regression: bool = False  # the base of a diff passes the case
    detail: str = field(default="", kw_only=True)  # of its verdict

    @property
    def outcome(self) -> Outcome:
        return self.identity.symptom.outcome


class Aside(StrEnum):
    """Why an aimed campaign ignores a failure."""

    ASTRAY = "astray"  # the case did not reach the pass
    INHERITED = "inherited"  # the base of the diff has it too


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
    agreed_ops: list[str] = field(default_factory=list)  # those of `passed_ops` whose values were compared, and right
    unstable: Unstable | None = None
    _: KW_ONLY
    passed_ops: list[str] = field(default_factory=list)  # those that the backend ran with no finding
    judged_ops: list[str] = field(default_factory=list)  # in full, as `aten.add.Tensor`; none if it was not judged
    target: str = ""  # the delegate or device on which it ran those
    seconds: float = 0
    steps: int = 0  # of the case as it first ran
    is_packed: bool = False  # it was judged in a program with other cases
    further_inputs: int = 0  # calls of its program with boundary values that were judged
    #: Failures that are not this case's outcome: on a further input, or of a pack whose cases each pass alone.
    other_hits: list[Hit] = field(default_factory=list)
    model: str = ""  # the real architecture that the case was cut from, if it is unchanged
    measured: list[Measurement] = field(default_factory=list)  # by a sweep's dense cell
    # The rest is for an aimed campaign.
    marks: frozenset[Mark] = frozenset()
    ops: list[str] = field(default_factory=list)
    options: Mapping[str, str] = field(default_factory=dict)
    aside: Aside | None = None

    def with_ops(self, case: Case, spec: Spec, verdict: Verdict) -> "Probed":
        """Adds what a verdict on a case shows about the ops in it."""
        if verdict.outcome in NOT_JUDGED:
            return self
        steps = [step for index, step in enumerate(case.steps) if index not in verdict.undelegated]
        passed = [step.name for step in steps] if verdict.outcome in PASSES else []
        has_elements = any(output.size for output in verdict.actual)
        values_agree = verdict.outcome == Outcome.AGREE and verdict.values_checked and has_elements
        judged = [*self.judged_ops, *(step.op for step in steps)]
        agreed = passed if values_agree else []
        return replace(self, judged_ops=judged, passed_ops=passed, agreed_ops=agreed, target=target_of(spec))


@dataclass(frozen=True)
class Inherited:
    """A reduced failure that the base of a diff turns out to have too."""

    case: Case


@dataclass(frozen=True)
class Filed:
    """The reply to an investigation that ends in a finding."""

    case: Case
    record: FindingRecord
    blamed: list[str]  # steering keys
