"""What `verify` learned about a patch, and the status that follows from it."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from fuzz.case.model import Case
from fuzz.case.outcomes import FINDINGS, SILENT, Outcome
from fuzz.findings.exit_status import Answer, Check, ExitStatus, exit_status
from fuzz.runner.aim import Aim, Mark
from fuzz.runner.trials import BaseFailure, Effect, Trial

_GOOD = (Effect.PASSES, Effect.CURED)


@dataclass
class CauseTrials:
    name: str
    failures: list[BaseFailure] = field(default_factory=list)
    stored: list[Trial] = field(default_factory=list)  # of the stored cases that fail on the base as they record
    variants: list[Trial] = field(default_factory=list)

    @property
    def trials(self) -> list[Trial]:
        return self.stored + self.variants

    @property
    def doubt(self) -> str:
        """Why these trials cannot show a cure, whatever else they show. Empty if they can."""
        effects = Counter(trial.effect for trial in self.trials if trial.on_base in FINDINGS)
        if not self.stored:
            return f"no stored case of {self.name} fails on the base as it records, so there is nothing to cure"
        if any(trial.effect == Effect.UNCHECKED for trial in self.stored):
            return f"a stored case of {self.name} could not be judged with the patch"
        if not self.variants:
            return f"no variant of {self.name} could be tried"
        if effects[Effect.CURED] <= effects[Effect.UNCHECKED] and not effects[Effect.REMAINS]:
            return f"too few cases of {self.name} that fail on the base were seen to pass with the patch"
        return ""


@dataclass
class Verification:
    """True if the patch cures the causes and their variants, its lines have run, and nothing new fails."""

    backend: str  # with its version, and what really ran
    seed: int
    aim: Aim
    causes: list[CauseTrials] = field(default_factory=list)
    neighbours: dict[str, Trial] = field(default_factory=dict)  # the corpus's other cases, by signature
    generated: int = 0  # cases that were aimed at the changed lines
    generated_marks: frozenset[Mark] = frozenset()  # what the judged ones reached
    generated_failures: list[Case] = field(default_factory=list)  # reduced; the base does not have them
    faults: list[str] = field(default_factory=list)  # what the patch breaks, where there is no case to show
    doubts: list[str] = field(default_factory=list)

    def __bool__(self) -> bool:
        return self.status == ExitStatus.OK

    @property
    def trials(self) -> list[Trial]:
        return [*(trial for cause in self.causes for trial in cause.trials), *self.neighbours.values()]

    @property
    def has_run(self) -> bool:
        """Whether the patch is what ran. If not, a case that still fails says nothing about it."""
        marks = self.generated_marks.union(*(trial.marks for trial in self.trials))
        return any(mark.is_goal for mark in marks) and not self.aim.native

    @property
    def is_refuted(self) -> bool:
        effects = {trial.effect for trial in self.trials}
        breaks = self.faults or self.generated_failures or Effect.BROKEN in effects
        return bool(breaks) or (Effect.REMAINS in effects and self.has_run)

    @property
    def unreached(self) -> list[Mark]:
        """The changed passes and statements that no passing case reached."""
        reached = self.generated_marks.union(*(trial.marks for trial in self.trials if trial.effect in _GOOD))
        return [goal for goal in self.aim.goals if goal not in reached]

    @property
    def unchecked(self) -> list[str]:
        """A sentence for each thing that status 0 needs, and that has no evidence."""
        reached = {(goal.name, goal.file) for goal in set(self.aim.goals) - set(self.unreached)}
        missed = dict.fromkeys(goal.name for goal in self.unreached if (goal.name, goal.file) not in reached)
        return [
            *self.doubts,
            *(f"{file} is not what ran: native code comes from the wheel" for file in self.aim.native),
            *filter(None, (cause.doubt for cause in self.causes)),
            *(f"no passing case reached the change in {name}" for name in missed),
        ]

    @property
    def status(self) -> ExitStatus:
        checks = [Check(Answer.MISSED if cause.doubt else Answer.PASSED) for cause in self.causes]
        if self.unchecked or not self.has_run:
            checks.append(Check(Answer.MISSED))
        if self.is_refuted:
            checks.append(Check(Answer.FAILED))
        return exit_status(checks)

    @property
    def further_causes(self) -> list[Trial]:
        """The smallest case of each other culprit and outcome. Silent ones come first, and refusals are left out."""
        smallest: dict[tuple[str | None, str | None], Trial] = {}
        for trial in with_effect((trial for cause in self.causes for trial in cause.trials), Effect.FURTHER):
            if (finding := trial.case.finding) and finding.outcome != Outcome.UNSUPPORTED:
                smallest.setdefault((finding.culprit, finding.outcome), trial)
        return [smallest[key] for key in sorted(smallest, key=lambda key: key[1] not in SILENT)]


def with_effect(trials: Iterable[Trial], effect: Effect) -> list[Trial]:
    """The smallest first."""
    return sorted((trial for trial in trials if trial.effect == effect), key=lambda trial: trial.size)
