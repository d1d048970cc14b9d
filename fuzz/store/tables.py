"""CSV files: written plainly, and read back however a spreadsheet saved them."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from fuzz.store.files import StoreError, read_bytes, write_whole

Row = dict[str, str]

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_CONFLICT_MARKS = ("<<<<<<<", ">>>>>>>")
_HEADER_WITHIN = 50  # lines; above the header there may be a title, a date or Excel's `sep=`


def read_table(path: Path, ours: Sequence[str], key: str) -> list[Row]:
    return [row for _, row in numbered_rows(path, ours, key)]


def numbered_rows(path: Path, ours: Sequence[str], key: str) -> Iterator[tuple[int, Row]]:
    """Each row with its number in a spreadsheet. A missing file has none.

    `ours` are the columns that we write, and `key` one that the file must have.
    """
    text = _text(path)
    if not text.strip():
        return
    file = io.StringIO(text, newline="")
    above, delimiter = _find_header(path, [file.readline() for _ in range(_HEADER_WITHIN)], ours, key)
    file.seek(0)
    for _ in range(above):
        file.readline()
    lines, escaped = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True), "'" in text
    try:
        names = [_spelled_as(name, ours) for name in next(lines)]
        if repeated := next((name for name in names if name and names.count(name) > 1), None):
            raise StoreError(f'{path} has two columns "{repeated}"; rename one')
        width = len(names) if all(names) else None
        for number, cells in enumerate(lines, above + 2):
            if not "".join(cells).strip():
                continue
            if cells[0].startswith(_CONFLICT_MARKS):
                raise StoreError(f"{path}, row {number}: a merge conflict is not resolved")
            cells = list(map(_unquoted, cells)) if escaped else cells
            yield number, dict(zip(names, cells, strict=True)) if len(cells) == width else _ragged(names, cells)
    except csv.Error as error:
        raise StoreError(f"{path} is not valid CSV ({error}); mend it or restore it from git") from None


def columns_of(path: Path, ours: Sequence[str], key: str) -> list[str]:
    """The names in its header. A missing or empty file has none."""
    lines = _text(path).split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
    if not "".join(lines).strip():
        return []
    above, delimiter = _find_header(path, lines, ours, key)
    return [_spelled_as(name.strip().strip('"'), ours) for name in lines[above].split(delimiter)]


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Columns that people added follow ours."""
    rows = list(rows)
    names = list(dict.fromkeys([*columns, *(name for row in rows for name in row)]))
    write_whole(path, _lines(names, [dict(zip(names, names, strict=True)), *rows]))


def append_rows(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bool:
    """Only to a file that is as we write it; says whether it was."""
    rows, text = list(rows), _text(path)
    plain = text.startswith(",".join(columns) + "\n") and text.endswith("\n")
    if plain := plain and all(row.keys() <= set(columns) for row in rows):
        write_whole(path, text + _lines(columns, rows))
    return plain


def whole_number(cell: str) -> int:
    try:
        return int(float(cell.replace(",", ".") or 0))
    except (ValueError, OverflowError):
        return 0


def _text(path: Path) -> str:
    """A legacy code page is refused: nothing in a file says which one it is, and a wrong guess garbles it for good."""
    try:
        data = read_bytes(path) if os.path.lexists(path) else b""
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise StoreError(f'{path}, line {line}: the text is not UTF-8; save the file as "CSV UTF-8"') from None


def _find_header(path: Path, lines: Sequence[str], ours: Sequence[str], key: str) -> tuple[int, str]:
    """How many lines are above the one that names most of our columns, and its delimiter."""
    found = []
    for place, line in enumerate(lines):
        if line.startswith(_CONFLICT_MARKS):
            raise StoreError(f"{path}, row {place + 1}: a merge conflict is not resolved")
        for delimiter in ",;\t|":
            names = {_spelled_as(cell.strip().strip('"'), ours) for cell in line.split(delimiter)}
            if key in names:
                found.append((len(names.intersection(ours)), place, delimiter))
    if not found:
        raise StoreError(f'{path} has no column "{key}"; mend its header or restore it from git')
    return max(found, key=lambda each: each[0])[1:]


def _ragged(names: Sequence[str], cells: Sequence[str]) -> Row:
    """A cell without a heading is kept under one that we make up."""
    headed = [*names, *[""] * (len(cells) - len(names))]
    filled = (
        (name or f"column {place}", cell) for place, (name, cell) in enumerate(zip(headed, cells, strict=False), 1)
    )
    return dict.fromkeys(filter(None, names), "") | {name: cell for name, cell in filled if cell}


def _lines(names: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(
        [_as_text(str(row.get(name, ""))) for name in names] for row in rows
    )
    return text.getvalue()


def _spelled_as(name: str, ours: Sequence[str]) -> str:
    """`First Seen` is our `first_seen`. People's own columns keep their spelling."""
    plain = "_".join(name.lower().split())
    return plain if plain in ours else _unquoted(name.strip())


def _as_text(cell: str) -> str:
    """The apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) and not cell[1:].replace(".", "").isdigit() else cell


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA_STARTS) else cell
