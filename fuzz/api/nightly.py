"""A night, stage by stage: start from the fetched branch, replay, then after the campaign report and commit."""

import contextlib
import functools
import os
import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fuzz.api.junit import junit_xml
from fuzz.api.replay_jobs import ReplayJobs
from fuzz.api.rotation import NIGHTS, Item, Rotation
from fuzz.api.setups import Setups
from fuzz.api.tracking import Standing, StandingKind, Tracker
from fuzz.backends.registry import resolve
from fuzz.backends.spec import Spec
from fuzz.campaign.events import Finished, Plan
from fuzz.case.model import CaseError, Finding
from fuzz.findings.identity import Identity
from fuzz.findings.result import as_recorded
from fuzz.findings.states import State
from fuzz.findings.stored import with_identity
from fuzz.findings.trigger import Trigger
from fuzz.reports.summary import headline, summary_text
from fuzz.store.changes import Changes, between
from fuzz.store.corpus import Corpus
from fuzz.store.draft import Draft
from fuzz.store.layout import Layout
from fuzz.store.leftovers import keep_case
from fuzz.store.merge import Union, require_readable
from fuzz.store.nights import mark_beginning, mark_end
from fuzz.store.ownership import require_ours
from fuzz.store.report_files import JUNIT, REPORTS, SUMMARY, write_report
from fuzz.store.results import Results
from fuzz.store.run_records import Replay
from fuzz.store.schema import PENDING
from fuzz.store.shards import Shard, shards_in
from fuzz.store.sweep_coverage import Sweeps
from fuzz.store.tables import Row
from fuzz.store.workspace import Workspace

_SAVE = 10  # seconds between writes of what has been replayed, which is all that a killed night loses


@dataclass(frozen=True)
class Report:
    changes: Changes
    summary: str
    problems: list[str]  # with the harness
    folders: Shard  # where the night's files are
    commit: str = ""
    log: Sequence[str] = ()  # what lies behind the problems. It may quote private files and paths, so no file gets it.


class Night(contextlib.ExitStack):
    """A night that commits works on a copy of the given folders. Any other works in the folders themselves."""

    def __init__(self, corpus: Path, results: Path, branch: str, commit: bool = True) -> None:
        super().__init__()
        require_ours(results, corpus, REPORTS)
        layout = Layout.find(corpus, results)
        self._given, self._workspace = Shard(corpus, results), layout and self.enter_context(Workspace(layout, branch))
        self.commits = commit and layout is not None
        self._work: Shard | None = None
        self._before: Mapping[str, Row] = {}
        self._runs_before: set[str] = set()
        self._standings: list[Standing] = []
        self._notices: list[str] = []
        self._problems: list[str] = []
        self._log: list[str] = []
        self._unnoted: list[Shard] = []  # shards with no note of a night

    def begin(self) -> Shard:
        """Gives the folders in which to replay and fuzz."""
        if self._workspace and self.commits:
            self._work = self._workspace.begin()
        else:
            self._work = self._given
            self._work.begin(self._start_in_place(()))
        return self._work

    def replay(
        self, plan: Plan, nights: int = NIGHTS, progress: Callable[[Spec, int, int], None] = lambda *_: None
    ) -> list[Replay]:
        """Replays what is due, so that each finding has its turn within `nights`, and marks what is fixed or back.

        An absent backend marks nothing. `progress` is told how many of a backend's cases are done, and of how many.
        """
        mark_beginning(Results(plan.results), list(map(str, plan.backends)))
        entries, tracker, setups = Corpus(plan.corpus).entries, Tracker(plan.results), Setups()
        earlier = [replay for record in tracker.results.runs().values() for replay in record.replays]
        histories = tracker.results.histories()
        rotations = [Rotation(spec, entries, earlier, histories, setups) for spec in plan.backends]
        saved = time.monotonic()

        def save() -> list[Replay]:
            replays = [replay for rotation in rotations if (replay := rotation.so_far()).findings]
            tracker.save(replays)
            return replays

        try:
            for spec, rotation in zip(plan.backends, rotations, strict=True):
                if not (items := rotation.tonight(nights)):
                    continue
                progress(spec, 0, len(items))
                with contextlib.closing(self._replayed(spec, items, tracker, plan)) as replayed:
                    for done, (item, standing) in enumerate(replayed, 1):
                        rotation.note(item, standing)
                        progress(spec, done, len(items))
                        if time.monotonic() - saved >= _SAVE:
                            save()
                            saved = time.monotonic()
        finally:
            replays = save()
        tracker.results.update()
        self._standings = tracker.standings
        return replays

    def _replayed(
        self, spec: Spec, items: Sequence[Item], tracker: Tracker, plan: Plan
    ) -> Generator[tuple[Item, Standing]]:
        stale = functools.partial(tracker.depth_for, version=resolve(spec).status().version)
        with ReplayJobs(spec, [item.entry for item in items], plan.jobs, stale) as jobs:
            for item, result in zip(items, jobs.results(), strict=True):
                if isinstance(result, CaseError):
                    self._problems.append(str(result).replace(str(plan.corpus), str(self._given.corpus)))
                    continue
                standing = tracker.note(result)
                _look_again(standing, plan.results)
                yield item, standing
            self._problems += [f"{name} is broken, so its cases were not replayed" for name in jobs.broken]
            self._log += jobs.broken.values()

    def fuzzed(self, finished: Finished) -> None:
        self._problems += [f"{Spec.parse(name).name} was broken, or judged no case" for name in finished.unjudged]
        if finished.unchecked():
            self._problems.append("the campaign did not check all that it was asked to; the night's log says why")
            self._log += finished.unchecked()
        self._note_regressions(finished)

    def swept(self, finished: Finished) -> None:
        """A sweep may judge nothing, as when only unchecked cells were left. The campaign after it must."""
        self._problems += [f"{name} was broken during the sweep" for name in finished.broken]
        self._log += finished.broken.values()
        for coverage in finished.coverages:
            if coverage.unlistable:
                self._notices.append(f"the sweep could not list the cells of {', '.join(sorted(coverage.unlistable))}")
        self._note_regressions(finished)

    def _note_regressions(self, finished: Finished) -> None:
        passed = (standing.result.recorded for standing in self._standings if standing.result.ok)
        passing = {recorded.signature for recorded in passed if recorded}
        for row in finished.changes.regressed:
            if row["state"] == State.REGRESSED:
                own = "passes" if row["signature"] in passing else "was not judged tonight"
                self._notices.append(
                    f"{row['signature']} is marked fixed, and its case {own}, but others failed like it"
                )

    def finish(self, folders: Sequence[Path] = (), push: bool = False) -> Report:
        """Takes the shards in `folders`, and writes summary.md and junit.xml. It commits if it is to."""
        missing = [folder for folder in folders if not folder.exists()]
        self._problems += [f"{folder.name}: it is missing" for folder in missing]
        shards = shards_in([folder for folder in folders if folder not in missing])
        self._unnoted = [shard for shard in shards if not shard.has_note]
        for shard in shards:
            require_readable(shard)
            note = shard.note()
            self._problems += [f"{shard.name}: {problem}" for problem in note.problems]
            if not note.ended:
                self._problems.append(f"{shard.name}: it did not end")
        if self._work:
            self._work.end(self._problems)
        if self._workspace and self.commits:
            report = self._land(self._workspace, shards, push)
        else:
            if not self._work:
                self._start_in_place(shards)
            findings = Results(self._given.results).update()
            report = self._report(self._given, Corpus(self._given.corpus), findings, self._notices, self._problems)
        git_messages = self._workspace.git_messages if self._workspace else []
        return replace(report, log=list(dict.fromkeys([*self._log, *git_messages])))

    def _land(self, workspace: Workspace, shards: Sequence[Shard], push: bool) -> Report:
        reports = []

        def report(draft: Draft) -> str:
            self._before, self._runs_before = draft.before, draft.runs_before
            notices, problems = workspace.notices + draft.notices + self._notices, self._problems + draft.problems
            problems += self._malformed(draft.malformed)
            self._log += draft.left_out
            reports.append(self._report(draft.folders, draft.corpus, draft.findings, notices, problems))
            return f"Record a night of fuzzing\n\n{headline(reports[-1].changes)}\n"

        landing = workspace.land(shards, push, report)
        corpus, results = (
            Path(os.path.relpath(folder)) for folder in (landing.folders.corpus, landing.folders.results)
        )
        summary = reports[-1].summary + "".join(f"\n{problem}\n" for problem in landing.problems)
        problems = reports[-1].problems + landing.problems
        return Report(reports[-1].changes, summary, problems, Shard(corpus, results), landing.commit)

    def _start_in_place(self, shards: Sequence[Shard]) -> list[str]:
        """Gives the files that came from the branch, if there is one."""
        if self._workspace:
            draft = self._workspace.begin_in_checkout(shards)
            self._before, self._runs_before = draft.before, draft.runs_before
            self._notices += self._workspace.notices + draft.notices
            self._problems += draft.problems + self._malformed(draft.malformed)
            self._log += draft.left_out
            return draft.from_branch
        corpus, results = Corpus(self._given.corpus), Results(self._given.results)
        results.follow(corpus)
        self._before, self._runs_before = results.update(), set(results.runs())
        malformed = list(corpus.unreadable)
        if shards:
            union = Union(results)
            for shard in shards:
                theirs = union.add_shard(shard, corpus, whole=True)
                malformed += theirs.unreadable
                self._log += theirs.left_out
            union.finish(corpus)
        self._problems += self._malformed(malformed)
        return []

    def _malformed(self, files: Sequence[str | Path]) -> list[str]:
        """The problem to report. Such a file may be anything, so neither its name nor its fault is published."""
        self._log += [f"{file} is not a valid case; `fuzz replay` on it says why" for file in files]
        return ["a file in the corpus is not a valid case, and was left out; the night's log names it"] if files else []

    def _never_began(self) -> list[str]:
        """A shard that never began is a plain checkout: it has no `shard.json`, and no run that is new to us."""
        runs = {shard.name: {row["run"] for row in Results(shard.results).table("runs")} for shard in self._unnoted}
        return [f"{name}: it never began, or holds no new run" for name in runs if runs[name] <= self._runs_before]

    def _report(
        self, folders: Shard, corpus: Corpus, findings: Mapping[str, Row], notices: list[str], problems: list[str]
    ) -> Report:
        results, problems = Results(folders.results), list(dict.fromkeys(problems + self._never_began()))
        changes = between(self._before, findings, results.histories())
        runs = [record for run, record in results.runs().items() if run not in self._runs_before]
        mark_end(results, runs, problems)
        sweeps = Sweeps(results.runs().values())
        grids = [sweeps.of(release).coverage() for release in Sweeps(runs).releases]
        summary = summary_text(
            changes, findings, runs, results.finding_records(), problems, list(dict.fromkeys(notices)), grids
        )
        write_report(folders.results / SUMMARY, summary)
        alarming = {key: corpus.entries[key] for row in changes.alarming if (key := row["signature"]) in corpus.entries}
        failing = [
            Standing(as_recorded(entry.case, self._shown(entry.path, folders)), StandingKind.OTHER, {})
            for entry in alarming.values()
        ]
        others = []
        for standing in self._standings:
            result = standing.result
            if result.case and not (result.recorded and result.recorded.signature in alarming):
                shown = replace(result, case=self._shown(result.case, self._work or folders))
                others.append(replace(standing, result=shown))
        write_report(folders.results / JUNIT, junit_xml(failing + others, failing, problems))
        return Report(changes, summary, problems, folders)

    def _shown(self, case: Path, folders: Shard) -> Path:
        """The case's path for a report, which must not depend on where the night worked."""
        return self._given.corpus / case.relative_to(folders.corpus)


def _look_again(standing: Standing, results: Path) -> None:
    """A case that now fails in another way goes to the campaign, which will say whether that is new."""
    if standing.kind == StandingKind.OTHER and (result := standing.result).seen:
        finding = with_identity(Finding(backend=result.backend), Identity(result.seen, Trigger()))
        keep_case(results, PENDING, replace(result.program, finding=finding))
