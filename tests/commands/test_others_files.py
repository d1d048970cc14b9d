"""We replace or delete a file only if we wrote it, and keep what a person has changed in it."""

import json
from dataclasses import replace

import pandas as pd
import pytest
from nights import Project, find
from support import fuzz_here, program, tensor

from fuzz.case.document import to_text
from fuzz.case.reading import read_case
from fuzz.store.shards import Shard

CAMPAIGN = ("-b", "control", "--cases", 1, "--jobs", 1, "--no-compare")


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def shard(tmp_path):
    find(Shard.at(tmp_path / "shard"), "c1").update()
    return tmp_path / "shard"


@pytest.mark.parametrize("command", ["run", "nightly", "merge"])
@pytest.mark.parametrize(
    ("name", "text", "flag"),
    [
        ("results/runs.csv", "run,loss\n1,0.5\n1,0.4\n", "--results"),
        ("results/ops.csv", "op,backend,status,ms\nconv,cuda,ok,3\n", "--results"),
        ("results/history.csv", "epoch,loss\n1,0.5\n", "--results"),
        ("results/findings.csv", "signature,outcome\nmine,good\n", "--results"),
        ("results/summary.md", "# Our paper\n", "--results"),
        ("results/index.html", "<title>Our paper</title>", "--results"),
        ("results/junit.xml", '<testsuite name="pytest"/>', "--results"),
        ("results/shard.json", '{"shard": 3}', "--results"),
        ("corpus/train.json", '["Some text."]', "--corpus"),
        ("corpus/books/1.txt", "Some text.", "--corpus"),
    ],
)
def test_a_projects_own_folder_is_refused_before_any_work(tmp_path, shard, command, name, text, flag):
    project = write(tmp_path / "project" / name, text).parents[name.count("/")]
    before = files_in(project)
    done = fuzz_here(command, *([shard] if command == "merge" else CAMPAIGN), cwd=project, status=2)
    assert flag in done.stderr
    assert files_in(project) == before


def test_other_files_among_ours_are_left_alone(tmp_path, shard):
    find(Shard.at(tmp_path), "a1").update()
    names = ["results/.upload.partial", "corpus/.1234.partial", "results/running/job.json", "results/details/x.json"]
    theirs = [write(tmp_path / name, '{"mine": 1}') for name in [*names, "results/pending/x.json"]]
    write(shard / "results/shard.json", json.dumps({"pending": ["x.json"]}))
    ops = pd.read_csv(tmp_path / "results/ops.csv").assign(owner="team")
    ops.to_csv(tmp_path / "results/ops.csv", index=False)

    fuzz_here("merge", shard, cwd=tmp_path, status=0)

    assert [path.read_text() for path in theirs] == ['{"mine": 1}'] * len(theirs)
    assert list(pd.read_csv(tmp_path / "results/findings.csv")["signature"]) == ["a1", "c1"]
    assert pd.read_csv(tmp_path / "results/ops.csv").set_index("op")["owner"]["neg"] == "team"


def test_a_merge_puts_a_smaller_case_beside_an_edited_one(tmp_path, shard):
    find(Shard.at(tmp_path), "c1").update()
    path = tmp_path / "corpus/c1.json"
    edited = to_text(replace(program("u = neg(x); t = exp(u)", x=tensor(3)), finding=read_case(path).finding))
    path.write_text(edited)
    for _ in range(2):
        fuzz_here("merge", shard, cwd=tmp_path, status=0)
    (smaller,) = set((tmp_path / "corpus").iterdir()) - {path}
    assert (path.read_text(), len(read_case(smaller).steps)) == (edited, 1)
    assert list(pd.read_csv(tmp_path / "results/findings.csv")["case"]) == [smaller.name]


def test_a_report_that_a_person_changed_is_kept(tmp_path, shard):
    for _ in range(2):
        fuzz_here("nightly", "--from", shard, "--no-commit", cwd=tmp_path)
    assert not list(tmp_path.glob("results/*edited*"))
    summary = tmp_path / "results/summary.md"
    summary.write_text(summary.read_text() + "Ask about c1.\n")
    fuzz_here("nightly", "--from", shard, "--no-commit", cwd=tmp_path)
    (kept,) = tmp_path.glob("results/summary.edited-*.md")
    assert "Ask about c1." in kept.read_text() and "Ask about c1." not in summary.read_text()


def test_a_night_writes_over_nothing_that_it_did_not_take(tmp_path):
    operator = (project := Project(tmp_path, tracked=False)).operator
    operator.night("a1")
    project.clone().night("b1", "c1")
    note = write(operator.folder / "corpus/b1.json", "My notes")
    (operator.folder / "corpus/c1.json").symlink_to(target := write(tmp_path / "mine.txt", "Mine"))
    operator.night()
    assert (note.read_text(), target.read_text()) == ("My notes", "Mine")
    assert (operator.folder / "corpus/c1.json").is_symlink()
    assert {"corpus/b1.json", "corpus/c1.json"} <= project.files()


@pytest.mark.parametrize("name", ["corpus/c1.json", "results/runs.csv", "results/details/*", "results/runs/*"])
def test_a_merge_names_a_file_that_it_cannot_read(tmp_path, shard, monkeypatch, name):
    """Tests may run as root, whom no permission stops."""
    read_bytes, unreadable = type(shard).read_bytes, next(shard.glob(name))

    def refusing(path):
        if path == unreadable:
            raise PermissionError(13, "Permission denied", str(path))
        return read_bytes(path)

    monkeypatch.setattr(type(shard), "read_bytes", refusing)
    error = fuzz_here("merge", shard, cwd=tmp_path, status=2).stderr
    assert f"{unreadable}: Permission denied" in error
    assert not (tmp_path / "results").exists()
