"""`fuzz sweep` on the real grid of one op."""

import re

import pytest
from support import fuzz_here, only_with_all

import fuzz
from fuzz.api.sweeping import as_sweep
from fuzz.backends.spec import Spec
from fuzz.campaign.events import Plan
from fuzz.campaign.loop import run_campaign
from fuzz.store.results import Results

pytestmark = pytest.mark.usefixtures("fake_backend")
FLAGS = ("--ops", "flip", "--jobs", 1, "--no-compare")


def cases_run(folder):
    return sum(record.cases for record in Results(folder / "results").runs().values())


def test_a_sweep_goes_on_where_it_stopped_and_then_has_nothing_left_to_do(tmp_path):
    said = fuzz_here("sweep", "-b", "fake", *FLAGS, "--cases", 5, cwd=tmp_path, status=0).stdout
    total = int(re.search(r"% of (\d+) cells tried: 5 passed", said)[1])
    assert "goes on from here" in said
    rest = fuzz.sweep(
        "fake", ops="flip", jobs=2, compare=False, corpus=tmp_path / "corpus", results=tmp_path / "results"
    )
    assert rest and not rest.findings and rest.cases == total - 5
    assert [(share.cells, share.judged + share.unchecked, share.finished) for share in rest.shares] == [
        (total, total, True)
    ]
    said = fuzz_here("sweep", "-b", "fake", *FLAGS, cwd=tmp_path, status=0).stdout
    assert f"100% of {total} cells" in said and "Nothing is left to try" in said and cases_run(tmp_path) == total
    assert "works (tried on every dtype)" in fuzz_here("ops", "flip", "-b", "fake", cwd=tmp_path).stdout


def test_a_failure_is_stored_once_and_its_repeats_are_counted(tmp_path):
    flags = ("sweep", "-b", "fake:raises=flip", *FLAGS, "--cases", 12, "--fail-on-new")
    assert "1 new cause" in fuzz_here(*flags, cwd=tmp_path, status=1).stdout
    (finding,) = Results(tmp_path / "results").findings().values()
    assert (finding["culprit"], finding["hits"]) == ("flip", "12")
    assert len(list(tmp_path.glob("corpus/*.json"))) == 1 and not list(tmp_path.glob("results/pending/*"))


def test_cells_are_packed_and_get_no_other_inputs(tmp_path):
    plan = Plan((Spec.parse("fake:further=2"),), tmp_path / "corpus", tmp_path / "results", 0, cases=30, ops=("flip",))
    *_, finished = run_campaign(as_sweep(plan, None))
    (tally,) = finished.tallies
    assert tally.packed and not tally.further_inputs and tally.cases == tally.coverage.tried == 30


def test_an_op_that_does_not_exist_is_bad_usage(tmp_path):
    done = fuzz_here("sweep", "-b", "fake", "--ops", "flop", "--jobs", 1, "--no-compare", cwd=tmp_path, status=2)
    assert '"flop" is not an op' in done.stderr


@only_with_all
def test_a_night_gives_the_sweep_a_share_and_reports_the_grid(tmp_path):
    night = ("nightly", "-b", "fake", *FLAGS, "--time", "30m", "--cases", 4, "--no-commit")
    said = fuzz_here(*night, cwd=tmp_path, status=0).stdout
    assert "Sweeping flip on fake for up to 600 s" in said and "Fuzzing fake" in said and cases_run(tmp_path) == 8
    assert "## The sweep's grid" in (tmp_path / "results/summary.md").read_text()
    assert "Sweeping" not in fuzz_here(*night, "--no-sweep", cwd=tmp_path, status=0).stdout
