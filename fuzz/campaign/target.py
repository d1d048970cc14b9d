"""One backend's side of a campaign: what is known about it, and what it should do next."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from fuzz.backends.spec import Spec
from fuzz.campaign.events import Tally
from fuzz.campaign.lessons import Lessons
from fuzz.campaign.sharing import Sharing
from fuzz.campaign.steering import Steering
from fuzz.campaign.targeted_sampler import TargetedSampler
from fuzz.case.outcomes import Outcome
from fuzz.findings.identity import Identity
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.aim import PLAIN, Aim, Choice, Mark, Menu
from fuzz.runner.replies import Hit

_LARGEST_BATCH = 500
#: While cases are still wanted, the failures that promise little get so many seconds, and this share of all.
_DULL_SECONDS, _DULL_SHARE = 10, 0.2


@dataclass(frozen=True, eq=False)
class Suspect:
    hit: Hit
    path: Path  # its file among the pending cases
    counted_in: Tally | None = None  # where its case was counted under this failure's outcome
    choice: Choice | None = None  # that made its case, if this run did
    marks: frozenset[Mark] = frozenset()  # that its case was counted as reaching


@dataclass
class Target:
    spec: Spec
    steering: Steering
    lessons: Lessons = field(default_factory=Lessons)
    issued: int = 0  # how many of the stream's cases have been handed out
    returned: deque[int] = field(default_factory=deque)  # handed out, and never run
    suspects: deque[Suspect] = field(default_factory=deque)
    reducing: list[Suspect] = field(default_factory=list)
    seconds: float = 0
    dull_seconds: float = 0
    probes: int = 0
    probe_seconds: float = 0
    aim: Aim | None = None
    #: Against a base, the findings from before the diff. They explain no case that the base passes.
    inherited: Knowledge = field(default_factory=Knowledge)
    causes: set[tuple[str, bool]] = field(default_factory=set)  # each known family, and whether as a refusal
    sharing: Sharing | None = None  # one of these two chooses each case, once a runner has given the menu
    sampler: TargetedSampler | None = None

    @property
    def has_base(self) -> bool:
        return self.aim is not None and self.aim.base is not None

    def offer(self, menu: Menu, seed: int) -> None:
        if self.aim:
            self.sampler = self.sampler or TargetedSampler(self.aim, menu, seed)
        else:
            self.sharing = self.sharing or Sharing(menu.themes, seed)

    def choose(self) -> Choice:
        chooser = self.sampler or self.sharing
        return chooser.choose() if chooser else PLAIN

    @property
    def knowledge(self) -> Knowledge:
        return self.lessons.whole

    def next_indices(self, batch_seconds: float, limit: int | None) -> list[int]:
        rate = self.probes / self.probe_seconds if self.probe_seconds else 0
        count = min(_LARGEST_BATCH, max(1, int(batch_seconds * rate)))
        indices = [self.returned.popleft() for _ in range(min(count, len(self.returned)))]
        end = self.issued + count - len(indices)
        end = end if limit is None else min(end, limit)
        indices += range(self.issued, end)
        self.issued = end
        return indices

    def has_cases(self, limit: int | None) -> bool:
        return bool(self.returned) or limit is None or self.issued < limit

    def is_low_priority(self, suspect: Suspect) -> bool:
        """A refusal, or a known error that another op raises. Few of those are new causes of bugs."""
        symptom = suspect.hit.identity.symptom
        is_familiar = (
            symptom.outcome == Outcome.ERROR and not symptom.graph_pass and symptom in self.knowledge.by_symptom
        )
        return is_familiar or symptom.outcome == Outcome.UNSUPPORTED

    def next_suspect(self, may_wait: bool = False) -> Suspect | None:
        """One that no running reduction is likely to explain, so that a cause is reduced once. Dull ones come last."""
        wanted = [each for each in self.suspects if not self.is_low_priority(each)]
        if not may_wait:
            wanted += sorted(
                filter(self.is_low_priority, self.suspects), key=lambda it: it.hit.outcome == Outcome.UNSUPPORTED
            )
        elif self.dull_seconds < _DULL_SECONDS + _DULL_SHARE * self.seconds:
            wanted += filter(self.is_low_priority, self.suspects)
        for suspect in wanted:
            if not any(_may_explain(other.hit.identity, suspect.hit.identity) for other in self.reducing):
                self.suspects.remove(suspect)
                return suspect
        return None


def _may_explain(unreduced: Identity, other: Identity) -> bool:
    """Whether some part of the first could be found again in the other. It only decides what waits."""
    ops = {step.op for step in unreduced.trigger.steps}
    return unreduced.symptom == other.symptom and any(step.op in ops for step in other.trigger.steps)
