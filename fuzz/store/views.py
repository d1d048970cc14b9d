"""Writes the CSV files. They are views of the records, so any of them can be built again."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from fuzz.store.files import read_bytes, write_whole
from fuzz.store.report_files import SUMMARY
from fuzz.store.schema import TABLES
from fuzz.store.tables import FORMULA_STARTS, Row, columns_of, numbered_rows

_ATTRIBUTES_COMMENT = "# fuzz builds these again from its records, so git may keep the lines of both sides."


def write_view(results: Path, table: str, rows: Sequence[Row]) -> None:
    """Every cell is text, so `NA` and `007` stay as they are. Columns that people added follow ours."""
    path, (columns, keys) = results / f"{table}.csv", TABLES[table]
    frame = pd.DataFrame(rows, dtype=object)
    frame = frame.reindex(columns=list(dict.fromkeys([*columns, *frame.columns]))).astype(object)
    if table != "findings" and set(columns_of(path, columns, keys[0])) - {*columns, ""}:  # there they are decisions
        frame = frame.merge(_added_columns(path, table), on=list(keys), how="left")
    frame = frame.fillna("").rename(columns=_as_text)
    frame = frame.apply(lambda column: column.map({cell: _as_text(cell) for cell in column.unique()}))
    write_whole(path, frame.to_csv(index=False, lineterminator="\n"))


def write_attributes(results: Path) -> None:
    """Tells git to merge the views by union. A line that the file has for one of them is left as it is."""
    path = results / ".gitattributes"
    old = read_bytes(path) if path.exists() else b""
    patterns = {line.split()[0] for line in old.decode(errors="replace").splitlines() if line.strip()}
    views = [*(f"/{table}.csv" for table in TABLES), f"/{SUMMARY}"]
    if lines := [f"{view} merge=union" for view in views if view not in patterns]:
        separator = b"\n" if old else b""
        write_whole(path, old + separator + "\n".join([_ATTRIBUTES_COMMENT, *lines, ""]).encode())


def _added_columns(path: Path, table: str) -> pd.DataFrame:
    columns, keys = TABLES[table]
    old = pd.DataFrame([row for _, row in numbered_rows(path, columns, keys[0])], dtype=object)
    added = [name for name in old.columns if name not in columns]
    return old.reindex(columns=[*keys, *added]).astype(object).groupby(list(keys), as_index=False, dropna=False).last()


def _as_text(cell: str) -> str:
    """The apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(FORMULA_STARTS) and not cell[1:].replace(".", "").isdigit() else cell
