import errno
import os
from dataclasses import replace

import pytest
from support import program, spec, tensor

from fuzz.backends.messages import Failure, Observation
from fuzz.backends.registry import resolve
from fuzz.backends.worker import Worker
from fuzz.campaign.events import Plan
from fuzz.campaign.ledger import Ledger
from fuzz.campaign.loop import run_campaign
from fuzz.campaign.steering import Steering
from fuzz.case.model import Finding
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.probe import probe_case
from fuzz.runner.steering_keys import chance_to_cut
from fuzz.store.corpus import Corpus
from fuzz.store.files import StoreError, write_whole

CASE = program("a = exp(x); b = tanh(a)", x=tensor(3))
FAULTY = spec("control:fault=scale,op=tanh")


def ledger_with(tmp_path, probed):
    ledger = Ledger(plan := Plan((FAULTY,), tmp_path / "corpus", tmp_path / "results", seed=0, cases=0))
    ledger.probed(ledger.targets[0], ledger.tally(ledger.targets[0], resolve(FAULTY).status()), probed)
    return plan


def test_a_failure_that_was_not_reduced_is_finished_by_the_next_run(examiner, tmp_path):
    plan = ledger_with(tmp_path, probe_case(examiner, CASE, FAULTY, Knowledge(), ""))
    assert len(list(tmp_path.glob("results/pending/*"))) == 1
    assert [bug.signature for bug in list(run_campaign(plan))[-1].new_bugs] == ["control-value-tanh"]
    assert not list(tmp_path.glob("results/pending/*"))


def test_a_death_that_does_not_repeat_is_kept_apart_and_blames_no_case(examiner, tmp_path, monkeypatch):
    real, deaths = Worker.observe, [Observation(failure=Failure("process", "SIGSEGV", ""))]
    monkeypatch.setattr(
        Worker,
        "observe",
        lambda worker, request, *rest: deaths.pop() if deaths and request.case.steps else real(worker, request),
    )
    probed = probe_case(examiner, CASE, spec("control"), Knowledge(), "")
    ledger_with(tmp_path, probed)
    assert (probed.outcome, probed.hit) == ("agree", None)
    (kept,) = tmp_path.glob("results/unstable/*")
    assert "only sometimes" in kept.read_text()


def knowing(text, *trigger):
    knowledge, finding = Knowledge(), Finding(signature="known", symptom="value", trigger=list(trigger))
    knowledge.add(replace(program(text, x=tensor(3)), finding=finding))
    return knowledge


def test_a_hit_is_counted_only_where_a_known_trigger_explains_it(examiner):
    for op, trigger, explained in (("tanh", "tanh", True), ("tanh", "tanh.int", False), ("sin", "sin", False)):
        probed = probe_case(examiner, CASE, FAULTY, knowing(f"t = {op}(x)", trigger), "")
        assert (probed.known == [("known", "value")], probed.hit is None) == (explained, explained)


def test_only_a_fault_of_one_step_teaches_steering(examiner):
    for knowledge, blamed in (
        (knowing("t = tanh(x)", "tanh"), 1),
        (knowing("a = exp(x); t = tanh(a)", "exp", "tanh"), 0),
    ):
        probed = probe_case(examiner, CASE, FAULTY, knowledge, "")
        assert (len(probed.known), len(probed.blamed)) == (1, blamed)


def test_a_waiting_failure_whose_steps_are_connected_otherwise_is_run_again(examiner, tmp_path):
    backwards = program("a = tanh(x); b = relu(a); c = exp(b)", x=tensor(3))
    plan = ledger_with(tmp_path, probe_case(examiner, backwards, FAULTY, Knowledge(), ""))
    known = Finding("control", signature="known", outcome="value", symptom="value", trigger=["exp", "tanh"])
    Corpus(plan.corpus).add(replace(CASE, finding=known))
    assert [bug.signature for bug in list(run_campaign(plan))[-1].new_bugs] == ["control-value-tanh"]


def test_steering_mostly_avoids_what_fails_and_only_in_that_form():
    steering = Steering()
    steering.learn(passed=["pad | 1"] * 9, blamed=["pad | 4"] * 9)
    chances = Steering(steering.news()).changed_chances()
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
