"""A decision belongs to a cause. Here a signature's first letter is its family."""

import shutil

import pandas as pd
import pytest
from nights import edit_sheet, find
from support import ROOT, fuzz, fuzz_here, json_lines

from fuzz.reports.cause_report import for_cause
from fuzz.store import derive
from fuzz.store.changes import between, causes_in
from fuzz.store.corpus import Corpus
from fuzz.store.files import StoreError
from fuzz.store.merge import merge_shards
from fuzz.store.results import Results
from fuzz.store.shards import Shard
from fuzz.store.triage import Triage


@pytest.fixture
def results(tmp_path):
    found = find(Shard.at(tmp_path), "a1", "a2", "b1")
    found.update()
    return found


def column(results, name):
    return {signature: row[name] for signature, row in Results(results.folder).update().items()}


@pytest.fixture
def regroup(monkeypatch):
    """Stands for a better rule of grouping."""

    def move(**moved):
        monkeypatch.setattr(derive, "cause_names", lambda details, *_: {name: name[0] for name in details} | moved)

    return move


@pytest.mark.parametrize("by", ["triage", "sheet"])
def test_a_new_signature_inherits_and_regrouping_loses_nothing(results, tmp_path, regroup, by):
    if by == "triage":
        Triage(results).decide(["a1"], {"status": "wontfix"})
    else:
        edit_sheet(tmp_path, "a1", status="WONT_FIX")
    find(Shard.at(tmp_path), "a3")
    assert column(results, "status") == {"a1": "wontfix", "a2": "wontfix", "a3": "wontfix", "b1": "new"}
    regroup(a2="c")
    Triage(Results(results.folder)).decide(["a1"], {"status": "reported"})
    assert column(results, "status") == {"a1": "reported", "a2": "wontfix", "a3": "reported", "b1": "new"}
    regroup(a2="a")
    assert column(results, "status")["a2"] == "wontfix"
    assert all(word in column(results, "decision_conflict")["a3"] for word in ("wontfix", "reported"))


@pytest.mark.parametrize("by", ["triage", "sheet"])
def test_a_link_stays_with_the_signatures_that_it_was_given_for(results, tmp_path, by):
    for signature in ("a1", "a2"):
        if by == "triage":
            Triage(Results(results.folder)).decide([signature], {"link": f"for {signature}"})
        else:
            edit_sheet(tmp_path, signature, link=f"for {signature}")
            results.update()
    find(Shard.at(tmp_path), "a3")
    assert column(results, "link") == {"a1": "for a1", "a2": "for a2", "a3": "", "b1": ""}
    assert not any(column(results, "decision_conflict").values())


def test_a_report_is_not_called_reported_for_another_findings_link():
    report = for_cause("# Title\nBody", "Title", [], ["", "https://example.org/1"])
    assert "Already reported" not in report and "https://example.org/1" in report.partition("## Related reports")[2]


def test_joins_and_splits_last_and_the_later_one_counts(results, tmp_path):
    triage = Triage(results)
    triage.decide(["b1"], {"status": "reported"})
    triage.join(["a1", "b1"])
    assert {row["status"] for row in triage.rows.values()} == {"reported"}
    triage.split(["a2"])
    find(Shard.at(tmp_path), "b2")
    family = column(results, "family")
    assert family["a1"] == family["b1"] == family["b2"] != family["a2"]
    assert column(results, "status")["a2"] == "reported"
    Triage(Results(results.folder)).join(["a2", "b2"])
    assert len(set(column(results, "family").values())) == 1


def test_an_old_copy_of_the_sheet_undoes_nothing_but_an_edit_does(results, tmp_path):
    path, old = results.folder / "findings.csv", (results.folder / "findings.csv").read_text()
    Triage(results).decide(["b1"], {"status": "wontfix", "note": "mine"})
    path.write_text(old)
    assert column(results, "status")["b1"] == "wontfix"
    edit_sheet(tmp_path, "b1", status="new", owner="team")
    assert [column(results, name)["b1"] for name in ("status", "note", "owner")] == ["new", "mine", "team"]
    pd.read_csv(path).drop(columns="owner").to_csv(path, index=False)
    assert not results.update()["b1"].get("owner")


def test_the_released_sheets_decisions_stay_with_their_rows(tmp_path):
    shutil.copytree(ROOT / "tests/released/format-1", tmp_path, dirs_exist_ok=True)
    results = Results(tmp_path / "results")
    first, second, *_ = results.findings()
    edit_sheet(tmp_path, first, status="duplicate", note="one")
    edit_sheet(tmp_path, second, status="reported", link="https://example.invalid/1")
    results.update()
    Triage(results).join([first, second])
    merge_shards([tmp_path], tmp_path / "new/corpus", tmp_path / "new/results")
    rows = Results(tmp_path / "new/results").findings()
    assert (rows[first]["status"], rows[first]["note"], rows[second]["status"]) == ("duplicate", "one", "reported")


@pytest.mark.parametrize(
    ("before", "after", "counts", "alarming"),
    [
        ("a1", "a1 a2 b1 b2", (1, 0, 0, 1), ["b1", "b2"]),
        ("a1 a2", "a1:fixed a2", (0, 0, 0, 1), []),
        ("a1 a2:fixed", "a1:fixed a2:fixed", (0, 0, 1, 0), []),
        ("a1 a2:fixed", "a1 a2:regressed", (0, 0, 0, 1), []),
        ("a1:fixed", "a1:regressed", (0, 1, 0, 0), ["a1"]),
        ("a1:fixed", "a1:fixed a2", (0, 1, 0, 0), ["a2"]),
    ],
)
def test_only_a_new_or_returned_cause_is_alarming(before, after, counts, alarming):
    def rows(text):
        states = {word[:2]: word[3:] or "failing" for word in text.split()}
        rest = {"outcome": "value", "status": "new"}
        return {key: {"signature": key, "family": key[0], "state": state} | rest for key, state in states.items()}

    changes = between(rows(before), rows(after))
    assert tuple(map(causes_in, (changes.new, changes.regressed, changes.fixed, changes.known))) == counts
    assert [row["signature"] for row in changes.alarming] == alarming


def test_a_renamed_case_is_followed(results, tmp_path):
    (tmp_path / "corpus/sub").mkdir()
    (tmp_path / "corpus/b1.json").rename(renamed := tmp_path / "corpus/sub/mine.json")
    assert Triage(results).named([str(renamed)]) == ["b1"]
    results.follow(Corpus(tmp_path / "corpus"))
    assert column(results, "case")["b1"] == "sub/mine.json"


def test_a_cause_keeps_its_name_after_it_has_joined_another(results):
    Triage(results).join(["a1", "b1"])
    assert Triage(Results(results.folder)).named(["b"]) == ["b1"]
    assert Triage(Results(results.folder)).named(["a"]) == ["a1", "a2", "b1"]


def test_a_name_that_means_nothing_stops_the_whole_decision(results):
    with pytest.raises(StoreError, match='no finding or cause is called "z"'):
        Triage(results).named(["a1", "z"])


def test_the_list_has_one_page_of_one_backend_unless_more_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("fuzz.cli.triage._PAGE", 1)
    (backend,) = {row["backend"] for row in find(Shard.at(tmp_path), "a1", "b1").update().values()}

    def listed(*flags, status=0):
        done = fuzz_here("triage", *flags, cwd=tmp_path, status=status)
        return done.stdout + done.stderr

    assert (listed().count("failing"), listed("--all").count("failing")) == (1, 2)
    assert "These are the first 1" in listed("--backend", backend)
    assert len(listed("--json", "--backend", backend).splitlines()) == 2
    assert "0 causes" in listed("--backend", "burn")
    assert "not the name of a backend" in listed("--backend", "corml", status=2)


def test_the_command_takes_families_and_several_names(results, tmp_path):
    fuzz(
        "triage",
        column(results, "family")["a1"],
        "corpus/b1.json",
        "--join",
        "--status",
        "Won't fix",
        cwd=tmp_path,
        status=0,
    )
    rows = json_lines(fuzz("triage", "--json", cwd=tmp_path, status=0))
    assert [(row["family"], row["status"]) for row in rows] == [(rows[0]["family"], "wontfix")] * 3
