"""The one definition of "the same failure"."""

from dataclasses import dataclass

from fuzz.findings.symptom import Symptom
from fuzz.findings.trigger import Trigger


@dataclass(frozen=True)
class Identity:
    symptom: Symptom
    trigger: Trigger

    def find_in(self, other: "Identity") -> int | None:
        """The other is this failure again if its symptom is equal and its program holds this trigger.

        Gives the place of the step to blame there.
        """
        return self.trigger.find_in(other.trigger) if self.symptom == other.symptom else None
