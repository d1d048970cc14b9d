"""What a set of records means: which of them stand, what each row shows, and where they disagree.

A record stands for a signature until one that knew of it covers that signature. So two that did not know of each
other both stand: the later is shown, and the conflict is named.
"""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fuzz.findings.states import Status
from fuzz.store.records import Kind, Record, by_id, mark
from fuzz.store.schema import CONFLICT, OWNED, STAMP
from fuzz.store.tables import Row

UNDECIDED = {"status": Status.NEW.value, "link": "", "note": ""}
NOT_SHOWN = "~"  # in a stamp, before a record that the row knew of and does not show
_QUOTED = 200  # characters of a value in the text of a conflict


class Journal:
    def __init__(self, records: Iterable[Record]) -> None:
        self.records = by_id(records)
        self._about: dict[str, list[Record]] = defaultdict(list)
        self._replaced: dict[str, set[str]] = defaultdict(set)  # for a record: the signatures that it has lost
        for record in self.records.values():
            for signature in record.signatures if record.kind == Kind.SET else ():
                self._about[signature].append(record)
            for earlier in record.replaces:
                self._replaced[earlier].update(record.signatures)

    def regroupings(self) -> tuple[list[set[str]], list[set[str]]]:
        """The joins and the splits that stand: a split takes its signatures out of all that came before it."""
        joins: list[set[str]] = []
        splits: list[set[str]] = []
        for record in self.records.values():
            if record.kind == Kind.JOIN:
                joins.append(set(record.signatures))
            elif record.kind == Kind.SPLIT:
                for earlier in (*joins, *splits):
                    earlier.difference_update(record.signatures)
                splits.append(set(record.signatures))
        return [each for each in joins if len(each) > 1], [each for each in splits if each]

    def about(self, signatures: Iterable[str], column: str) -> tuple[str, ...]:
        """Every record of a column that ever covered one of these."""
        found = (record for each in signatures for record in self._about.get(each, ()) if record.column == column)
        return tuple(by_id(found))

    def shown_in(self, rows: Mapping[str, Row], links: Mapping[str, str]) -> dict[str, Row]:
        """The rows with people's columns filled in. `links` are those to show where nobody has given one."""
        causes, shown = defaultdict(list), {}
        for signature, row in rows.items():
            causes[row["family"]].append(signature)
        for members in causes.values():
            standing = by_id(record for each in members for record in self._standing(each))
            shared = [each for each in standing.values() if each.column in OWNED]
            known = [each for column in OWNED for each in self.about(members, column)]
            for signature in members:
                shown[signature] = self._cells(signature, shared, known, links.get(signature, ""))
        return {signature: row | shown[signature] for signature, row in rows.items()}

    def _standing(self, signature: str) -> list[Record]:
        return [each for each in self._about.get(signature, ()) if signature not in self._replaced.get(each.id, ())]

    def _cells(self, signature: str, shared: Sequence[Record], known: Sequence[str], link: str) -> Row:
        """A signature shows what was decided of it, else of its cause, so regrouping hides no decision."""
        own, cells, shown, conflicts = self._standing(signature), dict(UNDECIDED), [], []
        for column in dict.fromkeys(each.column for each in (*shared, *own)):
            every = [each for each in (shared if column in OWNED else own) if each.column == column]
            chosen = [each for each in own if each.column == column] or every
            chosen = chosen if column == "note" else chosen[-1:]
            cells[column] = cell_of(chosen)
            shown += [each.id for each in chosen]
            if len(sides := {each.value: each for each in every}) > 1:
                conflicts.append(f"{column}: {' or '.join(map(_side, sides.values()))}")
        if link and not any(each.column == "link" for each in shared):
            cells["link"] = link
            shown.append(mark("link", link))
        others = dict.fromkeys([*known, *(each.id for each in self._about.get(signature, ()))])
        stamp = [*shown, *(NOT_SHOWN + each for each in others if each not in shown)]
        return cells | {CONFLICT: "; ".join(conflicts), STAMP: " ".join(stamp)}


def cell_of(records: Iterable[Record]) -> str:
    return "; ".join(dict.fromkeys(each.value for each in records if each.value))


def _side(record: Record) -> str:
    value = " ".join(record.value.split())
    return f'"{textwrap.shorten(value, _QUOTED) if " " in value else value}" ({record.time[:10]})'
