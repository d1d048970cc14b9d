"""The one definition of "the same failure"."""

from dataclasses import dataclass

from fuzz.findings.symptom import Symptom
from fuzz.findings.trigger import Trigger


@dataclass(frozen=True)
class Identity:
    symptom: Symptom
    trigger: Trigger

    def find_in(self, other: "Identity") -> int | None:
        """The index of the step to blame in `other`, or None if that is a different failure.

        It is the same failure if its symptom is equal and its program contains this trigger.
        """
        return self.trigger.find_in(other.trigger) if self.symptom == other.symptom else None
