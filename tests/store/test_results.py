import pandas as pd
import pytest

from fuzz.reports.markdown import code
from fuzz.store.corpus import Corpus
from fuzz.store.files import StoreError, file_for
from fuzz.store.lifecycle import next_state
from fuzz.store.merge import merge_shards
from fuzz.store.results import Results
from fuzz.store.triage import Triage


def decide(results, signature, decision):
    triage = Triage(results)
    triage.decide([signature], decision)
    return triage.rows[signature]


def test_a_run_keeps_decisions_and_adds_hits(store, tmp_path):
    decide(store(tmp_path, 1, a="error"), "a", {"status": "reported", "note": "mine"})
    results = store(tmp_path, 2, a="error", b="value")
    row = results.findings()["a"]
    assert (row["status"], row["note"], row["hits"], row["last_seen"][:10]) == ("reported", "mine", "4", "2026-01-02")
    assert [row["signature"] for row in Triage(results).ranked()] == ["b", "a"]


@pytest.mark.parametrize(("sep", "encoding"), [(";", "utf-8-sig"), ("\t", "utf-16")])
def test_a_file_saved_by_a_spreadsheet_loses_nothing(store, tmp_path, sep, encoding):
    path = store(tmp_path, 1, a="error").folder / "findings.csv"
    sheet = pd.read_csv(path).assign(status="WontFix", note="é; a\nb", owner="team", first_seen="01/01/2026 00:00")
    sheet[sheet.columns[::-1]].to_csv(path, sep=sep, encoding=encoding, index=False, lineterminator="\r\n")
    store(tmp_path, 2, b="value")
    row = pd.read_csv(path).iloc[0]
    assert (row["status"], row["note"], row["owner"]) == ("wontfix", "é; a\nb", "team")
    assert row["first_seen"] == "2026-01-01T00:00:00Z"


@pytest.mark.parametrize("above", ["\n", "Findings, by signature\n,,\n", "sep=;\r\n", 'The "big list;;\n\n'])
def test_a_title_above_the_header_reads_like_a_clean_file(store, tmp_path, above):
    results = store(tmp_path, 1, a="error")
    clean = results.findings()
    for path in results.folder.glob("*.csv"):
        path.write_text(above + path.read_text())
    assert results.findings() == results.update() == clean


@pytest.mark.parametrize(("note", "encoding"), [("\u043e\u0448\u0438\u0431\u043a\u0430", "cp1251"), ("é", "cp1252")])
def test_a_legacy_code_page_is_refused_by_name_and_left_alone(store, tmp_path, note, encoding):
    results, data = store(tmp_path, 1, a="error"), f"signature,note\na,{note}\n".encode(encoding)
    (results.folder / "findings.csv").write_bytes(data)
    with pytest.raises(StoreError, match=r"findings\.csv, line 2: the text is not UTF-8"):
        results.update()
    assert (results.folder / "findings.csv").read_bytes() == data


def test_a_header_may_be_retyped(store, tmp_path):
    results = store(tmp_path, 1, a="error")
    (results.folder / "findings.csv").write_text('Signature, Note, First Seen\n  \na, "one, two", 2026\n')
    row = results.findings()["a"]
    assert (row["note"], row["first_seen"]) == ("one, two", "2026")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("signature,note\n<<<<<<< ours\n", "row 2: a merge conflict is half resolved"),
        ("signature,hits\na,2\nTotal,2\n", 'row 3 .*"Total" is not a finding'),
        ("Findings\n\nsignature,status\na,later\n", r'row 4 \(a\): a status is one of .* not "later"'),
        ("signature,note,Note\na,mine,yours\n", 'two columns "note"'),
    ],
)
def test_a_broken_table_stops_a_run_before_it_changes_anything(store, tmp_path, text, cause):
    folder = store(tmp_path, 1, a="error").folder
    (folder / "findings.csv").write_text(text)
    with pytest.raises(StoreError, match=cause):
        store(tmp_path, 2, b="value")
    assert len(pd.read_csv(folder / "runs.csv")) == 1


def test_text_stays_text_in_a_cell_and_in_markdown(store, tmp_path):
    results = store(tmp_path, 1, a="error")
    assert decide(results, "a", {"note": "=1+1"})["note"] == "=1+1"
    assert pd.read_csv(results.folder / "findings.csv")["note"][0] == "'=1+1"
    assert code("a `b`\n@c") == "`` a `b` @c ``"


def test_a_signature_cannot_lead_out_of_its_folder(tmp_path):
    with pytest.raises(StoreError):
        file_for(tmp_path, "../outside")


def test_merging_keeps_the_smaller_case_and_decisions_and_counts_once(store, tmp_path):
    store(tmp_path / "one", 1, steps=3, a="error")
    decide(store(tmp_path / "two", 2, a="error", b="value"), "a", {"status": "wontfix"})
    for _ in range(2):
        merge_shards([tmp_path / "one", tmp_path / "two"], tmp_path / "corpus", tmp_path / "results")
    row = Results(tmp_path / "results").findings()["a"]
    assert (row["hits"], row["status"], row["steps"]) == ("4", "wontfix", "1")
    assert {key: len(entry.case.steps) for key, entry in Corpus(tmp_path / "corpus").entries.items()} == {
        "a": 1,
        "b": 1,
    }


FIXED = [{"state": "fixed", "version": "9.1"}]
UPSTREAM = [{"state": "fixed", "version": "9.0+checkout"}]


@pytest.mark.parametrize(
    ("history", "fails", "version", "evidence", "state"),
    [
        ([], False, "9.1", "runtime", "fixed"),
        ([], False, "9.1", "interpreter", None),
        ([], False, "8.3", "runtime", None),
        ([], True, "9.1", "runtime", None),
        (FIXED, True, "9.0", "runtime", None),
        (FIXED, True, "9.1", "runtime", "regressed"),
        (FIXED, False, "9.2", "runtime", None),
        (UPSTREAM, True, "9.0", "runtime", None),
        (UPSTREAM, True, "9.0+checkout", "runtime", "regressed"),
        (UPSTREAM, False, "9.1.dev1+checkout", "runtime", None),
        (UPSTREAM, False, "8.3", "runtime", None),
        (UPSTREAM, False, "9.1", "runtime", "fixed"),
    ],
)
def test_a_findings_life(history, fails, version, evidence, state):
    assert next_state(history, {"version": "9.0", "evidence": "runtime"}, fails, version, evidence) == state
