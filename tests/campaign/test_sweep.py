"""The sweep in the campaign's loop, with lanes that answer from a made-up grid and start no process."""

import itertools
import threading
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from support import fuzz_here, json_lines, program, tensor

from fuzz.api.sweeping import night_sweep
from fuzz.backends.protocol import Status
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.campaign import ledger
from fuzz.campaign.events import Notice, Plan, SweepPlan
from fuzz.campaign.loop import run_campaign
from fuzz.campaign.sweep import Sweep
from fuzz.case.outcomes import Outcome
from fuzz.findings.identity import Identity
from fuzz.findings.symptom import Symptom
from fuzz.findings.trigger import Node, Trigger
from fuzz.reports.op_answers import answers
from fuzz.reports.op_results import bundled_text, op_results_in, parse_table
from fuzz.runner.client import RunnerDied
from fuzz.runner.listed_cells import GridOps, ListedCell
from fuzz.runner.replies import Hit, Probed
from fuzz.store.results import Results
from fuzz.store.sweep_coverage import Sweeps
from fuzz.store.sweep_records import SweptRelease, decoded, encoded

CONTROL = Spec("control")
DTYPES = ("float32", "int32")


@pytest.fixture(autouse=True)
def runs_in_order(monkeypatch):
    """Runs are ordered by the second in which they start, and these take milliseconds."""
    start, seconds = datetime.now(UTC), itertools.count()
    monkeypatch.setattr(ledger, "now", lambda: f"{start + timedelta(seconds=next(seconds)):%Y-%m-%dT%H:%M:%SZ}")


def cells(op, count, edition=""):
    """The keys are `abs0`, `abs1` and so on, and the dtypes alternate."""
    return [ListedCell(f"aten.{op}.default", DTYPES[n % 2], f"{op}{n}{edition}", b"") for n in range(count)]


class Lane:
    """`replies` has what a cell gives if it does not agree, by its key or its op: an outcome, a reply or an error."""

    def __init__(self, grid, replies=None, version="1.0", batch_seconds=0.0):
        self.grid, self.replies, self.batch_seconds = grid, replies or {}, batch_seconds
        self.ready = {"control": Status(True, version, "native")}
        self.ran, self.packable, self.listed, self.others, self.notices = [], [], [], [], []

    def current(self):
        return [self, *self.others]

    def close(self):
        pass

    def start(self, tasks, done):
        results = []
        for task in tasks:
            results.append(getattr(self, task.method, lambda *_: None)(*task.args))
            if isinstance(results[-1], RunnerDied):
                break
        done(results)

    def list_ops(self, wanted):
        return list(self.grid)

    def list_grid(self, given, wanted):
        return GridOps(sorted(self.grid), [f"aten.{op}.default" for op in wanted or self.grid])

    def list_cells(self, given, op):
        self.listed.append(op)
        return self.grid[op]

    def probe_cell(self, given, index, cell, may_hold):
        self.ran.append(cell.key)
        if may_hold:
            self.packable.append(cell.key)
        op = cell.op.split(".")[1]
        reply = self.replies.get(cell.key) or self.replies.get(op) or Outcome.AGREE
        if isinstance(reply, Outcome):
            agreed = [op] if reply == Outcome.AGREE else []
            judged = [] if reply == Outcome.UNCHECKED else [cell.op]
            reply = Probed(reply, agreed_ops=agreed, passed_ops=agreed, judged_ops=judged)
        return reply if isinstance(reply, Exception) else {index: reply}


def sweep(folder, lane, harness="h1", build="", retry=False, stop=None, notices=None, **settings):
    grid = SweepPlan({"control": harness}, {"control": build}, retry)
    plan = Plan((CONTROL,), folder / "corpus", folder / "results", 0, steer=False, sweep=grid, **settings)
    *events, finished = run_campaign(plan, stop, lane)
    if notices is not None:
        notices += [event.text for event in events if isinstance(event, Notice)]
    return finished


GRID = {"abs": cells("abs", 6), "cos": cells("cos", 2), "neg": cells("neg", 4)}


def test_every_op_comes_before_any_ops_depth_and_a_later_sweep_goes_on_from_there(tmp_path):
    finished = sweep(tmp_path, first := Lane(GRID), cases=5)
    assert first.ran == ["abs0", "cos0", "neg0", "abs1", "abs2"]
    assert (finished.coverages[0].tried, finished.coverages[0].total, finished.status()) == (5, 12, 0)
    finished = sweep(tmp_path, second := Lane(GRID, batch_seconds=5))
    assert second.ran == ["abs3", "abs4", "abs5", "cos1", "neg1", "neg2", "neg3"]
    assert finished.coverages[0].is_finished and finished.status() == 0
    finished = sweep(tmp_path, third := Lane(GRID))
    assert (third.ran, third.listed, finished.status()) == ([], [], 0)
    assert len(list((tmp_path / "results/runs").iterdir())) == 2


def test_no_op_gets_far_ahead_of_another(tmp_path):
    sweep(tmp_path, lane := Lane({"abs": cells("abs", 40), "neg": cells("neg", 40)}), cases=34)
    assert sum(key.startswith("abs") for key in lane.ran) == 17


def test_the_aspect_that_has_shown_new_causes_goes_first_on_every_op():
    def order(paying):
        sweep = Sweep(Sweeps(()).of(SweptRelease("control", "1.0", "native", ""), "h1"), "h1", False, False)
        sweep.take_listing()
        sweep.grid_listed(GridOps(["abs"], ["aten.abs.default"]))
        aspects = itertools.cycle(["dtype", "layout", "scalar"])
        sweep.cells_listed(sweep.take_listing(), [replace(cell, aspect=next(aspects)) for cell in cells("abs", 9)])
        sweep.take(3)
        sweep.earned(paying, 2)
        return [sweep.cell(3 + index).aspect for index in range(sweep.take(6))]

    assert order(paying=1)[:2] == ["layout", "layout"]
    assert order(paying=2)[:2] == ["scalar", "scalar"]
    assert sorted(order(paying=2)) == ["dtype", "dtype", "layout", "layout", "scalar", "scalar"]


def test_a_cell_is_done_for_one_release_and_one_grid(tmp_path):
    sweep(tmp_path, Lane(GRID))
    sweep(tmp_path, changed := Lane(GRID | {"cos": cells("cos", 2, "b"), "sin": cells("sin", 1)}), harness="h2")
    assert sorted(changed.ran) == ["cos0b", "cos1b", "sin0"]
    sweep(tmp_path, checkout := Lane(GRID), build="abc")
    finished = sweep(tmp_path, newer := Lane(GRID, version="2.0"))
    assert len(checkout.ran) == len(newer.ran) == 12
    assert [(other.release.version, other.tried) for other in finished.other_releases] == [("1.0", 13)]


def test_a_refused_op_goes_last_and_into_no_pack_and_still_runs_every_cell(tmp_path):
    lane = Lane({"abs": cells("abs", 8), "neg": cells("neg", 8)}, {"abs": Outcome.UNSUPPORTED})
    (coverage,) = sweep(tmp_path, lane).coverages
    assert lane.ran[-4:] == ["abs4", "abs5", "abs6", "abs7"]
    assert [key for key in lane.packable if key.startswith("abs")] == ["abs0"] and "neg6" in lane.packable
    assert (coverage.judged, coverage.total) == (16, 16)


def test_a_cell_that_kills_its_runner_is_unchecked_until_the_harness_changes_or_the_user_asks(tmp_path):
    deadly = {"abs1": RunnerDied("eager PyTorch ends with SIGSEGV")}
    (coverage,) = sweep(tmp_path, Lane(GRID, deadly, batch_seconds=5)).coverages
    assert (coverage.judged, coverage.unchecked, coverage.is_finished) == (11, 1, True)
    for settings, again in [({}, []), ({"retry": True}, ["abs1"]), ({"harness": "h2"}, ["abs1"])]:
        sweep(tmp_path, lane := Lane(GRID, deadly), **settings)
        assert lane.ran == again


def test_a_cell_after_which_the_backend_is_broken_does_not_end_the_next_sweep_too(tmp_path):
    error = BackendError("control fails its trivial case")
    error.suspect = program("t = neg(x)", x=tensor(1))
    assert sweep(tmp_path, Lane(GRID, {"cos0": error})).status() == 125
    (coverage,) = sweep(tmp_path, Lane(GRID, {"cos0": error})).coverages
    assert (coverage.judged, coverage.unchecked) == (11, 1)


def test_an_op_that_cannot_be_listed_is_named_in_every_sweep_and_the_others_go_on(tmp_path):
    for _ in range(2):
        finished = sweep(tmp_path, Lane(GRID | {"cos": RunnerDied("eager PyTorch ends with SIGFPE")}))
        assert finished.unchecked() == ["control: the cells of cos could not be listed"]
        assert (finished.coverages[0].judged, finished.status()) == (10, 125)


def test_a_failure_that_is_not_confirmed_leaves_its_cell_unchecked(tmp_path):
    identity = Identity(Symptom(Outcome.VALUE), Trigger((Node("cos"),)))
    hit = Hit(program("t = cos(x)", x=tensor(1)), CONTROL, identity)
    (coverage,) = sweep(tmp_path, Lane(GRID, {"cos0": Probed(Outcome.VALUE, hit=hit)})).coverages
    assert (coverage.judged, coverage.unchecked) == (11, 1) and not list(tmp_path.glob("results/pending/*"))


def test_status_0_needs_a_judged_cell_and_without_a_limit_the_end_of_the_grid(tmp_path):
    nothing_judged = dict.fromkeys(GRID, Outcome.UNCHECKED)
    assert [sweep(tmp_path / "a", Lane(GRID, nothing_judged)).status() for _ in range(2)] == [125, 125]
    for _ in range(2):
        finished = sweep(tmp_path / "b", Lane(GRID, {"cos": Outcome.UNCHECKED}), ops=("abs", "cos"))
        assert finished.unchecked() == ["--ops: no judged case had cos"]
    stop, lane = threading.Event(), Lane(GRID)

    def list_cells(given, op):
        if op == "neg":
            stop.set()
        return GRID[op]

    lane.list_cells = list_cells
    finished = sweep(tmp_path / "c", lane, stop=stop)
    assert finished.unchecked() == ["control: the sweep stopped before the end of the grid"]
    sweep(tmp_path / "c", rest := Lane(GRID))
    assert sorted(lane.ran + rest.ran) == sorted(cell.key for listed in GRID.values() for cell in listed)


def test_a_worker_with_another_release_gets_no_cell(tmp_path):
    lane, notices = Lane(GRID), []
    lane.others = [same := Lane(GRID), other := Lane(GRID, version="2.0")]
    sweep(tmp_path, lane, notices=notices)
    assert len(lane.ran + same.ran) == len({*lane.ran, *same.ran}) == 12 and same.ran and not other.ran
    assert len(notices) == 1 and "control 2.0" in notices[0]


def test_the_sweeps_of_two_machines_merge(tmp_path):
    sweep(tmp_path / "a", Lane(GRID), ops=("abs",))
    sweep(tmp_path / "b", Lane(GRID), cases=5)
    fuzz_here("merge", "a", "b", cwd=tmp_path, status=0)
    sweep(tmp_path, lane := Lane(GRID))
    assert lane.ran == ["cos1", "neg1", "neg2", "neg3"]


def test_an_op_was_tried_on_every_dtype_only_if_the_records_of_that_release_prove_it(tmp_path):
    def proven():
        stored = op_results_in(Results(tmp_path / "results"))
        rows = json_lines(fuzz_here("ops", "--results", "results", "--json", cwd=tmp_path))
        bundled = [answer.op for answer in answers(parse_table(bundled_text(stored)), [], []) if answer.every_dtype]
        assert [row["op"] for row in rows if row["every_dtype"]] == bundled
        return bundled

    grid = GRID | {"sin": cells("sin", 4), "tan": cells("tan", 4)}
    replies = {"neg1": Outcome.UNCHECKED, "neg3": Outcome.UNCHECKED, "sin3": Outcome.VALUE, "tan3": Outcome.UNCHECKED}
    sweep(tmp_path, Lane(grid, replies), cases=5)
    sweep(tmp_path, Lane(grid, replies), ops=("cos",))
    assert proven() == ["cos"]
    said = fuzz_here("ops", "abs", "cos", "--results", "results", cwd=tmp_path).stdout
    assert said.index("works (no finding so far)") < said.index("works (tried on every dtype)")
    sweep(tmp_path, Lane(grid, replies))
    assert proven() == ["abs", "cos", "tan"]
    later = {"run": "later", "started": "2999-01-01T00:00:00Z", "backend": "control", "evidence": "native"}
    Results(tmp_path / "results").save_run("later", runs=[later | {"version": "2.0"}])
    assert proven() == []


@pytest.mark.parametrize("damaged", ["4p!", "99999999999p", "0p", "p3"])
def test_states_are_stored_in_runs_and_damaged_ones_prove_nothing(damaged):
    assert encoded("pppx?--") == "3px?2-" and decoded("3px?2-") == "pppx?--"
    assert decoded(damaged) == ""


def test_a_night_has_a_sweep_until_the_grid_is_done(tmp_path):
    night = Plan((CONTROL, Spec("libtorch")), tmp_path / "corpus", tmp_path / "results", 0, seconds=600)
    assert night_sweep(night).seconds == 200
    lane = Lane(GRID, version=resolve(CONTROL).status().version)
    harness = night_sweep(night).sweep.harnesses["control"]
    sweep(tmp_path, lane, harness, cases=11)
    assert night_sweep(night).backends == night.backends
    sweep(tmp_path, lane, harness)
    assert (night_sweep(night).backends, night_sweep(night).seconds) == ((Spec("libtorch"),), 100)
    assert night_sweep(replace(night, backends=(CONTROL,))) is None
