"""CSV files: written plainly, and read back however a spreadsheet saved them."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fuzz.store.files import StoreError, write_whole

Row = dict[str, str]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def read_table(path: Path, ours: Sequence[str], key: str) -> list[Row]:
    """`ours` are the columns that we write, and `key` one that the file must have. A missing file has no rows."""
    try:
        text = _decoded(path.read_bytes())
    except FileNotFoundError:
        return []
    except OSError as error:
        raise StoreError(f"cannot read {path}: {error.strerror}") from None
    if text.startswith("sep="):
        text = text.partition("\n")[2]
    if not text.strip():
        return []
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    try:
        file = io.StringIO(text, newline="")
        header, *lines = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
    except csv.Error as error:
        raise StoreError(f"{path} is not valid CSV ({error}); mend it or restore it from git") from None
    names = [_spelled_as(name, ours) for name in header]
    if key not in names:
        raise StoreError(f'{path} has no column "{key}"; mend its first line or restore it from git')
    if repeated := next((name for name in names if name and names.count(name) > 1), None):
        raise StoreError(f'{path} has two columns "{repeated}"; rename one')
    rows = []
    for number, cells in enumerate(lines, 2):
        if not "".join(cells).strip():
            continue
        if cells[0].startswith(("<<<<<<<", ">>>>>>>")):
            raise StoreError(f"{path}, row {number}: a merge conflict is not resolved")
        columns = [name or f"column {index + 1}" for index, name in enumerate(names + [""] * (len(cells) - len(names)))]
        row = dict.fromkeys(filter(None, names), "")
        rows.append(row | {name: _unquoted(cell) for name, cell in zip(columns, cells, strict=False) if cell})
    return rows


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Columns that people added follow ours."""
    rows = list(rows)
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(names)
    writer.writerows([_as_text(str(row.get(name, ""))) for name in names] for row in rows)
    write_whole(path, text.getvalue())


def whole_number(cell: str) -> int:
    try:
        return int(float(cell.replace(",", ".") or 0))
    except (ValueError, OverflowError):
        return 0


def _spelled_as(name: str, ours: Sequence[str]) -> str:
    """`First Seen` is our `first_seen`. People's own columns keep their spelling."""
    plain = "_".join(name.lower().split())
    return plain if plain in ours else name.strip()


def _decoded(data: bytes) -> str:
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")  # Excel's "CSV" on a western system


def _as_text(cell: str) -> str:
    """The apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) and not cell[1:].replace(".", "").isdigit() else cell


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
