"""What the loop writes and sends must not grow with the results folder."""

from dataclasses import replace

import pandas as pd
import pytest
from nights import find
from support import program, spec, tensor

from fuzz.backends.protocol import Status
from fuzz.campaign import table_writer
from fuzz.campaign.events import Plan
from fuzz.campaign.knowledge_log import KnowledgeLog
from fuzz.campaign.ledger import Ledger
from fuzz.campaign.steering import Steering
from fuzz.case.model import Finding
from fuzz.case.outcomes import Outcome
from fuzz.findings.knowledge import Knowledge
from fuzz.runner.replies import Probed
from fuzz.store.results import Results
from fuzz.store.shards import Shard


def hit(folders, signature, version="9.0"):
    ledger = Ledger(Plan((spec("control"),), folders.corpus, folders.results, seed=0))
    tally = ledger.tally(ledger.targets[0], Status(True, version, "interpreter"))
    ledger.probed(ledger.targets[0], tally, Probed(Outcome.VALUE, known=[(signature, Outcome.VALUE)]))
    return ledger


def test_a_save_leaves_the_tables_alone_and_a_killed_runs_counts_are_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(table_writer, "_FIRST_GUESS", 1000)
    find(folders := Shard.at(tmp_path), "a1").update()
    before = {path: path.read_bytes() for path in folders.results.glob("*.csv")}
    hit(folders, "a1").save()
    assert {path: path.read_bytes() for path in before} == before
    assert Results(folders.results).current()["a1"]["hits"] == "2"
    hit(folders, "a1").close()
    assert pd.read_csv(folders.results / "findings.csv")["hits"].tolist() == [3]
    assert len(list(folders.results.glob("runs/*"))) == 3  # one for each run, however often it saved


@pytest.mark.parametrize(("version", "alarming"), [("9.0", []), ("9.1", ["a1"])])
def test_a_hit_on_a_fixed_cause_is_alarming_only_on_a_version_with_the_fix(tmp_path, version, alarming):
    fix = {"signature": "a1", "state": "fixed", "version": "9.1", "evidence": "interpreter", "recorded": "2026"}
    results = find(folders := Shard.at(tmp_path), "a1")
    results.save_run("replay", history=[fix])
    results.update()
    assert [row["signature"] for row in hit(folders, "a1", version).close().alarming] == alarming


def test_a_lane_is_sent_only_what_it_lacks_and_ends_up_knowing_all():
    log, lane, steering = KnowledgeLog(), Knowledge(), Steering()
    for name, passed, blamed in (
        ("old", ["pad | 1", "add | 1"], []),
        ("mid", [], ["pad | 4"]),
        ("new", [], ["add | 2"]),
    ):
        version, update = log.version, Knowledge()
        update.add(replace(program("t = neg(x)", x=tensor(1)), finding=Finding(signature=name, symptom="value")))
        steering.learn(passed, blamed)
        log.add(update)
        log.add(Knowledge(avoid=steering.changed_chances()))
        lane.extend(sent := log.after(version))
    assert ([list(signatures) for signatures in sent.by_symptom.values()], sorted(sent.avoid)) == (
        [["new"]],
        ["add", "add | 1", "add | 2"],
    )
    assert lane == log.after(None)
    assert lane.avoid == Steering(steering.news()).changed_chances()
