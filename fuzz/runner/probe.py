"""One case of a campaign: steer it, run it, and set aside what is already known."""

import functools
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace

from fuzz.backends.spec import Spec
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import PASSES, SILENT
from fuzz.diagnose.examiner import Examiner
from fuzz.diagnose.traits import trigger_of
from fuzz.eager.run import Run, run_case
from fuzz.findings.identity import Identity
from fuzz.findings.knowledge import Knowledge
from fuzz.findings.stored import identity_of
from fuzz.findings.trigger import Trigger
from fuzz.reducer.edits import without_steps
from fuzz.runner.replies import Hit, Probed
from fuzz.runner.steering_keys import chance_to_cut, shared_keys, steering_keys

_MOST_KNOWN = 4  # known faults that are looked past in one case


@dataclass(frozen=True)
class _Running:
    case: Case
    eager: Run
    spec: Spec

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

    def blamed(self, known: Identity) -> list[str]:
        """A fault of several steps blames none: avoiding the last would hide every other form of the pattern."""
        place = known.trigger.find_in(self.trigger) if known.trigger.is_one_step else None
        if place is None:
            return []
        return [self.keys[place], *shared_keys(self.trigger, self.spec, known.symptom.named).get(place, ())]

    def without(self, places: set[int]) -> "_Running | None":
        """None if nothing valid is left."""
        rest = without_steps(self.case, self.eager, places)
        if rest is None:
            return None
        try:
            smaller = _Running(rest, run_case(rest), self.spec)
        except CaseError:
            return None
        fixed = rest.tensors.keys() - rest.states
        return None if any(smaller.eager.values[name]._version for name in fixed) else smaller


def probe_case(examiner: Examiner, case: Case, spec: Spec, knowledge: Knowledge, salt: str) -> Probed:
    running: _Running | None = _steered(_Running(case, run_case(case), spec), knowledge.avoid, random.Random(salt))
    examiner.unstable, first, known, blamed = None, None, [], []
    while running is not None:
        verdict = examiner.diagnosed(running.case, spec, running.eager)
        first = first or Probed(verdict.outcome, verdict.detail, verdict.values_checked)
        first = first.with_ops(running.case, verdict)
        if not verdict.is_finding():
            if verdict.outcome in PASSES:
                first = replace(first, passed=running.all_keys)
            break
        identity = Identity(verdict.symptom, running.trigger)
        explained = knowledge.explain(identity)
        if explained is None:
            first = replace(first, hit=Hit(running.case, spec, identity))
            break
        known.append((explained.signature, verdict.outcome))
        blamed += running.blamed(explained.known)
        # Every silent fault looks alike, so a second one could hide behind the first.
        running = running.without({explained.place}) if verdict.outcome in SILENT and len(known) < _MOST_KNOWN else None
    assert first is not None
    return replace(first, known=known, blamed=blamed, unstable=examiner.unstable)


def blamed_keys(case: Case, spec: Spec, reduced: Case) -> list[str]:
    """The steering key of the case's step that its reduced form blames, if it blames one."""
    identity = identity_of(reduced)
    return _Running(case, run_case(case), spec).blamed(identity) if identity else []


def _steered(running: _Running, chances: Mapping[str, float], source: random.Random) -> _Running:
    if not chances:
        return running
    odds = {place: chance_to_cut(chances, key, running.shared.get(place, ())) for place, key in running.keys.items()}
    cut = {place for place, chance in odds.items() if source.random() < chance}
    return (running.without(cut) if cut else None) or running
