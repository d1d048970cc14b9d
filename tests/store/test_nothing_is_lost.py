"""Nights, shards and people in any order. Whatever a person did is on the branch once a night has seen it."""

import json
import re
import shutil
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from nights import BRANCH, Project, edit_sheet, find, git
from support import only_with_all

from fuzz.store.results import Results

SIGNATURES = st.sampled_from(["a1", "a2", "b1", "c1"])
PICK = st.integers(0, 7)


class Nights(RuleBasedStateMachine):
    """Each decision is a note with a word of its own, so the branch shows exactly which of them stand."""

    def __init__(self):
        super().__init__()
        self.project = Project(Path(tempfile.mkdtemp()))
        self.operator = self.project.operator
        self.operator.night()
        self.reviewer = self.project.reviewer()
        self.running, self.shards = None, []
        self.hits, self.hits_here, self.hits_of_shards = Counter(["a1", "b1"]), Counter(), Counter()
        self.overruled = {}  # for each word: those that its author saw, and so replaced
        self.delivered, self.here = set(), set()  # words that reached origin, and those in the operator's clone
        self.seen_by_a_night = set()
        self.on_main, self.hits_on_main = set(), Counter()  # what a developer pushed, until a night merges main
        self.files, self.gone = {}, set()  # as the reviewer left them

    @precondition(lambda self: not self.running)
    @rule(signature=SIGNATURES)
    def begin_night(self, signature):
        self.running = self.operator.open_night()
        find(self.running.begin(), signature)
        self.hits_here[signature] += 1

    @precondition(lambda self: self.running)
    @rule()
    def kill_night(self):
        self.running.close()
        self.running = None

    @rule(push=st.booleans())
    def end_night(self, push):
        with self.running or self.operator.open_night() as night:
            assert not night.finish(push=push).problems
        self.running = None
        self.seen_by_a_night |= self.here
        if push:
            self.delivered |= self.seen_by_a_night
            self.hits += self.hits_here
            self.hits_here.clear()
            self.check()

    @rule(signature=SIGNATURES)
    def run_shard(self, signature):
        self.shards.append(self.project.clone())
        self.shards[-1].night(signature, commit=False)
        self.hits_of_shards[signature] += 1

    @precondition(lambda self: self.shards)
    @rule(again_later=st.booleans())
    def merge_shards(self, again_later):
        assert not self.project.clone().night(shards=[shard.folder for shard in self.shards]).problems
        self.hits += self.hits_of_shards
        self.hits_of_shards.clear()
        self.take_main()
        self.shards = self.shards if again_later else []
        self.check()

    @rule(pick=PICK, in_sheet=st.booleans())
    def operator_decides(self, pick, in_sheet):
        self.here.add(self.decide(self.operator, pick, in_sheet))

    @rule(pick=PICK, in_sheet=st.booleans())
    def reviewer_decides(self, pick, in_sheet):
        self.catch_up()
        self.delivered.add(self.decide(self.reviewer, pick, in_sheet))
        self.reviewer.commit()

    @rule(pick=PICK, deed=st.sampled_from(["delete", "rename", "edit", "add"]))
    def reviewer_changes_a_file(self, pick, deed):
        self.catch_up()
        folder, word = self.reviewer.folder, f"file{len(self.files)}-{len(self.gone)}"
        cases = sorted(path.relative_to(folder).as_posix() for path in folder.glob("corpus/*.json"))
        old = cases[pick % len(cases)] if cases and deed != "add" else None
        text = (folder / old).read_text() if old else word
        if old and deed != "edit":
            (folder / old).unlink()
            self.files.pop(old, None)
            self.gone.add(old)
        if deed != "delete":
            new = f"corpus/{word}.md" if not old else old if deed == "edit" else f"corpus/{word}.json"
            self.files[new] = f"{text}\n" if deed == "edit" else text
            (folder / new).parent.mkdir(exist_ok=True)
            (folder / new).write_text(self.files[new])
        self.reviewer.commit()

    @rule(merge=st.booleans())
    def operator_resets_and_pulls(self, merge):
        """What no night has seen is thrown away on purpose. With `merge`, the pull request was merged first."""
        self.operator.git("reset", "--hard")
        self.operator.git("clean", "-fdx")
        self.here.clear()
        if merge:
            self.project.clone().night()  # which merges main, so that main can take the branch as it is
            self.take_main()
            git(self.project.origin, "branch", "--force", "main", BRANCH)
            self.operator.git("pull", "--ff-only")

    @rule(signature=SIGNATURES, pick=PICK, how=st.sampled_from(["pull", "merge"]))
    def developer_runs_and_takes_the_night(self, signature, pick, how):
        """With plain git, and no help from us. The result is pushed to main, where the next night finds it."""
        developer = self.project.clone()
        find(developer.folders, signature, size=3 + len(self.overruled), plain_names=False).update()
        self.on_main.add(self.decide(developer, pick, in_sheet=True))
        developer.commit(push=False)
        if how == "pull":
            developer.git("pull", "--quiet", "--no-rebase", "--no-edit", "origin", BRANCH)
        else:
            developer.git("merge", "--quiet", "--no-edit", f"origin/{BRANCH}")
        developer.git("push", "--quiet", "origin", "HEAD")
        self.hits_on_main[signature] += 1

    def take_main(self):
        self.delivered |= self.on_main
        self.hits += self.hits_on_main
        self.hits_on_main.clear()

    def teardown(self):
        try:
            self.end_night(push=True)
            if self.hits_on_main:
                self.project.clone().night()
                self.take_main()
                self.check()
        finally:
            shutil.rmtree(self.project.folder)

    def catch_up(self):
        self.reviewer.git("pull", "--ff-only")

    def decide(self, clone, pick, in_sheet):
        word, triage = f"word{len(self.overruled)}", None if in_sheet else clone.triage()
        rows = triage.rows if triage else Results(clone.folders.results).findings()
        row = list(rows.values())[pick % len(rows)]
        self.overruled[word] = words_in(other for other in rows.values() if other["family"] == row["family"])
        if triage:
            triage.decide([row["signature"]], {"note": word})
        else:
            edit_sheet(clone.folder, row["signature"], note=word)
        return word

    def check(self):
        rows, files = self.project.rows(), self.project.files()
        shown = words_in(rows.values())
        assert shown >= self.delivered.difference(*(self.overruled[word] for word in self.with_replaced(shown)))
        assert not any(shown & self.overruled[word] for word in self.delivered)
        assert {signature: int(row["hits"]) for signature, row in rows.items()} == self.hits
        assert {path: self.project.text(path) for path in self.files} == self.files
        assert not files & self.gone
        cases = {path: json.loads(self.project.text(path)) for path in files if re.fullmatch(r"corpus/.*\.json", path)}
        assert {key for key, row in rows.items() if f"corpus/{row['case']}" in cases} == {
            case["finding"]["signature"] for case in cases.values()
        }

    def with_replaced(self, words):
        return words.union(*(self.with_replaced(self.overruled[word]) for word in words))


def words_in(rows):
    return {word for row in rows for word in re.findall(r"word\d+", row["note"] + row["decision_conflict"])}


@pytest.mark.parametrize(("start", "examples"), [(1, 2), pytest.param(2, 3, marks=only_with_all)])
def test_nothing_is_lost(start, examples):
    limits = settings(
        max_examples=examples,
        stateful_step_count=16,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # to shrink would take longer than CI has; the failing steps are printed as they ran
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(seed(start)(lambda: Nights()), settings=limits)


def test_a_developer_who_pulls_and_merges_between_nights_loses_nothing():
    nights = Nights()
    for how in ("pull", "merge"):
        nights.begin_night("c1")
        nights.reviewer_decides(0, in_sheet=True)
        nights.end_night(push=True)
        nights.developer_runs_and_takes_the_night("c1", 0, how)
    nights.teardown()
