"""Two clones work apart, and plain git joins them. Nothing of ours runs until the merge is done."""

import subprocess

import pandas as pd
import pytest
from nights import Project, edit_sheet, find
from support import fuzz_here

from fuzz.store.corpus import Corpus
from fuzz.store.results import Results
from fuzz.store.triage import Triage

NOTE = 'Seen twice,\nwith "alpha" at 1, 2, 3'


@pytest.fixture
def clones(tmp_path):
    """Each has run, hit a1 and found c1, with cases of different sizes. A note of a1's has two lines."""
    project = Project(tmp_path)
    Triage(Results(project.operator.folders.results)).decide(["a1"], {"note": NOTE})
    project.operator.commit()
    ours, theirs = project.clone(), project.clone()
    find(ours.folders, "a1", "c1", size=3, plain_names=False).update()
    find(theirs.folders, "a1", "c1", "d1", size=1, plain_names=False).update()
    return ours, theirs


def pull(ours, theirs):
    theirs.commit()
    ours.commit(push=False)
    ours.git("pull", "--quiet", "--no-rebase", "--no-edit")


def rebuilt(clone):
    fuzz_here("report", cwd=clone.folder, status=0)
    return pd.read_csv(clone.folder / "results/findings.csv", dtype=str, keep_default_na=False).set_index("signature")


def test_two_clones_that_ran_found_one_signature_and_edited_the_sheet_lose_nothing(clones):
    ours, theirs = clones
    edit_sheet(ours.folder, "c1", status="confirmed", note="NA")
    edit_sheet(theirs.folder, "c1", status="wontfix", link="007")
    edit_sheet(theirs.folder, "b1", status="reported")
    pull(ours, theirs)

    rows = rebuilt(ours)
    assert rows["hits"].to_dict() == {"a1": "3", "b1": "1", "c1": "2", "d1": "1"}
    assert [rows["note"]["a1"], rows["status"]["b1"], rows["note"]["c1"], rows["link"]["c1"]] == [
        NOTE,
        "reported",
        "NA",
        "007",
    ]
    assert all(status in rows["decision_conflict"]["c1"] for status in ("confirmed", "wontfix"))
    smallest = Corpus(ours.folders.corpus).entries["c1"]
    assert (len(list(ours.folder.glob("corpus/c1.*"))), rows["case"]["c1"]) == (2, smallest.path.name)
    assert "f32[1]" in Results(ours.folders.results).finding_record("c1").program
    assert len(pd.read_csv(ours.folder / "results/runs.csv")) == 3


def test_both_sides_may_change_the_last_line_of_one_note(clones):
    ours, theirs = clones
    for clone, word in ((ours, "ours"), (theirs, "theirs")):
        edit_sheet(clone.folder, "a1", note=f"{NOTE}, {word}")
    pull(ours, theirs)
    assert sorted(rebuilt(ours)["note"]["a1"].split("; ")) == [f"{NOTE}, ours", f"{NOTE}, theirs"]


def test_one_side_may_have_saved_the_sheet_in_a_spreadsheet(clones):
    ours, theirs = clones
    edit_sheet(ours.folder, "b1", status="confirmed")
    edit_sheet(theirs.folder, "c1", owner="team")
    path = theirs.folder / "results/findings.csv"
    sheet = pd.read_csv(path, dtype=str, keep_default_na=False)
    sheet[sheet.columns[::-1]].to_csv(path, sep=";", encoding="utf-8-sig", index=False, lineterminator="\r\n")
    pull(ours, theirs)
    rows = rebuilt(ours)
    assert [rows["status"]["b1"], rows["owner"]["c1"], rows["note"]["a1"]] == ["confirmed", "team", NOTE]


@pytest.mark.parametrize("style", ["merge", "diff3"])
def test_conflict_marks_are_read_as_both_sides(clones, style):
    """As when the attribute is ignored, and someone commits what git left."""
    ours, theirs = clones
    edit_sheet(ours.folder, "b1", status="confirmed")
    edit_sheet(theirs.folder, "b1", note="theirs")
    (ours.folder / ".git/info").mkdir(exist_ok=True)
    (ours.folder / ".git/info/attributes").write_text("*.csv merge=text\n")
    ours.git("config", "merge.conflictStyle", style)
    with pytest.raises(AssertionError):
        pull(ours, theirs)
    assert "<<<<<<<" in (ours.folder / "results/findings.csv").read_text()

    rows = rebuilt(ours)
    assert [rows["status"]["b1"], rows["note"]["b1"], rows["note"]["a1"], rows["hits"]["a1"]] == [
        "confirmed",
        "theirs",
        NOTE,
        "3",
    ]
    assert subprocess.run(["grep", "-rq", "<<<<<<<", ours.folder / "results", "--include=*.csv"]).returncode == 1


def test_a_projects_own_attributes_stay(tmp_path):
    (tmp_path / "results").mkdir()
    (tmp_path / "results/.gitattributes").write_text("*.bin binary\n/ops.csv -diff")
    for _ in range(2):
        Results(tmp_path / "results").update()
    lines = (tmp_path / "results/.gitattributes").read_text().splitlines()
    assert lines[:2] == ["*.bin binary", "/ops.csv -diff"] and lines.count("/findings.csv merge=union") == 1
