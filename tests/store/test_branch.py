"""What people do round a night, and what the night must leave standing."""

import shutil

import pytest
from nights import BRANCH, Project, edit_sheet, find, git
from support import program, tensor

from fuzz.store.branch import Branch
from fuzz.store.files import StoreError
from fuzz.store.git import Git
from fuzz.store.leftovers import keep_case
from fuzz.store.schema import PENDING


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def signatures(rows):
    return [row["signature"] for row in rows]


def test_a_night_leaves_the_checkout_clean_and_triage_still_knows_its_findings(project):
    operator = project.operator
    report = operator.night("c1", "a2")
    assert (operator.git("status", "--porcelain"), signatures(report.changes.alarming)) == ("", ["c1"])
    assert "1 new, 0 regressed, 0 fixed, 2 known" in (operator.folder / "results/summary.md").read_text()
    operator.triage().decide(["c1"], {"status": "wontfix"})
    operator.git("stash", "--include-untracked")
    operator.night("c2")
    assert [project.rows()[name]["status"] for name in ("c1", "c2", "a2")] == ["wontfix", "wontfix", "new"]


@pytest.mark.parametrize("by", ["triage", "sheet"])
def test_a_reset_undoes_no_decision(project, by):
    operator = project.operator
    operator.night()
    if by == "triage":
        operator.triage().decide(["a1"], {"status": "wontfix"})
    else:
        edit_sheet(operator.folder, "a1", status="Won't fix")
    operator.night()
    operator.git("reset", "--hard")
    operator.git("clean", "-fdx")
    operator.night()
    project.clone().night()
    assert (project.rows()["a1"]["status"], project.rows()["a1"]["decision_conflict"]) == ("wontfix", "")


def test_an_operator_can_stash_and_pull_the_merged_branch(project):
    operator = project.operator
    operator.triage().decide(["a1"], {"status": "wontfix"})
    operator.night("c1")
    git(project.origin, "branch", "--force", "main", BRANCH)
    operator.git("stash")
    operator.git("pull", "--ff-only")
    operator.night()
    assert project.rows()["a1"]["status"] == operator.triage().rows["a1"]["status"] == "wontfix"


def test_a_squashed_pull_request_brings_back_no_deleted_case(project):
    project.operator.night("c1")
    maintainer, reviewer = project.clone(), project.reviewer()
    maintainer.git("merge", "--squash", f"origin/{BRANCH}")
    maintainer.commit()
    reviewer.git("rm", "corpus/c1.json")
    reviewer.commit()
    project.clone().night()
    assert "corpus/c1.json" not in project.files() and project.rows()["c1"]["hits"] == "1"


def test_a_sheet_committed_without_its_records_carries_the_decisions(project):
    operator = project.operator
    for status in ("confirmed", "reported"):
        operator.triage().decide(["a1"], {"status": status})
        operator.git("commit", "--all", "--message", "Decide")
        operator.git("push")
        project.clone().night()
        assert (project.rows()["a1"]["status"], project.rows()["a1"]["decision_conflict"]) == (status, "")


def test_a_sheet_on_main_may_be_edited_again_and_again(project):
    for status in ("confirmed", "wontfix", "new"):
        edit_sheet(project.operator.folder, "a1", status=status)
        project.operator.commit()
        project.clone().night("a2")
        assert [(row["status"], row["decision_conflict"]) for row in project.rows().values()][:2] == [(status, "")] * 2


def test_a_decision_pushed_while_shards_run_stands_and_shards_count_once(project):
    project.operator.night()
    shards, merger, reviewer = [project.clone(), project.clone()], project.clone(), project.reviewer()
    for shard in shards:
        shard.night("a1", "c1", commit=False)
    edit_sheet(reviewer.folder, "a1", status="reported", owner="team")
    reviewer.commit()
    for _ in range(2):
        merger.night(shards=[shard.folder for shard in shards])
    assert [project.rows()["a1"][key] for key in ("status", "owner", "hits")] == ["reported", "team", "3"]


def test_a_shard_gives_all_its_nights_and_none_of_the_edits_that_it_began_with(project):
    project.operator.night()
    shard, reviewer = project.clone(), project.reviewer()
    edit_sheet(reviewer.folder, "a1", note="first")
    reviewer.commit()
    for signature in ("c1", "d1"):
        shard.night(signature, commit=False)
    edit_sheet(reviewer.folder, "a1", note="last")
    reviewer.commit()
    project.clone().night(shards=[shard.folder])
    rows = project.rows()
    assert [rows["a1"]["note"], rows["c1"]["case"], rows["c1"]["hits"], rows["d1"]["hits"]] == [
        "last",
        "c1.json",
        "1",
        "1",
    ]


def test_a_reviewers_files_stay_as_they_were_left(project):
    project.operator.night(
        "c1", meanwhile=lambda work: keep_case(work.results, PENDING, program("", ["x"], x=tensor()))
    )
    shard, reviewer = project.clone(), project.reviewer()
    shard.night("a1", "b1", commit=False)
    reviewer.git("mv", "corpus/a1.json", "corpus/renamed.json")
    reviewer.git("rm", "-r", "corpus/b1.json", "results/pending")
    (reviewer.folder / "NOTES.md").write_text("mine")
    (reviewer.folder / "corpus/README.md").write_text("mine too")
    edited = project.text("corpus/c1.json").replace("wrong", "edited")
    (reviewer.folder / "corpus/c1.json").write_text(edited)
    reviewer.commit()
    project.clone().night(shards=[shard.folder])
    project.operator.night("b1")
    kept = {path for path in project.files() if path.startswith(("corpus", "NOTES", "results/pending"))}
    assert kept == {"NOTES.md", "corpus/README.md", "corpus/c1.json", "corpus/renamed.json"}
    assert project.text("corpus/c1.json") == edited
    assert [row["case"] for row in project.rows().values()] == ["renamed.json", "", "c1.json"]


def test_a_pending_failure_that_one_shard_finished_is_not_brought_back_by_another(project):
    path = keep_case(project.operator.folders.results, PENDING, program("t = neg(x)", x=tensor(1)))
    project.operator.night()
    assert f"results/pending/{path.name}" in project.files()
    shards = [project.clone(), project.clone()]
    shards[0].night(commit=False, meanwhile=lambda work: (work.results / PENDING / path.name).unlink())
    shards[1].night(commit=False)
    project.clone().night(shards=[shard.folder for shard in shards])
    project.operator.night()
    assert f"results/pending/{path.name}" not in project.files()


def test_conflicting_decisions_are_both_kept_until_someone_settles_them(project):
    operator = project.operator
    operator.night()
    reviewer = project.reviewer()
    reviewer.triage().decide(["a1"], {"status": "wontfix", "note": "theirs"})
    reviewer.commit()
    operator.triage().decide(["a1"], {"status": "confirmed", "note": "ours"})
    summary, row = operator.night().summary, project.rows()["a1"]
    assert (row["status"], row["note"]) == ("confirmed", "theirs; ours")
    assert all(word in text for word in ("wontfix", "confirmed") for text in (summary, row["decision_conflict"]))
    operator.triage().decide(["a1"], {"status": "reported", "note": "agreed"})
    assert "conflict" not in operator.night().summary


def test_a_case_that_two_people_edited_is_kept_twice(project):
    project.operator.night()
    for clone, word in ((project.reviewer(), "theirs"), (project.operator, "ours")):
        path = clone.folder / "corpus/a1.json"
        path.write_text(path.read_text().replace("wrong", word))
        clone.commit()
    summary = project.operator.night().summary
    (aside,) = [path for path in project.files() if "conflicts" in path]
    assert "theirs" in project.text("corpus/a1.json") and "ours" in project.text(aside) and aside in summary


def test_changes_on_main_reach_the_branch_and_it_stays_mergeable(project):
    operator = project.operator
    operator.night("c1")
    operator.git("mv", "corpus/a1.json", "corpus/renamed.json")
    operator.git("rm", "corpus/b1.json")
    edit_sheet(operator.folder, "a1", note="on main")
    (operator.folder / "code.py").write_text("")
    operator.commit()
    project.clone().night()
    assert [(row["case"], row["note"]) for row in project.rows().values()][:2] == [
        ("renamed.json", "on main"),
        ("", ""),
    ]
    assert "code.py" in project.files() and "corpus/a1.json" not in project.files()
    operator.git("revert", "--no-edit", "HEAD")
    operator.night()
    assert {"corpus/a1.json", "corpus/b1.json"} <= project.files()
    git(project.origin, "merge-base", "--is-ancestor", "main", BRANCH)


def test_a_conflict_with_main_is_named_and_loses_no_night(project):
    project.operator.night()
    for clone, text in ((project.reviewer(), "theirs"), (project.operator, "ours")):
        (clone.folder / "code.py").write_text(text)
        clone.commit()
    report = project.operator.night("c1")
    assert "both changed code.py" in report.summary and not report.problems
    assert project.text("code.py") == "theirs" and "c1" in project.rows()


def test_a_night_runs_no_hook_and_leaves_no_worktree(project):
    operator = project.operator
    (operator.folder / ".git/hooks").mkdir()
    for name in ("post-checkout", "pre-commit", "post-commit", "post-merge"):
        (operator.folder / ".git/hooks" / name).write_text(f"#!/bin/sh\ntouch {project.folder}/ran\n")
        (operator.folder / ".git/hooks" / name).chmod(0o755)
    operator.night("c1")
    assert not (project.folder / "ran").exists() and len(operator.git("worktree", "list").splitlines()) == 1


def test_a_malformed_case_is_named_and_stops_no_night(project):
    operator = project.operator
    (operator.folder / "corpus/bad.json").write_text("{")
    operator.commit(push=False)
    report = operator.night("c1")
    assert len(report.problems) == 1 and report.log[0].startswith("corpus/bad.json is not a valid case")
    assert "corpus/bad.json" not in project.files()
    operator.git("push")
    (problem,) = project.clone().night().problems
    assert problem.startswith("corpus/bad.json")
    operator.git("rm", "corpus/bad.json")
    operator.commit()
    assert not operator.night().problems
    assert "corpus/c1.json" in project.files()


def test_a_broken_sheet_on_the_branch_is_named_where_it_can_be_mended(project):
    project.operator.night()
    edit_sheet((reviewer := project.reviewer()).folder, "b1", status="later")
    reviewer.commit()
    with pytest.raises(StoreError, match=rf'^{BRANCH}:results/findings.csv, row 3 \(b1\): .* not "later"'):
        project.operator.night()


def test_an_unrelated_local_commit_is_not_published(project):
    (project.operator.folder / "private.txt").write_text("not yet")
    project.operator.commit(push=False)
    project.operator.night("c1")
    assert "private.txt" not in git(project.origin, "log", "--all", "--name-only")


def test_a_refused_push_is_tried_again_on_what_got_there_first(project, monkeypatch):
    project.operator.night()
    reviewer, push = project.reviewer(), Branch.push

    def overtaken(branch, commit):
        monkeypatch.undo()
        edit_sheet(reviewer.folder, "a1", note="first")
        reviewer.commit()
        return push(branch, commit)

    monkeypatch.setattr(Branch, "push", overtaken)
    assert not project.operator.night("c1").problems
    assert (project.rows()["a1"]["note"], project.rows()["c1"]["hits"]) == ("first", "1")


def test_a_night_that_cannot_push_says_so_and_the_next_one_does(project):
    project.operator.night()
    project.origin.rename(away := project.folder / "away")
    assert "was not pushed" in project.operator.night("c1").problems[0]
    away.rename(project.origin)
    project.clone().night("d1")
    project.operator.night()
    assert {"c1", "d1"} <= project.rows().keys()


def test_the_next_night_takes_up_one_that_was_killed(project):
    with project.operator.open_night() as night:
        find(night.begin(), "c1")
    assert signatures(project.operator.night().changes.alarming) == ["c1"]
    assert not list(project.operator.folder.glob(".git/fuzz/*/nights/*/*"))


@pytest.mark.parametrize("tracked", [True, False])
@pytest.mark.parametrize("command", ["commit", "push", "update-ref", "worktree"])
def test_a_night_killed_as_it_lands_is_counted_once(tmp_path, monkeypatch, tracked, command):
    operator, attempt, landing = (project := Project(tmp_path, tracked)).operator, Git.attempt, []

    def killed_after(git, *arguments, **rest):
        done = attempt(git, *arguments, **rest)
        if arguments[0] == "commit":
            landing.append("begun")
        if landing and arguments[0] == command:
            raise KeyboardInterrupt
        return done

    operator.night("c1")
    edit_sheet(operator.folder, "a1" if tracked else "c1", note="mine")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Git, "attempt", killed_after)
        operator.night("c1", "d1")
    assert not operator.night().problems
    rows = project.rows()
    assert (rows["c1"]["hits"], rows["d1"]["case"], rows["a1" if tracked else "c1"]["note"]) == ("2", "d1.json", "mine")


def test_a_broken_shard_is_reported_by_the_merge_even_when_unpacked_flat(project, tmp_path):
    shard = project.clone()
    with shard.open_night(commit=False) as night:
        find(night.begin(), "c1")
    for name in ("corpus", "results"):
        shutil.copytree(shard.folder / name, tmp_path / "shards" / name)
    for folders in ([tmp_path / "shards"], list((tmp_path / "shards").iterdir())):
        assert project.clone().night(shards=folders).problems == ["shards: it did not end"]
    assert project.rows()["c1"]["hits"] == "1"


def test_folders_that_git_does_not_track_are_kept_up_to_date(tmp_path):
    operator = (project := Project(tmp_path, tracked=False)).operator
    operator.night("a1", "b1")
    (operator.folder / "corpus/a1.json").rename(operator.folder / "corpus/renamed.json")
    edit_sheet(operator.folder, "b1", status="reported")
    operator.night()
    operator.git("clean", "-fdx")
    operator.night()
    assert [(row["case"], row["status"]) for row in project.rows().values()] == [
        ("renamed.json", "new"),
        ("b1.json", "reported"),
    ]
    assert (operator.folder / "results/findings.csv").read_text() == project.text("results/findings.csv")


def test_a_checkout_of_the_branch_itself_follows_it(project):
    project.operator.night()
    reviewer, other = project.reviewer(), project.reviewer()
    (other.folder / "NOTES.md").write_text("mine")
    other.commit()
    edit_sheet(reviewer.folder, "a1", note="here")
    assert not reviewer.night("c1").problems
    assert (reviewer.git("status", "--porcelain"), project.rows()["a1"]["note"]) == ("", "here")
    assert (reviewer.folder / "NOTES.md").exists() and (reviewer.folder / "corpus/c1.json").exists()
