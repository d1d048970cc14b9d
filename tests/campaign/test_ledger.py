import errno
import os
from dataclasses import replace

import pytest
from support import program, spec, tensor

from fuzz.backends.messages import Failure, Observation
from fuzz.backends.registry import status_of
from fuzz.backends.worker import Worker
from fuzz.campaign.events import Plan
from fuzz.campaign.knowledge import Knowledge
from fuzz.campaign.ledger import Ledger
from fuzz.campaign.loop import run_campaign
from fuzz.campaign.steering import Steering, chance_to_cut
from fuzz.case.model import Finding
from fuzz.runner.probe import probe_case
from fuzz.store.files import StoreError, write_whole

CASE = program("a = exp(x); b = tanh(a)", x=tensor(3))
FAULTY = spec("control:fault=scale,op=tanh")


def ledger_with(tmp_path, probed):
    ledger = Ledger(plan := Plan((FAULTY,), tmp_path / "corpus", tmp_path / "results", seed=0, cases=0))
    ledger.probed(ledger.targets[0], ledger.tally(ledger.targets[0], status_of(FAULTY)), probed)
    return plan


def test_a_failure_that_was_not_reduced_is_finished_by_the_next_run(examiner, tmp_path):
    plan = ledger_with(tmp_path, probe_case(examiner, CASE, FAULTY, Knowledge(), ""))
    assert len(list(tmp_path.glob("results/pending/*"))) == 1
    assert [each.signature for each in list(run_campaign(plan))[-1].new_bugs] == ["control-value-tanh"]
    assert not list(tmp_path.glob("results/pending/*"))


def test_a_death_that_does_not_repeat_is_kept_apart_and_blames_no_case(examiner, tmp_path, monkeypatch):
    real, deaths = Worker.observe, [Observation(failure=Failure("process", "SIGSEGV", ""))]
    monkeypatch.setattr(Worker, "observe", lambda it, ask: deaths.pop() if deaths and ask.case.steps else real(it, ask))
    probed = probe_case(examiner, CASE, spec("control"), Knowledge(), "")
    ledger_with(tmp_path, probed)
    assert (probed.outcome, probed.hit) == ("agree", None)
    (kept,) = tmp_path.glob("results/unstable/*")
    assert "only sometimes" in kept.read_text()


def test_a_hit_is_counted_only_where_a_known_trigger_explains_it(examiner):
    finding = Finding(signature="known", symptom="value", trigger=["tanh"])
    for trigger, explained in ((["tanh"], True), (["tanh.int"], False), (["sin"], False)):
        knowledge = Knowledge()
        knowledge.add(replace(finding, trigger=trigger))
        probed = probe_case(examiner, CASE, FAULTY, knowledge, "")
        assert (probed.known == [("known", "value")], probed.hit is None) == (explained, explained)


def test_only_a_fault_of_one_step_teaches_steering(examiner):
    symptom = examiner.examine(CASE, FAULTY).symptom
    for trigger, blamed in ((["tanh"], 1), (["exp", "tanh"], 0)):
        knowledge = Knowledge()
        knowledge.add(Finding(signature="known", symptom=symptom, trigger=trigger))
        assert len(probe_case(examiner, CASE, FAULTY, knowledge, "").blamed) == blamed


def test_steering_mostly_avoids_what_fails_and_only_in_that_form():
    steering = Steering()
    steering.learn(passed=["pad | 1"] * 9, blamed=["pad | 4"] * 9)
    chances = Steering(steering.saved()).chances()
    assert 0.9 < chance_to_cut(chances, "pad | 4") < 1
    assert chance_to_cut(chances, "pad | 1") == chance_to_cut(chances, "add | 4") == 0


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    write_whole(tmp_path / "runs.csv", "old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(StoreError, match=r"runs\.csv: No space left"):
        write_whole(tmp_path / "runs.csv", "new")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
