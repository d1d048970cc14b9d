"""Writes the table from which an installed package answers `fuzz ops`. Run it whenever results/ is committed."""

from pathlib import Path

from fuzz.api.ops_facts import SHIPPED, facts_in, shipped_text
from fuzz.store.results import Results

ROOT = Path(__file__).resolve().parent.parent

if __name__ == "__main__":
    (ROOT / "fuzz" / SHIPPED).write_text(shipped_text(facts_in(Results(ROOT / "results"))))
