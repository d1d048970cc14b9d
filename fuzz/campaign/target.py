"""One backend's side of a campaign: what is known about it, and what it should do next."""

from collections import deque
from dataclasses import dataclass, field
from pathlib import Path

from fuzz.backends.spec import Spec
from fuzz.campaign.events import Tally
from fuzz.campaign.knowledge_log import KnowledgeLog
from fuzz.campaign.sharing import Sharing
from fuzz.campaign.steering import Steering
from fuzz.campaign.targeted_sampler import TargetedSampler
from fuzz.case.outcomes import Outcome
from fuzz.findings.identity import Identity
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.aim import PLAIN, Aim, Choice, Mark, Menu
from fuzz.runner.replies import Hit

_LARGEST_BATCH = 500
#: While there are cases to run, reducing low-priority failures may take this many seconds plus this share of the time.
_LOW_PRIORITY_SECONDS, _LOW_PRIORITY_SHARE = 10, 0.2


@dataclass(frozen=True, eq=False)
class Suspect:
    """A failure that waits to be reduced."""

    hit: Hit
    path: Path  # its file among the pending cases
    counted_in: Tally | None = None  # the tally that counted its case under this failure's outcome
    choice: Choice | None = None  # the choice that generated its case, if this run generated it
    marks: frozenset[Mark] = frozenset()  # the goals that its case was counted as reaching


@dataclass
class Target:
    spec: Spec
    steering: Steering
    knowledge_log: KnowledgeLog = field(default_factory=KnowledgeLog)
    issued: int = 0  # how many of the stream's cases have been handed out
    returned: deque[int] = field(default_factory=deque)  # handed out, and never run
    suspects: deque[Suspect] = field(default_factory=deque)
    reducing: list[Suspect] = field(default_factory=list)
    seconds: float = 0
    low_priority_seconds: float = 0
    probes: int = 0
    probe_seconds: float = 0
    aim: Aim | None = None
    #: With `--diff`, the findings that the base has too. They cannot explain a case that passes on the base.
    inherited: Knowledge = field(default_factory=Knowledge)
    causes: set[tuple[str, bool]] = field(default_factory=set)  # each known cause, and whether it is a refusal
    sharing: Sharing | None = None  # this or `sampler` chooses each case, once a runner has listed the choices
    sampler: TargetedSampler | None = None

    @property
    def has_base(self) -> bool:
        return self.aim is not None and self.aim.base is not None

    def start_choosing(self, menu: Menu, seed: int) -> None:
        if self.aim:
            self.sampler = self.sampler or TargetedSampler(self.aim, menu, seed)
        else:
            self.sharing = self.sharing or Sharing(menu.themes, seed)

    def choose(self) -> Choice:
        chooser = self.sampler or self.sharing
        return chooser.choose() if chooser else PLAIN

    @property
    def knowledge(self) -> Knowledge:
        return self.knowledge_log.whole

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
        """True for a refusal, or for a known error that another op raises. Those seldom have a new cause."""
        symptom = suspect.hit.identity.symptom
        is_familiar = (
            symptom.outcome == Outcome.ERROR and not symptom.graph_pass and symptom in self.knowledge.by_symptom
        )
        return is_familiar or symptom.outcome == Outcome.UNSUPPORTED

    def next_suspect(self, may_wait: bool = False) -> Suspect | None:
        """The next failure to reduce; those of low priority come last.

        It skips any that a running reduction is likely to explain, so that each cause is reduced once.
        """
        wanted = [suspect for suspect in self.suspects if not self.is_low_priority(suspect)]
        if not may_wait:
            wanted += sorted(
                filter(self.is_low_priority, self.suspects),
                key=lambda suspect: suspect.hit.outcome == Outcome.UNSUPPORTED,
            )
        elif self.low_priority_seconds < _LOW_PRIORITY_SECONDS + _LOW_PRIORITY_SHARE * self.seconds:
            wanted += filter(self.is_low_priority, self.suspects)
        for suspect in wanted:
            if not any(_may_explain(other.hit.identity, suspect.hit.identity) for other in self.reducing):
                self.suspects.remove(suspect)
                return suspect
        return None


def _may_explain(unreduced: Identity, other: Identity) -> bool:
    """Whether reducing the first failure could give a trigger that the other has too. It affects only the order."""
    ops = {step.op for step in unreduced.trigger.steps}
    return unreduced.symptom == other.symptom and any(step.op in ops for step in other.trigger.steps)
