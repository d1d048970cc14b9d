"""`findings.csv` as people leave it, and their edits in it as records.

A row's stamp names the records that it showed when it was written. A cell that differs from them is an edit; one
that does not is merely as old as the file. An edit always gets the same id, so it counts once however often its
file is read.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from fuzz.findings.states import Status
from fuzz.store.files import StoreError
from fuzz.store.journal import NOT_SHOWN, UNDECIDED, cell_of
from fuzz.store.records import Kind, Record, column_mark, mark, record_id, timestamp
from fuzz.store.schema import DERIVED, OWNED, STAMP, TABLES
from fuzz.store.tables import Row, numbered_rows


def status_named(text: str) -> Status:
    """`Won't fix` is `wontfix`, and nothing is `new`."""
    try:
        return Status(re.sub(r"[\s'\u2019_.-]", "", text.lower()) if text.strip() else Status.NEW)
    except ValueError:
        raise StoreError(f'a status is one of {", ".join(Status)}, not "{text}"') from None


def tidied(column: str, cell: str) -> str:
    """Without what a spreadsheet may change by itself."""
    return status_named(cell).value if column == "status" else "\n".join(cell.strip().splitlines())


def read_sheet(path: Path, is_described: Callable[[str], object]) -> dict[str, Row]:
    """By signature, with only the columns that the file has."""
    found: dict[str, Row] = {}
    for number, row in numbered_rows(path, TABLES["findings"].columns, "signature"):
        signature = row["signature"] = row["signature"].strip()
        try:
            if not signature or not (row.get("outcome", "").strip() or is_described(signature)):
                raise StoreError(f'"{signature}" is not a finding; remove the row')
            row |= {column: tidied(column, cell) for column, cell in row.items() if column not in DERIVED}
        except StoreError as error:
            raise StoreError(f"{path}, row {number}{f' ({signature})' * bool(signature)}: {error}") from None
        row |= {key: row[key].strip().lower() for key in ("state", "outcome") if key in row}
        if found.setdefault(signature, row) != row:
            raise StoreError(f'{path} has two different rows for "{signature}"; keep one')
    return found


def saved_at(path: Path) -> str:
    return timestamp(datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.exists() else None)


def edits_in(rows: Mapping[str, Row], known: Mapping[str, Record], time: str) -> list[Record]:
    """A record for each edit, and one in the place of each that rows show but that did not come with the file."""
    edits: list[Record] = []
    missing: dict[str, Record] = {}
    for signature, row in rows.items():
        for record, is_edit in _cells_of(signature, row, known, time):
            if is_edit:
                edits.append(record)
            else:
                others = missing[record.id].signatures if record.id in missing else ()
                missing[record.id] = replace(record, signatures=(*others, signature))
    return [*_spread(edits, rows), *missing.values()]


def revised(edits: Sequence[Record], earlier: Iterable[Record], rows: Mapping[str, Row], time: str) -> list[Record]:
    """`earlier` are the edits in an earlier version of the same file. Those that it has lost were changed or undone."""
    found = {edit.id: edit for edit in edits}
    for old in earlier:
        row = rows.get(old.signatures[0], {})
        if old.id in found or old.column not in row or old.id in row.get(STAMP, ""):
            continue
        later = list(filter(old.overlaps, found.values()))
        cell = row[old.column]
        for edit in later or [replace(old, id=record_id(old.column, cell, old.id), time=time, value=cell)]:
            found[edit.id] = replace(edit, replaces=(*edit.replaces, old.id))
    return list(found.values())


def _cells_of(signature: str, row: Row, known: Mapping[str, Record], time: str) -> Iterator[tuple[Record, bool]]:
    stamp = row.get(STAMP, "").split()
    removed = {known[each].column: "" for each in stamp if each in known and known[each].column not in OWNED}
    for column, cell in (removed | row).items():
        undecided = column not in DERIVED and cell == UNDECIDED.get(column, "")
        if column in DERIVED or (undecided and not stamp):
            continue
        seen = [each for each in stamp if each.removeprefix(NOT_SHOWN).startswith(column_mark(column))]
        shown = [each for each in seen if not each.startswith(NOT_SHOWN)]
        replaces = tuple(each.removeprefix(NOT_SHOWN) for each in seen)
        id_ = record_id(column, cell, signature, replaces)
        record = Record(id_, time, Kind.SET, (signature,), column, cell, replaces)
        if len(shown) == 1 and shown[0].startswith(mark(column, cell)):
            if shown[0] not in known and shown[0] != mark(column, cell):
                yield replace(record, id=shown[0], replaces=tuple(it for it in replaces if it != shown[0])), False
        elif not _shows(cell, shown, known, undecided):
            yield record, True


def _shows(cell: str, shown: list[str], known: Mapping[str, Record], undecided: bool) -> bool:
    """For a cell that was written from no record, or from several notes."""
    if len(shown) > 1:
        return cell == cell_of(known[each] for each in shown if each in known)
    return undecided and not shown


def _spread(edits: list[Record], rows: Mapping[str, Row]) -> Iterator[Record]:
    """An edit covers the cause that the file showed, unless rows of that cause were given different values.

    A file without stamps is from a release whose decisions were about one signature, and whose families were coarser.
    """
    causes, together = defaultdict(list), defaultdict(list)
    for signature, row in rows.items():
        if STAMP in row and row.get("family"):
            causes[row["family"]].append(signature)
    for edit in edits:
        together[rows[edit.signatures[0]].get("family", ""), edit.column].append(edit)
    for (family, column), (first, *others) in together.items():
        if column in OWNED and family in causes and all(each.value == first.value for each in others):
            first = replace(first, signatures=tuple(causes[family]))
        yield from (first, *others)
