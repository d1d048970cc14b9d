"""Reads `findings.csv`, and turns people's edits of it into decisions.

A row's stamp lists the ids of the decisions that it showed when it was written. A cell that differs from those
decisions was edited. A cell that matches them was not, even if there are newer decisions. An edit always gets the same
id, so it counts once however often its file is read.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from fuzz.findings.states import TriageStatus
from fuzz.store.cells import count_in, times_in
from fuzz.store.decisions import Decision, DecisionKind, column_mark, decision_id, mark, timestamp
from fuzz.store.files import StoreError
from fuzz.store.journal import NOT_SHOWN, UNDECIDED, cell_of
from fuzz.store.merged_text import with_whole_rows
from fuzz.store.schema import DERIVED, OF_CAUSE, OWNED, STAMP, TABLES
from fuzz.store.tables import Row, numbered_rows


def status_named(text: str) -> TriageStatus:
    """`Won't fix` is `wontfix`, and nothing is `new`."""
    try:
        return TriageStatus(re.sub(r"[\s'\u2019_.-]", "", text.lower()) if text.strip() else TriageStatus.NEW)
    except ValueError:
        raise StoreError(f'a status is one of {", ".join(TriageStatus)}, not "{text}"') from None


def tidied(column: str, cell: str) -> str:
    """Undoes what a spreadsheet may change by itself, such as spaces and line ends."""
    return status_named(cell).value if column == "status" else "\n".join(cell.strip().splitlines())


class Sheet:
    """After a merge a finding may have two rows. Each is compared with its own stamp, so both sides' edits count."""

    def __init__(self, path: Path, is_described: Callable[[str], object]) -> None:
        """`is_described` says whether a signature has details. A missing file has no rows."""
        self._all_rows: list[Row] = []
        repair = functools.partial(with_whole_rows, is_key=is_described)
        for number, row in numbered_rows(path, TABLES["findings"].columns, "signature", repair):
            signature = row["signature"] = row["signature"].strip()
            try:
                self._all_rows.append(_checked(row, is_described))
            except StoreError as error:
                name = f" ({signature})" if signature else ""
                raise StoreError(f"{path}, row {number}{name}: {error}") from None
        #: By signature, with only the columns that the file has.
        self.rows = {row["signature"]: row for row in self._all_rows}
        self.saved_at = timestamp(self._date(path))

    def edits(self, known: Mapping[str, Decision]) -> list[Decision]:
        """A decision for each edit. A decision that a row shows, and that is not `known`, is rebuilt from its cell."""
        edits: list[Decision] = []
        missing: dict[str, Decision] = {}
        for row in self._all_rows:
            signature = row["signature"]
            for record, is_edit in _cells_of(signature, row, known, self.saved_at):
                if is_edit:
                    edits.append(record)
                else:
                    others = missing[record.id].signatures if record.id in missing else ()
                    missing[record.id] = replace(record, signatures=tuple(dict.fromkeys([*others, signature])))
        return [*_spread(edits, self.rows), *missing.values()]

    def _date(self, path: Path) -> datetime | None:
        """A file without stamps is older than any record. It is dated by its rows, so that every clone agrees."""
        if not any(STAMP in row for row in self._all_rows):
            times = [time for row in self._all_rows if row.get("last_seen") for time in times_in(row["last_seen"])]
            if times:
                return datetime.fromisoformat(max(times))
        return datetime.fromtimestamp(path.stat().st_mtime, UTC) if path.exists() else None


def _checked(row: Row, is_described: Callable[[str], object]) -> Row:
    signature = row["signature"]
    if not signature or not (row.get("outcome", "").strip() or is_described(signature)):
        raise StoreError(f'"{signature}" is not a finding; remove the row')
    row = row | {column: tidied(column, cell) for column, cell in row.items() if column not in DERIVED}
    row |= {column: row[column].strip().lower() for column in ("state", "outcome") if column in row}
    if not is_described(signature):  # so nothing else tells these cells
        row |= {column: str(count_in(row[column], column)) for column in ("hits", "steps") if row.get(column)}
        times = {column: times_in(row[column]) for column in ("first_seen", "last_seen") if row.get(column)}
        row |= {column: readings[0] for column, readings in times.items() if len(readings) == 1}
    return row


def revised(edits: Sequence[Decision], earlier: Iterable[Decision], sheet: Sheet) -> list[Decision]:
    """Makes the edits replace those of an `earlier` version of the same file, which were since changed or undone."""
    found = {edit.id: edit for edit in edits}
    for old in earlier:
        row = sheet.rows.get(old.signatures[0], {})
        if old.id in found or old.column not in row or old.id in row.get(STAMP, ""):
            continue
        later = list(filter(old.overlaps, found.values()))
        cell = row[old.column]
        for edit in later or [replace(old, id=decision_id(old.column, cell, old.id), time=sheet.saved_at, value=cell)]:
            found[edit.id] = replace(edit, replaces=(*edit.replaces, old.id))
    return list(found.values())


def _cells_of(signature: str, row: Row, known: Mapping[str, Decision], time: str) -> Iterator[tuple[Decision, bool]]:
    stamp = row.get(STAMP, "").split()
    removed = {known[id_].column: "" for id_ in stamp if id_ in known and known[id_].column not in OWNED}
    for column, cell in (removed | row).items():
        undecided = column not in DERIVED and cell == UNDECIDED.get(column, "")
        if column in DERIVED or (undecided and not stamp):
            continue
        seen = [id_ for id_ in stamp if id_.removeprefix(NOT_SHOWN).startswith(column_mark(column))]
        shown = [id_ for id_ in seen if not id_.startswith(NOT_SHOWN)]
        replaces = tuple(id_.removeprefix(NOT_SHOWN) for id_ in seen)
        id_ = decision_id(column, cell, signature, replaces)
        record = Decision(id_, time, DecisionKind.SET, (signature,), column, cell, replaces)
        if len(shown) == 1 and shown[0].startswith(mark(column, cell)):
            if shown[0] not in known and shown[0] != mark(column, cell):
                yield (
                    replace(record, id=shown[0], replaces=tuple(other for other in replaces if other != shown[0])),
                    False,
                )
        elif not _shows(cell, shown, known, undecided):
            yield record, True


def _shows(cell: str, shown: list[str], known: Mapping[str, Decision], undecided: bool) -> bool:
    """Whether a cell that was written from no decision, or from several notes, is unchanged."""
    if len(shown) > 1:
        return cell == cell_of(known[id_] for id_ in shown if id_ in known)
    return undecided and not shown


def _spread(edits: list[Decision], rows: Mapping[str, Row]) -> Iterator[Decision]:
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
        if column in OF_CAUSE and family in causes and all(other.value == first.value for other in others):
            first = replace(first, signatures=tuple(causes[family]))
        yield from (first, *others)
