"""`accuracy.csv` and `fuzz ops NAME`, from the measurements in the records of sweeps."""

import pandas as pd
import pytest
from nights import Project
from support import fuzz_here, json_lines

from fuzz.findings.accuracy import Errors, Measurement
from fuzz.reports.op_results import bundled_text, op_results_in, parse_table
from fuzz.store.files import StoreError
from fuzz.store.ownership import require_ours, require_own_accuracy
from fuzz.store.results import Results
from fuzz.store.sweep_records import SweepRecord

XNNPACK = "executorch:delegate=xnnpack"


def swept(folder, run, op="exp", max_ulp="inf", build=""):
    errors = Errors(max_ulp, 10.75, "-inf", 46630.03, -3.4028235e38, 10.7421875, 61442, 44, ("inf", "nan"))
    measured = Measurement(XNNPACK, "1.4.1", "native", op, "float16", errors, ("XnnpackBackend (delegate)",))
    results, ran = Results(folder / "results"), {"backend": "executorch", "version": "1.4.1", "evidence": "native"}
    results.save_run(
        run,
        sweeps=[SweepRecord("executorch", "1.4.1", "native", "harness", [], {}, build, [measured])],
        runs=[ran | {"run": run, "started": "2026-01-01T00:00:00Z", "cases": 1}],
        ops=[{"op": op.partition("(")[0], "backend": "executorch", "status": "agrees"}],
    )
    results.update()
    return results


def test_the_table_has_the_latest_measurement_of_a_release_as_numbers(tmp_path):
    swept(tmp_path, "1", max_ulp=1.0)
    swept(tmp_path, "2")
    swept(tmp_path, "3", max_ulp=2.0, build="checkout")
    (row,) = pd.read_csv(tmp_path / "results/accuracy.csv").to_dict("records")
    assert (row["backend"], row["op"], row["dtype"], row["special_wrong"]) == (XNNPACK, "exp", "float16", "inf, nan")
    assert (row["max_ulp"], row["worst_result"], row["right_to"]) == (float("inf"), float("-inf"), 10.7421875)
    assert row["right_from"] == pytest.approx(-3.4028235e38)
    assert "/accuracy.csv merge=union" in (tmp_path / "results/.gitattributes").read_text()


def test_a_merge_has_the_rows_of_both_sides(tmp_path):
    swept(tmp_path / "ours", "1")
    swept(tmp_path / "theirs", "2", op="gelu(approximate=tanh)")
    (tmp_path / "theirs/corpus").mkdir()
    fuzz_here("merge", tmp_path / "theirs", cwd=tmp_path / "ours", status=0)
    assert list(pd.read_csv(tmp_path / "ours/results/accuracy.csv")["op"]) == ["exp", "gelu(approximate=tanh)"]


def test_git_merges_the_first_sweeps_of_two_clones(tmp_path):
    project = Project(tmp_path)
    ours, theirs = project.clone(), project.clone()
    swept(ours.folder, "1")
    swept(theirs.folder, "2", op="log")
    theirs.commit()
    ours.commit(push=False)
    ours.git("pull", "--quiet", "--no-rebase", "--no-edit")
    Results(ours.folder / "results").update()
    assert list(pd.read_csv(ours.folder / "results/accuracy.csv")["op"]) == ["exp", "log"]


def test_someone_elses_table_stops_only_a_sweep_and_is_kept(tmp_path):
    (tmp_path / "results").mkdir()
    (theirs := tmp_path / "results/accuracy.csv").write_text("backend,top1\ncpu,0.9\n")
    require_ours(swept(tmp_path, "1").folder)
    with pytest.raises(StoreError, match=r"did not write accuracy\.csv"):
        require_own_accuracy(tmp_path / "results")
    assert theirs.read_text() == "backend,top1\ncpu,0.9\n"
    assert "accuracy" not in (tmp_path / "results/.gitattributes").read_text()


def test_ops_shows_the_rows_and_the_bundled_table_holds_them(tmp_path):
    results = op_results_in(swept(tmp_path, "1", op="gelu(approximate=tanh)"))
    assert results.accuracy and parse_table(bundled_text(results)).accuracy == results.accuracy
    shown = fuzz_here("ops", "gelu", "--results", "results", cwd=tmp_path, status=0).stdout
    assert f"gelu(approximate=tanh) on {XNNPACK} 1.4.1" in shown
    assert "float16  gives -inf at 10.75  right from -3.40282e+38 to 10.7422; wrong for inf, nan" in shown
    (answer,) = json_lines(fuzz_here("ops", "gelu", "--results", "results", "--json", cwd=tmp_path, status=0))
    assert [(row["max_ulp"], row["worst_input"]) for row in answer["accuracy"]] == [("inf", 10.75)]
