"""Reads a CSV file however a spreadsheet saved it, or git merged it."""

import csv
import io
import json
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from fuzz.store.files import StoreError, read_bytes
from fuzz.store.merged_text import sides_of

Row = dict[str, str]

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_DELIMITERS = ",;\t|"
_CONFLICT_MARKS = ("<<<<<<<", ">>>>>>>")
_HEADER_WITHIN = 50  # lines; above the header there may be a title, a date or Excel's `sep=`


def numbered_rows(
    path: Path, ours: Sequence[str], key: str, repair: Callable[[list[str]], list[str]] = list
) -> Iterator[tuple[int, Row]]:
    """Each row with its number in a spreadsheet. A missing file has none, and a merged one has those of both sides.

    `ours` are the columns that we write, and `key` one that the file must have. `repair` gets the file's lines first.
    """
    for text in sides_of(_text(path)):
        lines = repair(io.StringIO(text, newline="").readlines())
        if not "".join(lines).strip():
            continue
        first, delimiter = _find_header(path, lines[:_HEADER_WITHIN], ours, key)
        headers = dict(sorted(({first: delimiter} | _full_headers(lines, ours, key)).items()))
        for start, end in zip(headers, [*list(headers)[1:], len(lines)], strict=True):
            yield from _rows_under_header(path, lines[start:end], headers[start], ours, start + 2)


def _rows_under_header(
    path: Path, lines: Sequence[str], delimiter: str, ours: Sequence[str], first_number: int
) -> Iterator[tuple[int, Row]]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        names = [_spelled_as(name, ours) for name in next(reader)]
        if repeated := next((name for name in names if name and names.count(name) > 1), None):
            raise StoreError(f'{path} has two columns "{repeated}"; rename one')
        width = len(names) if all(names) else None
        for number, cells in enumerate(reader, first_number):
            if not "".join(cells).strip():
                continue
            if cells[0].startswith(_CONFLICT_MARKS):
                raise StoreError(f"{path}, row {number}: a merge conflict is half resolved; remove its other marks")
            cells = list(map(_unquoted, cells))
            yield number, dict(zip(names, cells, strict=True)) if len(cells) == width else _ragged(names, cells)
    except csv.Error as error:
        raise StoreError(f"{path} is not valid CSV ({error}); fix it or restore it from git") from None


def columns_of(path: Path, ours: Sequence[str], key: str) -> list[str]:
    """The names in its header. A missing or empty file has none."""
    lines = sides_of(_text(path))[0].split("\n", _HEADER_WITHIN)[:_HEADER_WITHIN]
    if not "".join(lines).strip():
        return []
    above, delimiter = _find_header(path, lines, ours, key)
    return _names_in(lines[above], delimiter, ours)


def _text(path: Path) -> str:
    """A legacy code page is refused: nothing in a file says which one it is, and a wrong guess garbles it for good."""
    try:
        data = read_bytes(path) if os.path.lexists(path) else b""
        return data.decode(json.detect_encoding(data)).replace("\n\ufeff", "\n")  # a merge may move that mark
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise StoreError(f'{path}, line {line}: the text is not UTF-8; save the file as "CSV UTF-8"') from None


def _find_header(path: Path, lines: Sequence[str], ours: Sequence[str], key: str) -> tuple[int, str]:
    """How many lines are above the one that names most of our columns, and its delimiter."""
    found = [
        (len(set(names).intersection(ours)), index, delimiter)
        for index, line in enumerate(lines)
        for delimiter in _DELIMITERS
        if key in (names := _names_in(line, delimiter, ours))
    ]
    if not found:
        raise StoreError(f'{path} has no column "{key}"; fix its header or restore it from git')
    return max(found, key=lambda header: header[0])[1:]


def _full_headers(lines: Sequence[str], ours: Sequence[str], key: str) -> dict[int, str]:
    """Each one's delimiter, by its line. If one side of a merge changed every line, both sides' headers are there."""
    return {
        index: delimiter
        for index, line in enumerate(lines)
        if key in line.lower() and ours[1] in line.lower()
        for delimiter in _DELIMITERS
        if 2 * len(set(_names_in(line, delimiter, ours)).intersection(ours)) > len(ours)
    }


def _names_in(header: str, delimiter: str, ours: Sequence[str]) -> list[str]:
    return [_spelled_as(name.strip().strip('"'), ours) for name in header.split(delimiter)]


def _ragged(names: Sequence[str], cells: Sequence[str]) -> Row:
    """A cell without a heading is kept under one that we make up."""
    headed = [*names, *[""] * (len(cells) - len(names))]
    filled = (
        (name or f"column {place}", cell) for place, (name, cell) in enumerate(zip(headed, cells, strict=False), 1)
    )
    return dict.fromkeys(filter(None, names), "") | {name: cell for name, cell in filled if cell}


def _spelled_as(name: str, ours: Sequence[str]) -> str:
    """`First Seen` is our `first_seen`. People's own columns keep their spelling."""
    plain = "_".join(name.lower().split())
    return plain if plain in ours else _unquoted(name.strip())


def _unquoted(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell
