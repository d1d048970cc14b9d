"""Triage: finds what a name means, and records what people decide of causes."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from fuzz.case.model import CaseError
from fuzz.case.reading import read_case
from fuzz.findings import rank
from fuzz.store.decisions import Decision, DecisionKind, decision_id, read_decisions, timestamp
from fuzz.store.files import StoreError
from fuzz.store.results import Results
from fuzz.store.schema import OF_CAUSE
from fuzz.store.sheet import status_named, tidied
from fuzz.store.tables import Row

_SUGGESTIONS = 5


class Triage:
    def __init__(self, results: Results, copy: Results | None = None) -> None:
        """`copy` gets every new record too."""
        if not (results.folder / "findings.csv").exists():
            raise StoreError(f"{results.folder} has no findings.csv; `fuzz run` writes it")
        self._results, self._copy, self.rows = results, copy, results.current()

    def ranked(self, signatures: Sequence[str] | None = None, status: str | None = None) -> list[Row]:
        wanted = None if status is None else status_named(status)
        chosen = self.rows.keys() if signatures is None else set(signatures)
        rows = rank.ranked(self.rows.values(), self._results.finding_records())
        return [row for row in rows if row["signature"] in chosen and wanted in (None, row["status"])]

    def reason(self, signature: str) -> str:
        """Why it ranks where it does."""
        return rank.reason(self._results.finding_record(signature), self.rows[signature])

    def named(self, names: Sequence[str]) -> list[str]:
        """The signatures that the names mean. A name is a cause, a case's file, a signature or the start of one."""
        return list(dict.fromkeys(signature for name in names for signature in self._named(name.strip())))

    def causes_of(self, signatures: Sequence[str]) -> list[str]:
        """These signatures, and every other signature of their causes."""
        families = {self.rows[signature]["family"] for signature in signatures}
        return [signature for signature, row in self.rows.items() if row["family"] in families]

    def decide(self, signatures: Sequence[str], decision: Mapping[str, str]) -> None:
        journal, records = self._results.journal(), []
        for column, value in decision.items():
            members = self.causes_of(signatures) if column in OF_CAUSE else signatures
            replaced = journal.about(members, column)
            records.append(self._record(DecisionKind.SET, members, column, tidied(column, value), replaced))
        self._keep(records)

    def join(self, signatures: Sequence[str]) -> None:
        if len({self.rows[signature]["family"] for signature in signatures}) < 2:
            raise StoreError("--join needs names from two causes or more; these are one cause")
        self._keep([self._record(DecisionKind.JOIN, self.causes_of(signatures))])

    def split(self, signatures: Sequence[str]) -> None:
        """They become a cause of their own, and keep the decisions that they show."""
        if set(self.causes_of(signatures)) == set(signatures):
            raise StoreError("--split needs some of a cause's signatures; these are all of them")
        before, journal = self.rows, self._results.journal()
        self._keep([self._record(DecisionKind.SPLIT, signatures)])
        inherited = [
            self._record(
                DecisionKind.SET, [signature], column, before[signature][column], journal.about([signature], column)
            )
            for signature in signatures
            for column in OF_CAUSE
            if before[signature][column] != self.rows[signature][column]
        ]
        if inherited:
            self._keep(inherited)

    def _record(
        self,
        kind: DecisionKind,
        signatures: Sequence[str],
        column: str = "",
        value: str = "",
        replaces: tuple[str, ...] = (),
    ) -> Decision:
        """Its time is later than that of every decision here, even if another machine's clock is ahead."""
        times = [datetime.fromisoformat(record.time) for record in read_decisions(self._results.folder).values()]
        time = max([timestamp(), *(timestamp(other + timedelta(microseconds=1)) for other in times)])
        id_ = decision_id(column, value, secrets.token_hex())
        return Decision(id_, time, kind, tuple(signatures), column, value, replaces)

    def _keep(self, records: Sequence[Decision]) -> None:
        if self._copy:
            self._copy.update(records)
        self.rows = self._results.update(records)

    def _named(self, name: str) -> list[str]:
        rows, file = self.rows.values(), Path(name).name
        if name in self.rows:
            return [name]
        if family := [row["signature"] for row in rows if row["family"] == name]:
            return family
        if name and (filed := [key for key in self.rows if self._results.finding_record(key).family == name]):
            return filed  # their cause has since been merged into another
        if (inside := _signature_in(Path(name))) in self.rows:
            return [inside]
        found = [row for row in rows if row["case"] and Path(row["case"]).name == file]
        found = found or [row for row in rows if name and row["signature"].startswith(name)]
        if len(found) == 1:
            return [found[0]["signature"]]
        listed = "".join(f"\n  {row['signature']}" for row in found[:_SUGGESTIONS])
        raise StoreError(
            f'"{name}" starts {len(found)} signatures:{listed}' if found else f'no finding or cause is called "{name}"'
        )


def _signature_in(path: Path) -> str:
    try:
        finding = read_case(path).finding
    except CaseError:
        return ""
    return (finding and finding.signature) or ""
