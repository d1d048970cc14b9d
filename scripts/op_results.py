"""Writes the table from which an installed package answers `fuzz ops`. Run it before a release."""

from pathlib import Path

from fuzz.reports.op_results import BUNDLED_FILE, bundled_text, op_results_in
from fuzz.store.results import Results

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    (ROOT / "fuzz" / BUNDLED_FILE).write_text(bundled_text(op_results_in(Results(ROOT / "results"))))
