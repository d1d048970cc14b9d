"""The rows of `accuracy.csv`, from the measurements in the sweeps' records."""

from collections.abc import Iterable
from pathlib import Path

from fuzz.findings.accuracy import Measurement, latest
from fuzz.store.files import StoreError
from fuzz.store.run_records import RunRecord
from fuzz.store.schema import ACCURACY, TABLES
from fuzz.store.tables import Row, columns_of


def measurements_in(runs: Iterable[RunRecord]) -> list[Measurement]:
    """The runs are oldest first. A sweep of a checkout is left out, since no version names the code that it ran."""
    return latest(measured for run in runs for sweep in run.sweeps if not sweep.build for measured in sweep.accuracy)


def accuracy_rows(runs: Iterable[RunRecord]) -> list[Row]:
    return [{name: _cell(value) for name, value in row.to_json().items()} for row in measurements_in(runs)]


def is_free_for_accuracy(results: Path) -> bool:
    """Whether `accuracy.csv` is ours, empty or missing. Projects that train models often have a file of that name."""
    ours, keys = TABLES[ACCURACY]
    try:
        columns = columns_of(results / f"{ACCURACY}.csv", ours, keys[0])
    except StoreError:
        return False
    return not columns or 2 * len(set(ours).intersection(columns)) > len(ours)


def _cell(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(value)
    return f"{value:.9g}" if isinstance(value, float) else "" if value is None else str(value)
