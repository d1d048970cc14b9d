"""Lets commands that only read `results/` work in a project that keeps its own files there."""

from pathlib import Path

from fuzz.store.files import StoreError
from fuzz.store.ownership import foreign_tables
from fuzz.store.results import Results


def is_foreign(folder: Path) -> bool:
    """Whether the folder belongs to another program.

    A folder with findings is always ours: a damaged table there must stay an error, or a fixed bug could return unseen.
    """
    if (folder / "findings.csv").exists() or (folder / "details").is_dir():
        return False
    try:
        return bool(foreign_tables(Results(folder)))
    except StoreError:  # a table without our columns
        return True
