"""What the oracle concludes about one run of one case. Needs no torch."""

from dataclasses import dataclass, field, replace
from enum import StrEnum

from fuzz.backends.messages import Failure, Shortfall, Variant, Weight
from fuzz.case.model import Array
from fuzz.case.outcomes import FINDINGS, PASSES, Outcome
from fuzz.findings.symptom import Symptom, symptom_of

_GROSS = 20  # decibels of signal to noise
_MOSTLY = 0.5  # the share of an output's elements that must have been judged, for a whole model to pass


class Harm(StrEnum):
    """How differences that are no fault of the backend's still ruin a user's model."""

    NOISE = "noise"
    WHOLE_NUMBER = "whole number"
    COMPRESSION = "compression"


@dataclass(frozen=True)
class Accuracy:
    """How close one output of a model is to eager's."""

    name: str
    largest: float  # error
    snr: float  # signal to noise, in decibels
    judged: float  # the share of its elements that were compared with a bound


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    detail: str = ""  # for people only
    failure: Failure | None = None
    graph_pass: str = ""  # the pass that raised, or after which the results were wrong
    stage: str = ""  # likewise, as the backend names it
    delegate: str = ""  # that stage, if it is one whose faults are named apart
    undelegated: tuple[int, ...] = ()  # the indices of the steps that passed on the backend's fallback
    subject: str = ""  # the name of the output or tensor that differs
    call: int = 0  # the index of the call in which it does
    expected: list[Array] = field(default_factory=list)  # the result that differs, else all outputs
    actual: list[Array] = field(default_factory=list)
    named: str = ""  # a rule's name for the failure, instead of its type, function and message
    read_back: bool = False  # the subject is one of the case's own tensors, which the backend has changed
    shortfall: Shortfall | None = None  # why it is unchecked
    values_checked: bool = False
    unjudged: bool = False  # it is unchecked only because an element that differs has no bound
    rounded: str = ""  # an output with a difference that rounding explains, even if another element has no bound
    drifts: bool = False  # some value differs by more than eager's own dtype would explain
    before: str = ""  # the program as text, before and after `graph_pass`, if the backend gives that
    after: str = ""
    quantised: str = ""  # the program as text, if the backend's quantiser rewrote it; `expected` is then its result
    effect: str = ""  # of an overflow or of harmful rounding, on the subject
    variant: Variant | None = None  # of the conversion, if only that showed it
    weight: Weight | None = None  # the one that compression got wrong
    accuracy: tuple[Accuracy, ...] = ()  # for a user's model
    harm: Harm | None = None  # with it, the outcome `precision` is a finding
    min_snr: float | None = None  # the bound that the subject's noise breaks
    changed: tuple[str, str] | None = None  # the first tensor in which a whole number changes, and how, in words
    kernels: tuple[str, ...] = ()  # as `Observation.kernels`

    def is_finding(self, strict: bool = False) -> bool:
        return self.outcome in FINDINGS or (self.outcome == Outcome.PRECISION and (strict or self.harm is not None))

    def as_precision(self) -> "Verdict":
        detail = f"{self.rounded} differs, but rounding or an unspecified choice explains it"
        return replace(self, outcome=Outcome.PRECISION, detail=detail, subject=self.rounded, unjudged=False)

    def counted(self, strict: bool) -> "Verdict":
        """With `strict` any drift is a finding, so an element that has no bound must not hide that of the others."""
        return self.as_precision() if strict and self.unjudged and self.rounded else self

    @property
    def passes(self) -> bool:
        return self.outcome in PASSES and self.harm is None

    @property
    def ran_without_fault(self) -> bool:
        """It passes, or would but for elements that have no bound. This is no evidence that its values are right."""
        return self.outcome in PASSES or self.unjudged

    @property
    def is_gross(self) -> bool:
        """Whether some output of a model is so noisy that no mistake in a bound could explain it."""
        return any(output.snr < _GROSS for output in self.accuracy)

    def unless_mostly_unjudged(self) -> "Verdict":
        """A whole model does not pass on an output in which most elements were not judged."""
        output = next((output for output in self.accuracy if output.judged < _MOSTLY), None)
        if output is None or not self.passes:
            return self
        detail = f"{1 - output.judged:.0%} of {output.name}, where eager has NaN, or rounding or chance can move it far"
        return replace(self, outcome=Outcome.UNCHECKED, detail=detail)

    @property
    def symptom(self) -> Symptom:
        symptom = symptom_of(self.outcome, self.failure, self.graph_pass, self.stage, self.named or self.harm or "")
        return replace(symptom, delegate=self.delegate) if self.delegate else symptom
