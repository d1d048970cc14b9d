"""The findings of one backend that a campaign knows, and how likely each kind of step is to hit one of them."""

from dataclasses import dataclass, field

from fuzz.case.model import Case
from fuzz.findings.identity import Identity
from fuzz.findings.stored import identity_of
from fuzz.findings.symptom import Symptom


@dataclass(frozen=True)
class Explanation:
    signature: str
    known: Identity
    place: int  # the index of the step to blame


@dataclass
class Knowledge:
    by_symptom: dict[Symptom, dict[str, Identity]] = field(default_factory=dict)  # then by signature
    #: For a steering key: the chance with which such a step is cut out of a case.
    avoid: dict[str, float] = field(default_factory=dict)

    def add(self, case: Case) -> None:
        if case.finding and case.finding.signature and (identity := identity_of(case)):
            self.by_symptom.setdefault(identity.symptom, {})[case.finding.signature] = identity

    def extend(self, news: "Knowledge") -> None:
        for symptom, known in news.by_symptom.items():
            self.by_symptom.setdefault(symptom, {}).update(known)
        self.avoid.update(news.avoid)

    def explain(self, failure: Identity) -> Explanation | None:
        """The most specific known finding of which this failure is a repeat."""
        found = (
            Explanation(signature, known, index)
            for signature, known in self.by_symptom.get(failure.symptom, {}).items()
            if (index := known.find_in(failure)) is not None
        )
        return min(found, key=_generality, default=None)


def _generality(explanation: Explanation) -> tuple[int, int, str]:
    steps = explanation.known.trigger.steps
    return -sum(len(step.traits) for step in steps), -len(steps), explanation.signature
