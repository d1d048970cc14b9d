"""What a patch does to one case. Needs no torch."""

from dataclasses import dataclass
from enum import StrEnum

from fuzz.case.model import Case
from fuzz.case.outcomes import Outcome
from fuzz.findings.symptom import Symptom
from fuzz.runner.aim import Mark


class Effect(StrEnum):
    PASSES = "passes"  # with the patch, and it did not fail on the base
    CURED = "cured"
    REMAINS = "remains"  # the cause that the patch is for shows on the base, and the case still fails there
    BROKEN = "broken"  # the patch makes it fail, or turns an error into a silent fault
    FURTHER = "further"  # it fails with the patch, for a cause that the patch is neither for nor to blame for
    UNCHECKED = "unchecked"  # it was not judged with the patch, or too coarsely to see the base's fault


@dataclass(frozen=True)
class BaseFailure:
    """How a stored case fails on the base."""

    culprit: str
    symptom: Symptom
    family: str
    traits: frozenset[str]  # of its steps


@dataclass(frozen=True)
class Trial:
    case: Case  # its `finding` is what happened with the patch
    effect: Effect
    on_base: Outcome
    marks: frozenset[Mark] = frozenset()  # what it reached of the patch

    @property
    def size(self) -> tuple[int, int]:
        return len(self.case.steps), sum(tensor.size for tensor in self.case.tensors.values())
