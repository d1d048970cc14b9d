"""The findings of one backend that a campaign knows, and how likely each kind of step is to hit one of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from fuzz.case.model import Finding
from fuzz.oracle.matching import matching_step


@dataclass
class Knowledge:
    by_symptom: dict[str, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(dict))
    #: For a steering key: the chance with which such a step is cut out of a case.
    avoid: dict[str, float] = field(default_factory=dict)

    def add(self, finding: Finding) -> None:
        if finding.signature and finding.symptom and finding.trigger:
            self.by_symptom[finding.symptom][finding.signature] = finding.trigger

    def copy(self) -> "Knowledge":
        """For another thread to send while this one learns."""
        return Knowledge({symptom: dict(known) for symptom, known in self.by_symptom.items()}, self.avoid)

    def explain(self, symptom: str, triggers: Sequence[str]) -> tuple[str, int] | None:
        """The known signature that fits best, and the place of the step to blame."""
        known = self.by_symptom.get(symptom, {})
        for signature in sorted(known, key=lambda each: (-"+".join(known[each]).count("."), -len(known[each]), each)):
            place = matching_step(known[signature], triggers)
            if place is not None:
                return signature, place
        return None
