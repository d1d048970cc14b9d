"""Checks that a patch cures some causes: on their stored cases, on variants of those, and on what it may break."""

import contextlib
import itertools
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.api.cures import Change, record_cures
from fuzz.api.running import as_tuple, plan_for, require_positive
from fuzz.api.selection import as_specs, specs_for
from fuzz.api.setups import Setups
from fuzz.api.verification import CauseTrials, Verification
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign.aiming import NothingToAimAt, aim_at
from fuzz.campaign.events import Finished, NewFinding
from fuzz.campaign.loop import run_campaign
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import Outcome
from fuzz.case.reading import read_case
from fuzz.case.stand_ins import STAND_IN_NAMES
from fuzz.runner.aim import Aim
from fuzz.runner.client import Runner, RunnerDied
from fuzz.runner.trials import Effect
from fuzz.store.corpus import Corpus
from fuzz.store.files import StoreError
from fuzz.store.ownership import require_ours
from fuzz.store.results import Results
from fuzz.store.shards import Shard
from fuzz.store.triage import Triage
from fuzz.store.workspace import last_night

Say = Callable[[str], None]

DEFAULT_SECONDS = 120
#: For each cause. The fewest run however short the time is, since a handful would pass half a patch.
_FEWEST_VARIANTS, _MOST_VARIANTS = 80, 400
#: The shares of the time by which the variants and the corpus's cases end, and the least share for generated cases.
_VARIANTS_END, _NEIGHBOURS_END, _LEAST_GENERATED = 0.5, 0.7, 0.3


def verify(
    names: str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    backend: str | Spec,
    base: str,
    *,
    seconds: float | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    corpus: str | os.PathLike[str] = "corpus",
    results: str | os.PathLike[str] = "results",
    record: bool = False,
    say: Say = lambda line: None,
) -> Verification:
    """`fuzz verify`. Raises `BackendError` unless the backend is a checkout that has `base`.

    It writes nothing, but with `record` a patch that passes makes one cause of all the stored findings that it cures.
    """
    require_positive(seconds=seconds, jobs=jobs)
    if record:
        require_ours(Path(results))
    (given,), seed = as_specs(backend), random.SystemRandom().randrange(2**31) if seed is None else seed
    folders = last_night(Path(results), Path(corpus)) or Shard(Path(corpus), Path(results))
    known = Corpus(folders.corpus)
    listed = [names] if isinstance(names, (str, os.PathLike)) else names
    causes = _cases_named(as_tuple(os.fspath(name) for name in listed), given, known, folders.results)
    status = resolve(given).status()
    found = Verification(f"{given.name} {status.version} ({status.evidence})", seed, Aim())
    try:
        with aim_at(given, (), base, "--base") as found.aim:
            budget = seconds or DEFAULT_SECONDS
            with Runner() as runner:
                left = _Trials(runner, given, found, say).run(causes, known, budget)
            if not found.is_refuted and all(cause.stored for cause in found.causes):
                _generate(found, given, max(left, _LEAST_GENERATED * budget), jobs, say)
            if record and found:
                patch = Change(f"patch {Setups().build_of(given)[:8]}", found.aim.on_base(given), given)
                cured = record_cures(patch, Path(corpus), Path(results), say, is_merged=False)
                say(f"Findings that it cures, which are now one cause: {cured}.")
    except NothingToAimAt as error:
        found.doubts.append(error.reason)
    return found


def _cases_named(names: Sequence[str], given: Spec, corpus: Corpus, results: Path) -> dict[str, list[Case]]:
    """A cause's name stands for all of its cases; a signature or a file, for that one."""
    if not names:
        raise StoreError("name a cause, a signature or a case's file")
    causes = {}
    for name in names:
        if (path := Path(name)).is_file() or path.suffix == ".json":
            cases, name = [read_case(path)], path.name
        else:
            signatures = Triage(Results(results)).named([name])
            cases = [corpus.entries[signature].case for signature in signatures if signature in corpus.entries]
        if not cases:
            raise StoreError(f'{corpus.folder} has no case of "{name}"; name the folder with --corpus')
        if any(case.may_hold_user_data for case in cases):
            raise CaseError(f"{name} may hold your model's own weights and inputs, which the report would print")
        if others := {case.finding.backend_name for case in cases if case.finding} - {"", given.name}:
            if all(case.finding and case.finding.backend_name in others for case in cases):
                raise BackendError(f"{name} is a finding of {', '.join(sorted(others))}, not of {given.name}")
            cases = [case for case in cases if not case.finding or case.finding.backend_name not in others]
        causes[name] = cases
    return causes


class _Trials:
    """Runs chosen cases on the base and with the patch."""

    def __init__(self, runner: Runner, given: Spec, found: Verification, say: Say) -> None:
        self._session, self._given, self._found, self._say = runner.session(), given, found, say

    def run(self, causes: Mapping[str, list[Case]], corpus: Corpus, seconds: float) -> float:
        """Returns the seconds that are left. The clock starts once both sides are ready."""
        self._say(f"Starting {self._given.name}, with the patch and at {self._found.aim.since}.")
        if not self._start():
            return 0
        started = time.monotonic()
        for number, (name, cases) in enumerate(causes.items(), 1):
            self._say(f"Trying the cases of {name}, and their variants.")
            self._found.causes.append(
                self._cause(name, cases, started + seconds * _VARIANTS_END * number / len(causes))
            )
        self._say("Trying the corpus's cases that have the same ops or passes.")
        self._neighbours(
            corpus, [case for cases in causes.values() for case in cases], started + seconds * _NEIGHBOURS_END
        )
        return started + seconds - time.monotonic()

    def _start(self) -> bool:
        found, base = self._found, self._found.aim.on_base(self._given)
        for spec, problems, side in (
            (base, found.doubts, "on the base"),
            (self._given, found.faults, "with the patch"),
        ):
            try:
                self._session.warm_up(spec)
            except BackendError as error:
                problems.append(f"{side}, {error}".replace(f"{spec.release}{os.sep}", ""))
                return False
        return True

    def _cause(self, name: str, cases: Sequence[Case], until: float) -> CauseTrials:
        cause, aim, failing = CauseTrials(name), self._found.aim, []
        for case in cases:
            (spec,) = specs_for(case, [self._given])
            if failure := self._session.failure_on_base(case, aim.on_base(spec)):
                cause.failures.append(failure)
                failing.append((case, spec))
        cause.stored = [self._session.try_patch(case, spec, aim, cause.failures) for case, spec in failing]
        for count, (case, spec) in enumerate(itertools.islice(itertools.cycle(failing), _MOST_VARIANTS)):
            if len(cause.variants) >= _FEWEST_VARIANTS and time.monotonic() > until:
                break
            # A finding's first variants are fixed ones. One case's are enough, or they would crowd out the rest.
            index = count // len(failing) if case is failing[0][0] else _MOST_VARIANTS + count
            with contextlib.suppress(CaseError, RunnerDied):  # eager may crash on a variant
                if variant := self._session.vary(case, spec, tuple(self._given.options), self._found.seed, index):
                    is_open = all(trial.effect != Effect.REMAINS for trial in cause.trials)
                    cause.variants.append(self._session.try_patch(*variant, aim, cause.failures, is_open))
        return cause

    def _neighbours(self, corpus: Corpus, own: Sequence[Case], until: float) -> None:
        """Those with a changed pass or op as their culprit come first."""
        aim = self._found.aim
        culprits = {*aim.passes, *aim.ops, *(case.finding.culprit for case in own if case.finding)}
        ops = {*aim.ops, *(step.name for case in own for step in case.steps)} - STAND_IN_NAMES
        near = {
            signature: (finding.culprit not in culprits, entry.case)
            for signature, entry in corpus.entries.items()
            if (finding := entry.case.finding) and entry.backend == self._given.name and entry.case not in own
            if finding.culprit in culprits or not ops.isdisjoint(step.name for step in entry.case.steps)
            if finding.outcome != Outcome.HANG
        }
        for signature in sorted(near, key=lambda signature: near[signature][0]):
            if time.monotonic() > until:
                break
            with contextlib.suppress(CaseError, RunnerDied):  # the checkout may lack one of the case's options
                (spec,) = specs_for(case := near[signature][1], [self._given])
                self._found.neighbours[signature] = self._session.try_patch(case, spec, aim, ())


def _generate(found: Verification, given: Spec, seconds: float, jobs: int | None, say: Say) -> None:
    """As `run --diff`, in folders of its own."""
    say(f"Fuzzing the changed lines for {seconds:.0f} s.")
    with tempfile.TemporaryDirectory(prefix="fuzz-verify-") as scratch:
        corpus, results = Path(scratch, "corpus"), Path(scratch, "results")
        plan = plan_for([given], seconds, None, found.seed, jobs, corpus, results, (), steer=True, compare=False)
        for event in run_campaign(replace(plan, aims={str(given): found.aim})):
            if isinstance(event, NewFinding):
                found.generated_failures.append(event.case)
    assert isinstance(event, Finished)
    reaches = [tally.reach for tally in event.tallies if tally.reach]
    found.generated = sum(tally.cases for tally in event.tallies)
    found.generated_marks = frozenset(mark for reach in reaches for mark in +reach.marks)
    if unreduced := sum(reach.unreduced for reach in reaches):
        found.faults.append(
            f"generated cases that pass on the base fail with the patch, and are not reduced: {unreduced}"
        )
    elif event.undecided:
        found.doubts.append(
            "the time ended before it was known whether the base has each failure of the generated cases"
        )
    found.doubts += (reason.replace(str(given), given.portable) for reason in event.unjudged.values())
