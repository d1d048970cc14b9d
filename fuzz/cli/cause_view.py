"""Lists the causes that a campaign hit, each as a sentence with its program. Silently wrong ordinary code is first."""

import textwrap
from collections.abc import Iterable, Mapping
from enum import StrEnum
from pathlib import Path

from rich.text import Text

from fuzz.campaign.events import Finished, NewFinding, Plan
from fuzz.case.display import program_text
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.cli.common import out, printable
from fuzz.findings.rank import Usage, ranked, usage_of
from fuzz.findings.record import NO_RECORD, FindingRecord
from fuzz.findings.states import IGNORED_STATUSES
from fuzz.findings.trait_words import oddity_words
from fuzz.reports.titles import titles_of
from fuzz.reports.wording import listed
from fuzz.store.results import Results
from fuzz.store.tables import Row

_MOST_KNOWN = 3  # known causes to show; `fuzz report` has them all
WRONG_RESULTS = (*SILENT, Outcome.OVERFLOW)


class _Group(StrEnum):
    BACK = "Back after a fix"
    SILENT = "Silently wrong"
    KNOWN = "Silently wrong, and known before this run"
    LOUD = "Crashes and errors"
    CONTRIVED_SILENT = "Silently wrong, only in contrived code"
    CONTRIVED_LOUD = "Crashes and errors, only in contrived code"


def show_causes(plan: Plan, finished: Finished, found: Mapping[str, NewFinding]) -> list[Path]:
    """Returns the files of their cases. `found` has the run's new findings, by signature. Refusals are left out."""
    changes, results = finished.changes, Results(plan.results)
    hit = {signature for tally in finished.tallies for signature, _ in tally.sightings}
    known = [row for row in changes.known if row["signature"] in hit]
    new = list(changes.new)
    if any(aim.base for aim in plan.aims.values()):  # whatever the base does not have is new, even if it is known
        new += [row for row in known if row["signature"] in found]
    known = [] if plan.aims else [row for row in known if row["status"] not in IGNORED_STATUSES]
    records = {row["signature"]: results.finding_record(row["signature"]) for row in (*changes.regressed, *new, *known)}

    groups: dict[_Group, list[FindingRecord]] = {group: [] for group in _Group}
    groups[_Group.BACK] = _best_of_each_cause(changes.regressed, records)
    for record in _best_of_each_cause(new, records):
        groups[_group_of(record)].append(record)
    if not groups[_Group.SILENT]:
        best = _best_of_each_cause(known, records)
        groups[_Group.KNOWN] = [record for record in best if _group_of(record) == _Group.SILENT][:_MOST_KNOWN]

    titles = titles_of({record.signature: record for group in groups.values() for record in group})
    paths = []
    for group, members in groups.items():
        if members:
            out.print(f"\n{group}:", style="bold")
        for record in members:
            event = found.get(record.signature)
            path = event.path if event else plan.corpus / record.case if record.case else None
            _show(record, titles[record.signature], program_text(event.case) if event else record.program, path)
            paths += [path] if path else []
    return paths


def _best_of_each_cause(rows: Iterable[Row], records: Mapping[str, FindingRecord]) -> list[FindingRecord]:
    best: dict[str, FindingRecord] = {}
    for row in ranked((row for row in rows if row["outcome"] != Outcome.UNSUPPORTED), records):
        record = records[row["signature"]]
        best.setdefault(row["family"], FindingRecord.from_row(row) if record is NO_RECORD else record)
    return sorted(best.values(), key=lambda record: (record.outcome not in WRONG_RESULTS, _usage(record)))


def _usage(record: FindingRecord) -> Usage:
    return usage_of(record.outcome, record.cause)


def _group_of(record: FindingRecord) -> _Group:
    is_contrived = _usage(record) > Usage.UNUSUAL
    if record.outcome in WRONG_RESULTS:
        return _Group.CONTRIVED_SILENT if is_contrived else _Group.SILENT
    return _Group.CONTRIVED_LOUD if is_contrived else _Group.LOUD


def _show(record: FindingRecord, title: str, program: str, path: Path | None) -> None:
    oddities = list(map(oddity_words, record.cause.oddities)) if record.cause else []
    needs = f" (needs {listed(oddities)})" if oddities else ""
    out.print(Text.assemble((f"  {record.backend_name}: ", "bold"), printable(title), (needs, "dim")))
    if program:
        out.print(printable(textwrap.indent(program, "      ")))
    if path:
        out.print(printable(f"      {path}"), style="dim")
