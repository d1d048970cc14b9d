"""A campaign's plan, and the events that it yields while it runs."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fuzz.backends.protocol import Status
from fuzz.backends.spec import Spec
from fuzz.case.model import Case, Finding
from fuzz.case.outcomes import NOT_JUDGED, Outcome
from fuzz.findings.exit_status import Answer, Check, ExitStatus, exit_status
from fuzz.runner.aim import Aim, Mark
from fuzz.store.changes import Changes
from fuzz.store.sweep_coverage import Coverage
from fuzz.store.sweep_records import SweptRelease


@dataclass(frozen=True)
class SweepPlan:
    """What a campaign needs to take its cases from the grid. The hashes are by backend, as text."""

    harnesses: Mapping[str, str]  # of the code that makes the grid and judges its cells
    builds: Mapping[str, str]  # of the backend's code, if that is not a release's
    retry: bool = False  # the cells that this harness has left unchecked are due again

    def release_of(self, spec: Spec, status: Status) -> SweptRelease:
        return SweptRelease(spec.portable, status.version, str(status.evidence), self.builds[str(spec)])


@dataclass(frozen=True)
class Plan:
    backends: tuple[Spec, ...]  # each with only the options that the user fixed
    corpus: Path
    results: Path
    seed: int
    seconds: float | None = None
    cases: int | None = None  # for each backend
    jobs: int = 1
    ops: tuple[str, ...] = ()
    steer: bool = True
    others: tuple[Spec, ...] = ()  # the backends on which a new finding is also run
    cluster: str | None = None
    aims: Mapping[str, Aim] = field(default_factory=dict)  # by backend, as text
    by_default: bool = False  # the user named no backend, so these are all that are ready
    sweep: SweepPlan | None = None


@dataclass
class Reach:
    """How much of its aim a campaign has checked."""

    aim: Aim
    cases: int = 0  # the cases that reached some goal
    marks: Counter[Mark] = field(default_factory=Counter)  # the cases that reached each goal
    places: Counter[tuple[str, str]] = field(default_factory=Counter)  # the same, by pass or function and file
    inherited: int = 0  # failures that the base has too
    astray: int = 0  # failures of cases that did not reach the pass
    unreduced: int = 0  # failures that the base does not have, for whose reduction there was no time

    def count(self, marks: Collection[Mark], times: int = 1) -> None:
        goals = [mark for mark in marks if mark.is_goal]
        if goals:
            self.cases += times
        self.marks.update(dict.fromkeys(goals, times))
        self.places.update(dict.fromkeys(((goal.name, goal.file) for goal in goals), times))

    def named(self, name: str) -> int:
        return sum(count for (goal_name, _), count in self.places.items() if goal_name == name)


@dataclass
class Tally:
    """One backend's part of a run, on one kind of evidence."""

    spec: Spec
    status: Status
    seconds: float = 0
    outcomes: Counter[str] = field(default_factory=Counter)
    sightings: Counter[tuple[str, str]] = field(default_factory=Counter)  # by signature and outcome
    new: list[Finding] = field(default_factory=list)
    compared: int = 0  # cases that reached the comparison of values
    steps: int = 0  # of all cases together, as they ran: without the steps that steering removed
    packed: int = 0  # cases that were judged in a program with others
    further_inputs: int = 0  # calls with boundary values that were judged; they are not cases
    suspicions: int = 0  # failures that went to the reducer
    gaps: Counter[str] = field(default_factory=Counter)  # why cases were unchecked
    judged_ops: set[str] = field(default_factory=set)  # these three are as in `Probed`
    passed_ops: set[str] = field(default_factory=set)
    agreed_ops: set[str] = field(default_factory=set)
    #: For each delegate or device, the ops that agreed on it, and those that only ran.
    ops_by_target: dict[str, dict[str, set[str]]] = field(default_factory=dict)
    themes: Counter[str] = field(default_factory=Counter)  # the number of cases of each theme
    reach: Reach | None = None  # if the campaign is aimed
    coverage: Coverage | None = None  # if it is a sweep; with the cells of earlier runs

    @property
    def cases(self) -> int:
        return self.outcomes.total()

    @property
    def judged(self) -> int:
        return self.cases - sum(self.outcomes[outcome] for outcome in NOT_JUDGED)

    @property
    def has_evidence(self) -> bool:
        """A sweep is asked about the grid, so the cells that earlier runs judged on this release count."""
        return bool(self.judged or (self.coverage and self.coverage.judged))


@dataclass(frozen=True)
class Progress:
    seconds: float
    tallies: list[Tally]
    starting: tuple[str, ...] = ()  # the backends that are not ready yet; the budget's clock waits for them


@dataclass(frozen=True)
class NewFinding:
    finding: Finding
    path: Path
    seconds: float
    case: Case


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Finished:
    run: str
    seconds: float
    tallies: list[Tally]
    broken: dict[str, str]  # why each backend that failed its trivial case was dropped
    pending: int  # failures left for the next run to reduce
    interrupted: bool
    changes: Changes  # the causes that it found, or hit again after their fix
    lost: str = ""  # why the cluster could not do all that was asked
    expected: tuple[Spec, ...] = ()  # the backends that must each judge a case
    ops: tuple[str, ...] = ()  # those that the user asked for, which must each be in a judged case
    undecided: int = 0  # pending bugs from this run's cases, which may or may not have a new cause
    other_releases: Sequence[Coverage] = ()  # of the backends that were swept
    is_whole_grid_wanted: bool = False  # it is a sweep with no limit

    @property
    def coverages(self) -> list[Coverage]:
        return [tally.coverage for tally in self.tallies if tally.coverage]

    @property
    def judged(self) -> bool:
        return any(tally.judged for tally in self.tallies)

    @property
    def unjudged(self) -> dict[str, str]:
        """Each backend that was broken, ran no case or judged none, with a sentence that names it and says why."""
        reasons = dict(self.broken)
        for spec in self.expected:
            tallies = [tally for tally in self.tallies if str(tally.spec) == str(spec)]
            if spec.name in self.broken or any(tally.has_evidence for tally in tallies):
                continue
            cases = sum(tally.cases for tally in tallies)
            reasons[str(spec)] = f"{spec} judged no case, of {cases} that it ran" if cases else f"{spec} ran no case"
        return reasons

    @property
    def missed(self) -> dict[str, list[str]]:
        """For each aimed backend, the passes and changed functions that no checked case reached, if there are any."""
        goals: dict[str, dict[tuple[str, str], int]] = {}
        for tally in self.tallies:
            if reach := tally.reach:
                counts = goals.setdefault(str(tally.spec), {})
                for key in dict.fromkeys((goal.name, goal.file) for goal in reach.aim.goals):
                    counts[key] = counts.get(key, 0) + reach.places[key]
        missed = {spec: [name for (name, _), count in counts.items() if not count] for spec, counts in goals.items()}
        return {spec: names for spec, names in missed.items() if names}

    def unchecked(self, fail_on_new: bool = False) -> list[str]:
        """A sentence for each thing that the run was asked about, and has no evidence for."""
        reasons = list(self.unjudged.values())
        for spec, names in self.missed.items():
            reasons.append(
                f"no checked case of {spec} reached {', '.join(names)}, so this run says nothing about it."
                " It may need more --time, an option of the backend, or a kind of program that is not generated."
            )
        judged_ops = {op for tally in self.tallies for op in tally.judged_ops}
        spellings = {name for op in judged_ops for name in (op, op.removeprefix("aten."), op.split(".")[1])}
        if absent := [op for op in self.ops if op not in spellings]:
            reasons.append(f"--ops: no judged case had {', '.join(absent)}")
        for coverage in self.coverages:
            name = coverage.release.backend
            if coverage.unlistable:
                reasons.append(f"{name}: the cells of {', '.join(sorted(coverage.unlistable))} could not be listed")
            if self.is_whole_grid_wanted and not coverage.is_finished:
                reasons.append(f"{name}: the sweep stopped before the end of the grid")
        if fail_on_new and self.undecided and not self.alarming:
            reasons.append("the run ended before it could tell whether the failures that are not yet reduced are new")
        if self.lost:
            reasons.append(self.lost)
        return reasons

    def status(self, fail_on_new: bool = False) -> ExitStatus:
        checks = [Check(Answer.PASSED if tally.has_evidence else Answer.EXCUSED) for tally in self.tallies]
        checks += [Check(Answer.MISSED) for _ in self.unchecked(fail_on_new)]
        if fail_on_new and self.alarming:
            checks.append(Check(Answer.FAILED))
        return exit_status(checks)

    @property
    def checked(self) -> bool:
        return self.status() == ExitStatus.OK

    @property
    def alarming(self) -> bool:
        """Whether the run found something new. With `--diff`, that is any failure that the base does not have."""
        compared = [(tally, tally.reach) for tally in self.tallies if tally.reach and tally.reach.aim.base]
        if compared:
            return any(tally.new or reach.unreduced for tally, reach in compared)
        return bool(self.changes.alarming)

    @property
    def new_bugs(self) -> list[Finding]:
        return [new for tally in self.tallies for new in tally.new if new.outcome != Outcome.UNSUPPORTED]


Event = Progress | NewFinding | Notice | Finished
