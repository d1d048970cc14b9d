"""What is shipped: the wheel, the committed corpus, and the files that every later release must open."""

import re
import subprocess
import zipfile

import pandas as pd
import uv
from support import EXAMPLE, ROOT, only_with_all

from fuzz.reports.op_results import BUNDLED_FILE
from fuzz.store.corpus import Corpus


@only_with_all
def test_the_wheel_holds_the_page_the_crate_and_the_example(tmp_path):
    subprocess.run([uv.find_uv_bin(), "build", "--quiet", "--wheel", "--out-dir", tmp_path, ROOT], check=True)
    wheel = zipfile.ZipFile(next(tmp_path.glob("*.whl")))
    assert wheel.read("fuzz/example.json") == EXAMPLE.read_bytes()
    for name in ("reports/page/index.html", "backends/burn/crate/releases/0.13.2/Cargo.lock", "py.typed", BUNDLED_FILE):
        assert f"fuzz/{name}" in wheel.namelist()


def test_the_corpus_and_the_results_match_and_name_no_machine():
    corpus = Corpus(ROOT / "corpus")
    assert not corpus.unreadable
    assert set(pd.read_csv(ROOT / "results/findings.csv")["signature"]) == set(corpus.entries)
    for path in [*ROOT.glob("corpus/*"), *ROOT.glob("results/details/**/*.json")]:
        assert not re.search(r"site-packages|/(home|root|tmp|Users)/", path.read_text()), path
