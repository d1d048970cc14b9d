"""Writes the CSV files. They are views of the records, so any of them can be built again."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fuzz.store.files import read_bytes, write_whole
from fuzz.store.report_files import SUMMARY
from fuzz.store.schema import ACCURACY, NUMBERS, TABLES
from fuzz.store.tables import FORMULA_STARTS, Row, columns_of, numbered_rows

_ATTRIBUTES_COMMENT = "# fuzz builds these again from its records, so git may keep the lines of both sides."


def write_view(results: Path, table: str, rows: Sequence[Row]) -> None:
    """Every cell is text, so `NA` and `007` stay as they are. Columns that people added follow ours."""
    path, (columns, keys) = results / f"{table}.csv", TABLES[table]
    if table != "findings" and set(columns_of(path, columns, keys[0])) - {*columns, ""}:  # there they are decisions
        added = _added_cells(path, table)
        rows = [row | added.get(tuple(row[key] for key in keys), {}) for row in rows]
    names = list(dict.fromkeys(itertools.chain(columns, *rows)))
    as_text = functools.cache(_as_text)  # most cells repeat
    spellings = dict.fromkeys(NUMBERS if table == ACCURACY else (), str)  # `-1e+30` is a number, and no formula
    cells = {
        _as_text(name): list(map(spellings.get(name, as_text), [row.get(name, "") for row in rows])) for name in names
    }
    frame = pd.DataFrame(cells, dtype=object)
    write_whole(path, frame.to_csv(index=False, lineterminator="\n"))


def write_attributes(results: Path, owns_accuracy: bool) -> None:
    """Tells git to merge the views by union. A line that the file has for one of them is left as it is.

    It also names views that do not exist yet, so that two clones write the same file whatever they have run.
    """
    path = results / ".gitattributes"
    old = read_bytes(path) if path.exists() else b""
    patterns = {line.split()[0] for line in old.decode(errors="replace").splitlines() if line.strip()}
    views = [*(f"/{table}.csv" for table in TABLES if owns_accuracy or table != ACCURACY), f"/{SUMMARY}"]
    if lines := [f"{view} merge=union" for view in views if view not in patterns]:
        separator = b"\n" if old else b""
        write_whole(path, old + separator + "\n".join([_ATTRIBUTES_COMMENT, *lines, ""]).encode())


def _added_cells(path: Path, table: str) -> dict[tuple[str, ...], Row]:
    """By each row's key. After a merge a key may have two rows, and a filled cell wins over an empty one."""
    (columns, keys), added = TABLES[table], defaultdict[tuple[str, ...], Row](dict)
    for _, row in numbered_rows(path, columns, keys[0]):
        cells = added[tuple(row.get(key, "") for key in keys)]
        cells |= {name: cell or cells.get(name, "") for name, cell in row.items() if name not in columns}
    return added


def _as_text(cell: str) -> str:
    """The apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) and not cell[1:].replace(".", "").isdigit() else cell
