"""Writes the table from which an installed package answers `fuzz ops`. Run it whenever results/ is committed."""

from pathlib import Path

from fuzz.api.ops_facts import BUNDLED_FILE, bundled_text, facts_in
from fuzz.store.results import Results

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    (ROOT / "fuzz" / BUNDLED_FILE).write_text(bundled_text(facts_in(Results(ROOT / "results"))))
