"""A night, stage by stage: start from the last one, replay, then after the campaign report and commit."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fuzz.api.junit import junit_xml
from fuzz.api.replaying import Replayer
from fuzz.api.tracking import Kind, Standing, Tracker
from fuzz.campaign.events import Finished, Plan
from fuzz.case.model import Case, CaseError, Finding
from fuzz.findings.result import as_recorded
from fuzz.reports.summary import summary_text
from fuzz.store import changes
from fuzz.store.branch import Branch
from fuzz.store.corpus import Corpus
from fuzz.store.files import write_whole
from fuzz.store.leftovers import PENDING, keep_case
from fuzz.store.merge import merge_shards
from fuzz.store.results import Results


class Night:
    def __init__(self, corpus: Path, results: Path, branch: str) -> None:
        self._corpus, self._results = corpus, Results(results)
        self.branch = Branch.round(branch, corpus, results)
        if self.branch:
            self.branch.restore()
        for entry in Corpus(corpus).entries.values():
            self._results.describe(entry)
        self._results.update()
        self._before = self._results.findings()
        self._runs_before = {row["run"] for row in self._results.table("runs")}
        self._standings: list[Standing] = []
        self.problems: list[str] = []  # with the harness

    def replay(self, plan: Plan) -> int:
        """Marks what is fixed or back again, and returns how many cases ran. An absent backend marks nothing."""
        corpus, tracker = Corpus(self._corpus), Tracker(self._results.folder)
        self.problems += map(str, corpus.unreadable)
        for spec in plan.backends:
            with Replayer([spec], keep_options=True) as replayer:
                for entry in corpus.entries.values():
                    try:
                        for result in replayer.run(entry.case, entry.path) if entry.backend == spec.name else ():
                            self._look_again(tracker.note(result))
                    except CaseError as error:
                        self.problems.append(str(error))
                self.problems += replayer.broken.values()
        tracker.record()
        self._standings = tracker.standings
        return len(tracker.standings)

    def fuzzed(self, finished: Finished) -> None:
        self.problems += finished.broken.values()
        self.problems += ["no case could be judged"] * (not finished.judged)

    def gather(self, shards: Sequence[Path]) -> None:
        merge_shards(shards, self._corpus, self._results.folder, self._before)

    def report(self) -> tuple[changes.Changes, str]:
        """Writes the dashboard, summary.md and junit.xml."""
        from fuzz.reports.dashboard import write_dashboard  # pandas takes half a second to import

        results = Results(self._results.folder)
        found = changes.between(self._before, results.findings())
        runs = [row for row in results.table("runs") if row["run"] not in self._runs_before]
        summary = summary_text(found, runs, results.details(), list(dict.fromkeys(self.problems)))
        write_whole(results.folder / "summary.md", summary)
        entries = Corpus(self._corpus).entries
        failing = [
            _as_standing(entries[each].case, entries[each].path)
            for row in found.alarming
            if (each := row["signature"]) in entries
        ]
        alarming = {each.result.case for each in failing}
        others = [each for each in self._standings if each.result.case not in alarming]
        write_whole(results.folder / "junit.xml", junit_xml(failing + others, failing, self.problems))
        write_dashboard(results.folder, self._corpus)
        return found, summary

    def _look_again(self, standing: Standing) -> None:
        """A case that now fails in another way goes to the campaign, which will say whether that is new."""
        if standing.kind == Kind.OTHER:
            result = standing.result
            finding = Finding(backend=result.backend, symptom=result.symptom)
            keep_case(self._results.folder, PENDING, replace(result.program, finding=finding))


def _as_standing(case: Case, path: Path) -> Standing:
    return Standing(as_recorded(case, path), Kind.OTHER, {})
