"""Which findings a night replays. The backend's answers are made up here; `test_nightly.py` has a real one."""

import itertools
import threading
from collections import Counter
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from nights import BRANCH, Project, find

from fuzz.api import nightly, replay_jobs, setups
from fuzz.api.nightly import Night
from fuzz.api.replaying import Replayer
from fuzz.backends.messages import Shortfall
from fuzz.backends.spec import Spec
from fuzz.campaign.events import Plan
from fuzz.findings.result import result_of
from fuzz.store.results import Results
from fuzz.store.shards import Shard
from fuzz.store.triage import Triage

SIGNATURES = [f"a{number}" for number in range(5)]


class Killed(Exception):
    pass


class Backend:
    """A checkout of coremltools with no code, and what its replays give."""

    def __init__(self, folder):
        self.package, self.ran = folder / "coremltools", []
        self.package.mkdir(parents=True)
        (self.package / "version.py").write_text('__version__ = "9.0"')
        self.spec = Spec("coreml", str(folder))
        self.fixed, self.broken, self.dies_after, self.version = set(), False, None, "9.0"

    def run(self, case, path):
        if len(self.ran) == self.dies_after:
            raise Killed
        finding = case.finding
        self.ran.append(finding.signature)
        seen = replace(finding, backend="coreml:frontend=trace,precision=fp32,target=iOS17", version=self.version)
        if self.broken:
            unchecked = result_of(case, path, replace(seen, outcome="unchecked", signature=None))
            return [replace(unchecked, shortfall=Shortfall.WORKER)]
        if finding.signature in self.fixed:
            seen = replace(seen, outcome="agree", signature=None)
        return [result_of(case, path, seen)]

    def night(self, night, nights=5, push=False):
        """The signatures that it replays."""
        self.ran = []
        with night:
            work = night.begin()
            night.replay(Plan((self.spec,), work.corpus, work.results, 0), nights)
            self.summary = night.finish(push=push).summary
        return self.ran


@pytest.fixture
def backend(tmp_path, monkeypatch):
    made = Backend(tmp_path / "checkout")
    monkeypatch.setattr(Replayer, "run", lambda self, case, path: made.run(case, path))
    (tmp_path / "harness").mkdir()
    monkeypatch.setattr(setups, "_OUR_CODE", tmp_path / "harness")
    return made


@pytest.fixture
def night(tmp_path, backend):
    find(Shard.at(tmp_path), *SIGNATURES).update()
    return lambda nights=5: backend.night(Night(tmp_path / "corpus", tmp_path / "results", BRANCH), nights)


def test_every_finding_comes_round_in_the_stated_nights_and_a_new_one_at_once(night, tmp_path):
    assert sorted(night(3)) == SIGNATURES
    samples = [night(3) for _ in range(5)]
    assert {len(sample) for sample in samples} == {2}
    assert all(set(itertools.chain(*samples[start : start + 3])) == set(SIGNATURES) for start in range(3))
    find(Shard.at(tmp_path), "b1")
    assert night(3)[0] == "b1"
    assert len(night(1)) == 6


def test_a_finding_that_was_not_replayed_is_reported_as_that_alone(night, backend, tmp_path):
    night()
    backend.fixed = set(SIGNATURES)
    (replayed,) = night()
    states = {signature: row["state"] for signature, row in Results(tmp_path / "results").findings().items()}
    assert states == dict.fromkeys(SIGNATURES, "failing") | {replayed: "fixed"}
    assert "| 5 | 1 | 0 | 4 |" in backend.summary and "0 fixed" in backend.summary
    (test,) = ElementTree.parse(tmp_path / "results/junit.xml").findall("testcase")
    assert test.get("name").endswith(f"{replayed}.json")


def test_a_change_of_the_backend_the_harness_or_a_case_makes_a_replay_due(night, backend, tmp_path):
    night()
    for folder in (backend.package, tmp_path / "harness"):
        (folder / "__pycache__").mkdir()
        (folder / "__pycache__/passes.pyc").write_text("")
        assert len(night()) == 1
        (folder / "passes.py").write_text("")
        assert len(night()) == 5
    case = tmp_path / "corpus/a3.json"
    case.write_text(case.read_text().replace("aten.neg", "aten.abs"))
    edited, _ = night()
    assert edited == "a3"


def test_going_back_to_a_release_undoes_the_fixes_that_another_showed(night, backend, tmp_path):
    night()
    (backend.package / "fix.py").write_text("")
    backend.fixed = {"a1", "a2", "a3"}
    night()
    (backend.package / "fix.py").unlink()
    backend.fixed = set()
    assert sorted(night()[:-1]) == ["a1", "a2", "a3"]
    states = Counter(row["state"] for row in Results(tmp_path / "results").findings().values())
    assert states == {"regressed": 3, "failing": 2}


def test_a_fix_on_a_checkout_sinks_but_counts_for_users_until_it_is_released(night, backend, tmp_path):
    def after_a_night_on(version, fixed):
        backend.version, backend.fixed = version, fixed
        night(1)
        triage = Triage(results := Results(tmp_path / "results"))
        (status,) = [row["status"] for row in results.ops(results.findings()) if row["op"] == "neg"]
        return triage.ranked()[-1]["family"], "fixed upstream, not released" in triage.reason("a1"), status

    assert after_a_night_on("9.0+checkout", {"a1", "a2", "a3"}) == ("a", True, "fails")
    assert after_a_night_on("9.0", set()) == ("a", True, "fails")
    assert "0 regressed" in backend.summary
    assert after_a_night_on("9.1", {"a1", "a2", "a3"})[:2] == ("a", False)


def test_jobs_replay_at_the_same_time_and_each_result_goes_to_its_own_finding(backend, tmp_path, monkeypatch):
    pairs = SIGNATURES[:4]
    find(Shard.at(tmp_path), *pairs).update()
    monkeypatch.setattr(replay_jobs, "_CASES_FOR_A_JOB", 1)
    backend.fixed, run, both, told = {pairs[3]}, backend.run, threading.Barrier(2, timeout=60), []
    backend.run = lambda case, path: (both.wait(), run(case, path))[1]
    with Night(tmp_path / "corpus", tmp_path / "results", BRANCH) as night:
        work = night.begin()
        night.replay(Plan((backend.spec,), work.corpus, work.results, 0, jobs=2), 5, lambda *news: told.append(news))
    assert sorted(backend.ran) == sorted(pairs)
    assert told == [(backend.spec, done, len(pairs)) for done in range(len(pairs) + 1)]
    findings = Results(work.results).findings()
    assert {signature for signature, row in findings.items() if row["state"] == "fixed"} == backend.fixed


def test_a_broken_backend_leaves_its_findings_due(night, backend):
    backend.broken = True
    night()
    assert "| 5 | 0 | 5 | 0 |" in backend.summary
    backend.broken = False
    assert len(night()) == 5


def test_a_killed_night_is_taken_up_where_it_stopped_and_another_clone_knows(backend, tmp_path, monkeypatch):
    project = Project(tmp_path)
    find(project.operator.folders, *SIGNATURES)
    backend.dies_after, backend.fixed = 4, {"b1", *SIGNATURES}
    save = nightly.Tracker.save
    with monkeypatch.context() as patch, pytest.raises(Killed):  # a kill leaves no time for a last save
        patch.setattr(nightly, "_SAVE", 0)
        patch.setattr(nightly.Tracker, "save", lambda self, replays: len(self.standings) < 4 and save(self, replays))
        backend.night(project.operator.open_night())
    saved, backend.dies_after = backend.ran[:3], None
    *due, sample = backend.night(project.operator.open_night(), 6, push=True)
    assert sorted(saved + due) == [*SIGNATURES, "b1"] and sample in saved
    assert {row["state"] for row in project.rows().values()} == {"fixed"}
    assert len(backend.night(project.clone().open_night(), 6)) == 1
