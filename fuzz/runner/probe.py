"""Runs one case of a campaign: steers it round likely failures, and gets past the failures that are known."""

import functools
import random
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Self

from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import PASSES, SILENT, Outcome
from fuzz.diagnose.cause_loop import EditedCase, get_past_causes
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import run_case
from fuzz.findings.identity import Identity
from fuzz.findings.knowledge import Knowledge
from fuzz.findings.stored import identity_of
from fuzz.findings.trigger import Trigger
from fuzz.oracle.verdict import Verdict
from fuzz.runner.replies import Hit, Probed
from fuzz.runner.steering_keys import chance_to_cut, shared_keys, steering_keys

_MOST_KNOWN = 4  # known faults to get past in one case


@dataclass(frozen=True)
class SteeredCase(EditedCase):
    """A campaign's case, with the steering keys of its steps."""

    verdict: Verdict | None = None  # if it has run already

    @functools.cached_property
    def trigger(self) -> Trigger:
        return trigger_of(self.case, self.eager, self.spec, inherited=True)

    @functools.cached_property
    def keys(self) -> dict[int, str]:
        return steering_keys(self.case, self.eager.types, self.trigger, self.spec)

    @functools.cached_property
    def shared(self) -> dict[int, list[str]]:
        return shared_keys(self.trigger, self.spec)

    @property
    def all_keys(self) -> list[str]:
        return [*self.keys.values(), *(key for keys in self.shared.values() for key in keys)]

    def blamed_keys(self, known: Identity) -> list[str]:
        """Empty for a fault of several steps: avoiding the last step would hide every other form of the pattern."""
        index = known.trigger.find_in(self.trigger) if known.trigger.is_one_step else None
        if index is None:
            return []
        return [self.keys[index], *shared_keys(self.trigger, self.spec, known.symptom.named).get(index, ())]

    def run(self, examiner: Examiner) -> Verdict:
        """With a diagnosis, since a known silent fault is recognised by its graph pass."""
        return self.verdict or examiner.diagnosed(self.case, self.spec, self.eager)

    def without(self, steps: Collection[int]) -> Self | None:
        """Also None if eager rejects what is left, or if that writes to an input or a constant."""
        try:
            rest = super().without(steps)
        except CaseError:
            return None
        if rest is None:
            return None
        read_only = rest.case.tensors.keys() - rest.case.states
        return None if any(rest.eager.values[name]._version for name in read_only) else replace(rest, verdict=None)

    def steered(self, chances: Mapping[str, float], source: random.Random) -> Self:
        """Removes each step with the chance that steering gives its kind."""
        if not chances:
            return self
        steps = {
            index
            for index, key in self.keys.items()
            if source.random() < chance_to_cut(chances, key, self.shared.get(index, ()))
        }
        return (self.without(steps) if steps else None) or self


def steered_case(case: Case, spec: Spec, knowledge: Knowledge, salt: str) -> SteeredCase:
    return SteeredCase(case, run_case(case), spec).steered(knowledge.avoid, random.Random(salt))


def probe_case(examiner: Examiner, case: Case, spec: Spec, knowledge: Knowledge, salt: str) -> Probed:
    """Steers one case and runs it alone."""
    examiner.unstable = None
    return probe_steered(examiner, steered_case(case, spec, knowledge, salt), knowledge)


def probe_steered(examiner: Examiner, steered: SteeredCase, knowledge: Knowledge) -> Probed:
    """The outcome is that of the first run. Later runs add the known signatures, and perhaps a new failure."""
    probed: Probed | None = None
    known: list[tuple[str, Outcome]] = []
    blamed: list[str] = []

    def find_known_cause(program: SteeredCase, verdict: Verdict) -> set[int]:
        nonlocal probed
        probed = probed or Probed(
            verdict.outcome, verdict.detail, verdict.values_checked, steps=len(program.case.steps)
        )
        probed = probed.with_ops(program.case, program.spec, verdict)
        if verdict.outcome in PASSES:
            probed = replace(probed, passed=program.all_keys)
        if not verdict.is_finding():
            return set()
        identity = Identity(verdict.symptom, program.trigger)
        explained = knowledge.explain(identity)
        if explained is None:
            probed = replace(probed, hit=Hit(program.case, program.spec, identity, detail=verdict.detail))
            return set()
        known.append((explained.signature, verdict.outcome))
        blamed.extend(program.blamed_keys(explained.known))
        # Every silent fault looks alike, so a second one could hide behind the first.
        return {explained.place} if verdict.outcome in SILENT and len(known) < _MOST_KNOWN else set()

    get_past_causes(examiner, steered, find_known_cause)
    assert probed is not None
    return replace(probed, known=known, blamed=blamed, unstable=examiner.unstable)


def blamed_keys(case: Case, spec: Spec, reduced: Case) -> list[str]:
    """The steering keys of the step in `case` that its reduced form blames, if it blames one."""
    identity = identity_of(reduced)
    return SteeredCase(case, run_case(case), spec).blamed_keys(identity) if identity else []
