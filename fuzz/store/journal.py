"""Works out which decisions apply to each finding, what its row shows, and where decisions conflict.

A decision applies to a signature until a later decision about that signature lists it in `replaces`. Two decisions
that were made apart therefore both apply: the later one is shown, and the conflict is reported.
"""

import textwrap
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from fuzz.findings.states import TriageStatus
from fuzz.store.decisions import Decision, DecisionKind, by_id, mark
from fuzz.store.schema import CONFLICT, OF_CAUSE, STAMP
from fuzz.store.tables import Row

UNDECIDED = {"status": TriageStatus.NEW.value, "link": "", "note": ""}
NOT_SHOWN = "~"  # in a row's stamp, marks a decision that existed when the row was written but is not shown in it
_QUOTED = 200  # characters of a value in the text of a conflict


class Journal:
    def __init__(self, records: Iterable[Decision]) -> None:
        self.records = by_id(records)
        self._about: dict[str, list[Decision]] = defaultdict(list)  # by signature
        self._replaced: dict[str, set[str]] = defaultdict(set)  # by id: the signatures to which it no longer applies
        for record in self.records.values():
            for signature in record.signatures if record.kind == DecisionKind.SET else ():
                self._about[signature].append(record)
            for earlier in record.replaces:
                self._replaced[earlier].update(record.signatures)

    def regroupings(self) -> tuple[list[set[str]], list[set[str]]]:
        """The joins and the splits that still apply. A split takes its signatures out of all earlier ones."""
        joins: list[set[str]] = []
        splits: list[set[str]] = []
        for record in self.records.values():
            if record.kind == DecisionKind.JOIN:
                joins.append(set(record.signatures))
            elif record.kind == DecisionKind.SPLIT:
                for earlier in (*joins, *splits):
                    earlier.difference_update(record.signatures)
                splits.append(set(record.signatures))
        return [join for join in joins if len(join) > 1], [split for split in splits if split]

    def about(self, signatures: Iterable[str], column: str) -> tuple[str, ...]:
        """The id of every decision that was ever made about this column of any of these signatures."""
        records = (record for signature in signatures for record in self._about.get(signature, ()))
        return tuple(by_id(record for record in records if record.column == column))

    def shown_in(self, rows: Mapping[str, Row], links: Mapping[str, str]) -> dict[str, Row]:
        """The rows with people's columns filled in. `links` are shown where nobody has decided on a link."""
        causes, cells = defaultdict(list), {}
        for signature, row in rows.items():
            causes[row["family"]].append(signature)
        for signatures in causes.values():
            applying = by_id(record for signature in signatures for record in self._applying_to(signature))
            of_cause = [record for record in applying.values() if record.column in OF_CAUSE]
            known_ids = [id_ for column in OF_CAUSE for id_ in self.about(signatures, column)]
            for signature in signatures:
                cells[signature] = self._cells(signature, of_cause, known_ids, links.get(signature, ""))
        return {signature: row | cells[signature] for signature, row in rows.items()}

    def _applying_to(self, signature: str) -> list[Decision]:
        records = self._about.get(signature, ())
        return [record for record in records if signature not in self._replaced.get(record.id, ())]

    def _cells(self, signature: str, of_cause: Sequence[Decision], known_ids: Sequence[str], link: str) -> Row:
        """A row shows the decisions about its own signature, else those about its cause. So regrouping hides none."""
        own, cells, shown_ids, conflicts = self._applying_to(signature), dict(UNDECIDED), [], []
        for column in dict.fromkeys(record.column for record in (*of_cause, *own)):
            candidates = [record for record in (of_cause if column in OF_CAUSE else own) if record.column == column]
            chosen = [record for record in own if record.column == column] or candidates
            if column != "note":
                chosen = chosen[-1:]
            cells[column] = cell_of(chosen)
            shown_ids += [record.id for record in chosen]
            if len(by_value := {record.value: record for record in candidates}) > 1:
                conflicts.append(f"{column}: {' or '.join(map(_quoted, by_value.values()))}")
        if link and not any(record.column == "link" for record in own):
            cells["link"] = link
            shown_ids.append(mark("link", link))
        all_ids = dict.fromkeys([*known_ids, *(record.id for record in self._about.get(signature, ()))])
        stamp = [*shown_ids, *(NOT_SHOWN + id_ for id_ in all_ids if id_ not in shown_ids)]
        return cells | {CONFLICT: "; ".join(conflicts), STAMP: " ".join(stamp)}


def cell_of(records: Iterable[Decision]) -> str:
    return "; ".join(dict.fromkeys(record.value for record in records if record.value))


def _quoted(record: Decision) -> str:
    value = " ".join(record.value.split())
    return f'"{textwrap.shorten(value, _QUOTED) if " " in value else value}" ({record.time[:10]})'
