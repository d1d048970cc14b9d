"""The stored results from which `fuzz ops NAME` answers."""

from pathlib import Path

from fuzz.api.foreign_results import is_foreign
from fuzz.reports.op_results import OpResults, bundled_results, op_results_in
from fuzz.store.files import StoreError
from fuzz.store.results import Results


def known_results(folder: Path, alone: bool) -> OpResults:
    """The folder's results. Unless `alone` is set, those that the package ships are added."""
    if not (folder / "ops.csv").exists() or is_foreign(folder):
        if alone:
            raise StoreError(f"{folder} holds no results; `fuzz run` makes them")
        return bundled_results()
    results = op_results_in(Results(folder))
    return results if alone else results.over(bundled_results())
