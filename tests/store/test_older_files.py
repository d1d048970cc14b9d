"""Files that a release stored open whole. Never edit the fixtures: a later format adds a folder of its own."""

import json
import shutil

import pandas as pd
import pytest
from nights import edit_sheet, find, git
from support import ROOT, fuzz_here, json_lines

from fuzz.case.document import to_text
from fuzz.store.cells import count_in, times_in
from fuzz.store.corpus import Corpus
from fuzz.store.files import StoreError
from fuzz.store.results import Results
from fuzz.store.shards import Shard

RELEASED = ROOT / "tests/released"
EXAMPLE = "coreml-shape-fuse_elementwise_to_batchnorm-mul+add"
each_format = pytest.mark.parametrize("release", ["format-1", "format-2"])


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RELEASED / "format-2", tmp_path / "project")


@each_format
@pytest.mark.parametrize("command", [("report",), ("merge", ".", "--corpus", "new/corpus", "--results", "new/results")])
def test_every_cell_and_file_survives(tmp_path, release, command):
    shutil.copytree(RELEASED / release, tmp_path, dirs_exist_ok=True)
    corpus = Corpus(tmp_path / "corpus")
    assert all(to_text(entry.case) == entry.path.read_text() for entry in corpus.entries.values())
    assert len(json_lines(fuzz_here("triage", "--json", cwd=tmp_path, status=0))) == len(corpus.entries)
    fuzz_here(*command, cwd=tmp_path, status=0)

    after = tmp_path / "new" if command[0] == "merge" else tmp_path
    for name, data in files_in(RELEASED / release).items():
        if name.suffix == ".csv":
            old = read(RELEASED / release / name)
            old = corrected(release, old) if name.stem == "ops" else old
            pd.testing.assert_frame_equal(read(after / name)[old.columns], old, obj=name.name)
        elif name.parent.name != "decisions":  # a copy of those is one file; the sheet shows that they are all there
            assert (after / name).read_bytes() == data


def corrected(release, ops):
    """A pass on a mock is not `agrees`. Format 1 also blamed the `neg` that only feeds a faulty `neg_`."""
    on_mock = read(RELEASED / release / "results/runs.csv").query("evidence == 'mock'")["backend"]
    ops.loc[ops["backend"].isin(on_mock) & (ops["status"] == "agrees"), "status"] = "runs"
    if release == "format-1":
        ops.loc[(ops["op"] == "neg") & (ops["backend"] == "coreml"), ["status", "findings"]] = "never tried", "0"
    return ops


@each_format
def test_two_clones_convert_to_the_same_bytes_and_only_once(tmp_path, release):
    for name in ("one", "two"):
        clone = shutil.copytree(RELEASED / release, tmp_path / name, copy_function=shutil.copy)
        edit_sheet(clone, EXAMPLE, **({"status": "reported"} if release == "format-1" else {}))
        Results(clone / "results").update()
    converted = files_in(tmp_path / "one")
    Results(tmp_path / "one/results").update()
    assert converted == files_in(tmp_path / "two") == files_in(tmp_path / "one")


def test_a_branch_in_the_old_form_that_arrives_later_counts_nothing_twice(folder):
    hits = int(Results(folder / "results").current()[EXAMPLE]["hits"])
    git(folder, "init", "--quiet", "--template=", "--initial-branch", "main")
    git(folder, "add", ".")
    git(folder, "commit", "--message", "Old form")
    git(folder, "checkout", "--quiet", "-b", "old")
    late = {"run": "20261231T000000Z-00000000", "started": "2026-12-31T00:00:00Z", "signature": EXAMPLE, "hits": "5"}
    for name in ("runs", "sightings"):
        table = read(folder / f"results/{name}.csv")
        row = table.iloc[0].to_dict() | {column: late[column] for column in late if column in table}
        pd.concat([table, pd.DataFrame([row])]).to_csv(folder / f"results/{name}.csv", index=False)
    git(folder, "commit", "--all", "--message", "An old night")
    git(folder, "checkout", "--quiet", "main")
    find(Shard.at(folder), "a1").update()
    git(folder, "add", ".")
    git(folder, "commit", "--message", "New form")
    git(folder, "merge", "--no-edit", "old")

    for _ in range(2):
        rows = Results(folder / "results").update()
        assert (rows[EXAMPLE]["hits"], rows["a1"]["hits"]) == (str(hits + 5), "1")
    for name, added in (("runs", 2), ("history", 0), ("runtime", 0)):
        assert len(read(folder / f"results/{name}.csv")) == len(read(RELEASED / f"format-2/results/{name}.csv")) + added


def test_the_counts_of_an_old_run_that_was_killed_are_kept(folder):
    hits = int(Results(folder / "results").current()[EXAMPLE]["hits"])
    run = {"run": "20261231T000000Z-00000000", "started": "2026-12-31T00:00:00Z", "backend": "coreml", "cases": 9}
    (folder / "results/running").mkdir()
    progress = {"runs": [run], "sightings": [{"run": run["run"], "signature": EXAMPLE, "hits": 2}], "ops": []}
    (folder / f"results/running/{run['run']}.json").write_text(json.dumps(progress))
    assert [Results(folder / "results").update()[EXAMPLE]["hits"] for _ in range(2)] == [str(hits + 2)] * 2


@each_format
def test_a_lone_sheet_opens_and_merges(tmp_path, release):
    (tmp_path / "results").mkdir()
    old = read(shutil.copy(RELEASED / release / "results/findings.csv", tmp_path / "results"))
    fuzz_here("merge", ".", "--results", "new", cwd=tmp_path, status=0)
    fuzz_here("report", cwd=tmp_path, status=0)
    told = [column for column in old if column not in ("on_runtime", "decision_conflict", "decision_stamp")]
    for path in ("results/findings.csv", "new/findings.csv"):
        pd.testing.assert_frame_equal(read(tmp_path / path)[told], old[told])


def test_runs_that_a_spreadsheet_saved_keep_their_counts_and_their_order(folder):
    clean, path = Results(folder / "results").table("runs"), folder / "results/runs.csv"
    sheet = read(path).assign(cases=lambda runs: [f"{int(count):,}" for count in runs["cases"]])
    for column in ("started", "finished"):
        sheet[column] = pd.to_datetime(sheet[column]).dt.strftime("%-m/%-d/%Y %-I:%M:%S %p")
    sheet[::-1].to_csv(path, index=False)
    assert sheet["cases"].str.contains(",").any()
    assert Results(folder / "results").table("runs") == clean


@pytest.mark.parametrize(
    ("table", "column", "cell", "cause"),
    [
        ("runs", "cases", "many", "not a number"),
        ("sightings", "hits", "2.5", "not a whole number"),
        ("history", "recorded", "01/02/2026 10:00", "either of two days"),
        ("runs", "finished", "#####", "not a time"),
    ],
)
def test_a_cell_that_cannot_be_read_is_refused_by_name(folder, table, column, cell, cause):
    path = folder / f"results/{table}.csv"
    read(path).assign(**{column: cell}).to_csv(path, index=False)
    before, error = files_in(folder), fuzz_here("report", cwd=folder, status=2).stderr
    assert f'results/{table}.csv, row 2: {column} is "{cell}"' in error and cause in error
    assert files_in(folder) == before


def test_a_row_of_totals_is_no_run(folder):
    with (folder / "results/runs.csv").open("a") as file:
        file.write("Total,,,,,,,84479\n")
    assert "runs.csv, row 9: this is not one of our rows" in fuzz_here("report", cwd=folder, status=2).stderr


@pytest.mark.parametrize(
    "cell", ["1234", "1,234", "1.234", "1 234", "1\u202f234", "1'234", "1234.0", "1.234,00", " 1,234.0"]
)
def test_a_count_reads_in_every_spelling(cell):
    assert count_in(cell, "cases") == 1234


@pytest.mark.parametrize("cell", ["12,34", "1.2E+03", "-5", "1,2345", "0,234"])
def test_a_count_that_may_have_lost_digits_is_refused(cell):
    with pytest.raises(StoreError):
        count_in(cell, "cases")


@pytest.mark.parametrize(
    "cell", ["2026-01-31 09:00", "31.01.2026 09:00", "1/31/2026 9:00 AM", "2026-01-31T10:00+01:00"]
)
def test_a_time_reads_in_every_spelling(cell):
    assert times_in(cell) == ["2026-01-31T09:00:00Z"]
