"""What is shipped: the wheel, the committed corpus, and the files that every later release must open."""

import re
import shutil
import subprocess
import zipfile

import pandas as pd
import uv
from support import EXAMPLE, ROOT, fuzz, json_lines

from fuzz.api.ops_facts import SHIPPED
from fuzz.case.document import to_text
from fuzz.store.corpus import Corpus


def test_the_wheel_holds_the_page_the_crate_and_the_example(tmp_path):
    subprocess.run([uv.find_uv_bin(), "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    assert wheel.read("fuzz/example.json") == EXAMPLE.read_bytes()
    for name in ("reports/page/index.html", "backends/burn/crate/releases/0.13.2/Cargo.lock", "py.typed", SHIPPED):
        assert f"fuzz/{name}" in wheel.namelist()


def test_the_corpus_and_the_results_match_and_name_no_machine():
    corpus = Corpus(ROOT / "corpus")
    assert not corpus.unreadable
    assert set(pd.read_csv(ROOT / "results/findings.csv")["signature"]) == set(corpus.entries)
    for path in [*ROOT.glob("corpus/*"), *ROOT.glob("results/details/*")]:
        assert not re.search(r"site-packages|/(home|root|tmp|Users)/", path.read_text()), path


def test_files_of_format_1_still_open_whole(tmp_path):
    """Never edit these fixtures: a later format adds a folder of its own."""
    shutil.copytree(ROOT / "tests/released/format-1", tmp_path, dirs_exist_ok=True)
    before = pd.read_csv(tmp_path / "results/findings.csv")
    corpus = Corpus(tmp_path / "corpus")
    assert [to_text(it.case) for it in corpus.entries.values()] == [
        it.path.read_text() for it in corpus.entries.values()
    ]
    assert len(json_lines(fuzz("triage", "--json", cwd=tmp_path, status=0))) == len(before) == len(corpus.entries)
    fuzz("merge", ".", "--corpus", "new/corpus", "--results", "new/results", cwd=tmp_path, status=0)
    fuzz("report", cwd=tmp_path / "new", status=0)
    for path in tmp_path.glob("results/*.csv"):
        old = pd.read_csv(path)
        if path.name == "ops.csv":  # it is derived, and format 1 also blamed the `neg` that only feeds a faulty `neg_`
            old.loc[(old["op"] == "neg") & (old["backend"] == "coreml"), ["status", "findings"]] = "never tried", 0
            old.loc[(old["backend"] == "ttnn") & (old["status"] == "agrees"), "status"] = "runs"  # on the mock
        pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "new/results" / path.name)[old.columns], old)
