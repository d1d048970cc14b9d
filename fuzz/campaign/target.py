"""One backend's side of a campaign: what is known about it, and what it should do next."""

from collections import deque
from dataclasses import dataclass, field

from fuzz.backends.spec import Spec
from fuzz.campaign.knowledge_log import KnowledgeLog
from fuzz.campaign.sharing import Sharing
from fuzz.campaign.steering import Steering
from fuzz.campaign.suspects import Suspects
from fuzz.campaign.sweep import Sweep
from fuzz.campaign.targeted_sampler import TargetedSampler
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.aim import PLAIN, Aim, Choice, Menu

_LARGEST_BATCH = 500


@dataclass
class Target:
    spec: Spec
    steering: Steering
    knowledge_log: KnowledgeLog = field(default_factory=KnowledgeLog)
    issued: int = 0  # how many of the stream's cases have been handed out
    returned: deque[int] = field(default_factory=deque)  # handed out, and never run
    suspects: Suspects = field(default_factory=Suspects)
    seconds: float = 0
    probes: int = 0
    probe_seconds: float = 0
    aim: Aim | None = None
    #: With `--diff`, the findings that the base has too. They cannot explain a case that passes on the base.
    inherited: Knowledge = field(default_factory=Knowledge)
    causes: set[tuple[str, bool]] = field(default_factory=set)  # each known cause, and whether it is a refusal
    sharing: Sharing | None = None  # this or `sampler` chooses each case, once a runner has listed the choices
    sampler: TargetedSampler | None = None
    sweep: Sweep | None = None  # with it, an index stands for a cell of the grid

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
        if self.sweep:
            end = self.issued + self.sweep.take(end - self.issued)
        indices += range(self.issued, end)
        self.issued = end
        return indices

    def has_cases(self, limit: int | None) -> bool:
        is_used_up = self.sweep is not None and not self.sweep.has_work
        return bool(self.returned) or (not is_used_up and (limit is None or self.issued < limit))
