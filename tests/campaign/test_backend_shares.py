"""How a campaign's time is divided between backends, with a made-up clock."""

import pytest
from nights import find

from fuzz.backends.protocol import Status
from fuzz.backends.spec import Spec
from fuzz.campaign.backend_shares import BackendShares, Yield, stored_yields
from fuzz.campaign.events import Plan
from fuzz.campaign.ledger import Ledger
from fuzz.store.shards import Shard

READY = {name: Status(True, "1", "native") for name in ("coreml", "libtorch", "control")}


def ledger_in(folder, **settings):
    return Ledger(Plan(tuple(map(Spec, READY)), folder / "corpus", folder / "results", 0, 60, **settings))


def spend(shares, targets, seconds, hourly=lambda name, second: 0, ready=READY):
    """Runs jobs of a second each, and gives each backend's part of the time."""
    for second in range(seconds):
        target = shares.in_turn(targets, ready)[0]
        target.seconds += 1
        shares.earned(target, hourly(target.spec.name, second) / 3600)
        assert min(other.seconds for other in targets) >= second / 4 / len(targets) - 2, "below the floor"
    return {target.spec.name: target.seconds / seconds for target in targets}


def test_backends_that_find_nothing_share_equally(tmp_path):
    ledger = ledger_in(tmp_path)
    assert spend(ledger.shares, ledger.targets, 30) == pytest.approx(dict.fromkeys(READY, 1 / 3))


def test_time_follows_this_runs_yield_and_the_floor_holds_when_that_changes(tmp_path):
    def hourly(name, second):
        return 3000 * (name == "coreml") if second < 1000 else 30000 * (name == "libtorch")

    first, whole = ledger_in(tmp_path), ledger_in(tmp_path)
    assert spend(first.shares, first.targets, 1000, hourly)["coreml"] > 0.75
    assert spend(whole.shares, whole.targets, 3000, hourly)["libtorch"] > 0.6


def test_a_backend_with_no_record_is_taken_for_an_average_one(tmp_path):
    shares = BackendShares({("coreml", "native"): Yield(3600, 100), ("libtorch", "native"): Yield(3600, 0)})
    spent = spend(shares, ledger_in(tmp_path).targets, 100)
    assert spent["coreml"] > spent["control"] > 2 * spent["libtorch"]


def stored_run(folder, run, signatures, seconds=3600):
    results = find(Shard.at(folder), *signatures)
    ran = {"run": run, "evidence": "native"}
    rows = [ran | {"backend": name, "seconds": seconds} for name in READY]
    results.save_run(run, runs=rows, sightings=[ran | {"signature": name, "hits": 1} for name in signatures])
    return results


def test_a_stored_cause_counts_once_and_fades(tmp_path):
    def hourly(results):
        found = stored_yields(results.runs().values(), results.update(), results.finding_records())["coreml", "native"]
        return 3600 * found.worth / found.seconds

    one_cause = hourly(stored_run(tmp_path, "1", ["a1", "a2"]))
    assert one_cause == pytest.approx(hourly(stored_run(tmp_path / "other", "1", ["a1", "b1"])) / 2)
    assert hourly(stored_run(tmp_path, "2", ["a1", "a3"])) == pytest.approx(one_cause / 3)
    assert hourly(stored_run(tmp_path, "3", [], seconds="")) == pytest.approx(one_cause / 3)


@pytest.mark.parametrize("steer", [True, False])
def test_a_campaign_starts_from_the_stored_yield_and_records_its_shares(tmp_path, steer):
    results = stored_run(tmp_path, "1", ["a1", "b1", "c1", "d1"])
    ledger = ledger_in(tmp_path, steer=steer)
    spent = spend(ledger.shares, ledger.targets, 60)
    assert spent["coreml"] > 0.45 if steer else spent["coreml"] == pytest.approx(1 / 3)
    for target in ledger.targets:
        ledger.tally(target, READY[target.spec.name])
    ledger.close()
    assert {share.backend: share.seconds / 60 for share in results.runs()[ledger.run].shares} == spent
