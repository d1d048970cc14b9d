"""A cause as the page has it: a brief entry for the list, and a body that is unpacked when it is opened."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from fuzz.case.outcomes import Evidence, Outcome
from fuzz.findings import rank
from fuzz.findings.blame import blames, is_live
from fuzz.findings.real_models import models_in
from fuzz.findings.record import FindingRecord
from fuzz.findings.states import State, is_fixed_upstream
from fuzz.reports.cause_report import for_cause, naming_models
from fuzz.reports.page.ops import target_in
from fuzz.reports.titles import title_of, titles_of
from fuzz.reports.wording import source_line_of, with_values, without_our_frames
from fuzz.reports.workaround import stored_report
from fuzz.store import changes
from fuzz.store.corpus import Corpus
from fuzz.store.lifecycle import by_signature
from fuzz.store.results import Results
from fuzz.store.schema import CONFLICT
from fuzz.store.tables import Row

NOT_RUN = "not run"  # for a finding that an interpreter made, and that the real runtime has not run
OPEN, UPSTREAM = "open", "fixed upstream"  # further states: failing or regressed; fixed, but in no release yet
NEW_REFUSAL = "new refusal"
_SEARCHED = ("signature", "family", "culprit", "ops", "note", "link")
_CHANGES = ("new", "regressed", "fixed")


class Causes:
    def __init__(self, results: Results, corpus: Corpus) -> None:
        self._corpus, self._records, self._histories = corpus, results.finding_records(), results.histories()
        self._verdicts = by_signature(results.table("runtime"))
        self.rows = results.current()
        self.ranked: dict[str, list[Row]] = {}
        for row in rank.ranked(self.rows.values(), self._records):
            self.ranked.setdefault(row["family"], []).append(row)
        self._titles = titles_of({family: self._record_of(rows[0]) for family, rows in self.ranked.items()})
        #: By cause, then by op and backend: the signatures of the findings that blame them.
        self._ops: dict[str, dict[tuple[str, str], set[str]]] = defaultdict(lambda: defaultdict(set))
        for blame in blames(map(self._record_of, self.rows.values())):
            if is_live(row := self.rows[blame.finding.signature]):
                self._ops[row["family"]][blame.op, blame.finding.backend_name].add(row["signature"])

    def entry(self, family: str) -> dict[str, Any]:
        """The cause's line in the list. Each list in it holds the values of all its findings, in their order."""
        rows = self.ranked[family]
        states = {row["state"] for row in rows}
        state = next((state for state in (State.REGRESSED, State.FAILING) if state in states), rows[0]["state"])
        words = [self._titles[family], *(row[key] for row in rows for key in _SEARCHED)]
        records = list(map(self._record_of, rows))
        words += [
            text
            for record in records
            for text in (record.summary, record.backend.replace(",", " ").replace(":", " "), source_line_of(record))
        ]
        words += models_in(*records)
        ops = {
            pair: next(index for index, row in enumerate(rows) if row["signature"] in signatures)
            for pair, signatures in sorted(self._ops[family].items())
        }
        is_upstream = state == State.FIXED and any(map(is_fixed_upstream, rows))
        events = [event for row in rows for event in self._histories[row["signature"]][-1:]]
        entered = [event for event in events if event["state"] == state]
        last = max(entered, key=lambda event: event["recorded"], default=None)
        return {
            "family": family,
            "title": self._titles[family],
            "reason": rank.reason(self._record_of(rows[0]), rows[0]),
            "findings": len(rows),
            "backend": _distinct(row["backend"] for row in rows),
            "outcome": _distinct(row["outcome"] for row in rows),
            "status": _distinct(row["status"] for row in rows),
            "runtime": _distinct(row["on_runtime"] for row in rows) or _not_run(rows),
            "state": [state, *([UPSTREAM] if is_upstream else [] if state == State.FIXED else [OPEN])],
            "target": _distinct(target_in(record.backend).partition("=")[2] or _place_of(record) for record in records),
            "state_since": _event(last) if last else "",
            "conflict": any(row[CONFLICT] for row in rows),
            "first_seen": min(row["first_seen"] for row in rows),
            "ops": [[*pair, index] for pair, index in ops.items()],  # with the first finding that blames the op
            "titles": {index: title_of(records[index]) for index in ops.values() if index},
            "changes": self._timeline(rows),
            "text": " ".join(_distinct(" ".join(words).lower().split())),
        }

    def body(self, family: str) -> dict[str, Any]:
        first, *others = rows = self.ranked[family]
        findings = list(map(self._finding, rows))
        links = _distinct(row["link"] for row in rows)
        if findings[0]["report"]:
            title = f"{first['backend']} {first['version']}: {self._titles[family]}"
            live = [self._record_of(row) for row in others if row["state"] != State.FIXED]
            report = for_cause(findings[0]["report"], title, live, [row["link"] for row in rows])
            findings[0]["report"] = naming_models(report, models_in(self._record_of(first), *live))
        notes = {key: _distinct(row[key] for row in rows) for key in ("note", CONFLICT)}
        return {"findings": findings, "links": links, "notes": notes["note"], "conflicts": notes[CONFLICT]}

    def _record_of(self, row: Row) -> FindingRecord:
        """A lone `findings.csv` has no records, so one is made from the row."""
        return self._records.get(row["signature"]) or FindingRecord.from_row(row)

    def _timeline(self, rows: Sequence[Row]) -> list[list[str]]:
        """What has become of the cause since each time, up to the next time in the list."""
        own, histories = {row["signature"]: row for row in rows}, self._histories
        events = [row["first_seen"] for row in rows]
        events += [event["recorded"] for name in own for event in histories[name]]
        timeline: list[list[str]] = []
        for time in sorted({"", *(f"{event[:19]}Z" for event in events if event)}):
            since = changes.since(time, own, histories)
            change = next((kind for kind in _CHANGES if getattr(since, kind)), "")
            is_refusal = all(row["outcome"] == Outcome.UNSUPPORTED for row in rows)
            change = NEW_REFUSAL if change == "new" and is_refusal else change
            if not timeline or timeline[-1][1] != change:
                timeline.append([time, change])
        return timeline

    def _finding(self, row: Row) -> dict[str, Any]:
        record, signature = self._record_of(row), row["signature"]
        frames, message = _split(without_our_frames(record.error), record.summary)
        verdicts = self._verdicts[signature] if row["on_runtime"] else []
        verdict = next((seen for seen in reversed(verdicts) if seen["verdict"] == row["on_runtime"]), None)
        shown = ("signature", "outcome", "version", "evidence", "state", "hits", "first_seen", "last_seen", "case")
        return {key: row[key] for key in shown} | {
            "backend": record.backend,
            "expected": record.expected,
            "caveat": record.caveat,
            "others": msgspec.to_builtins(record.others),
            "title": title_of(record),
            "program": self._program(row) or record.program,
            "actual": message or "\n".join(filter(None, [record.actual, record.summary])),
            "frames": frames,
            "place": source_line_of(record),
            "workaround": "" if record.remedy is None else str(record.remedy),
            "lines": record.remedy.lines if record.remedy else "",
            "history": list(map(_event, self._histories[signature])),
            "runtime": _event(verdict | {"state": verdict["verdict"]}) if verdict else "".join(_not_run([row])),
            "report": without_our_frames(stored_report(record)),
            "mode": _place_of(record) if _place_of(record) != Evidence.MOCK else "",
            "unfinished": record.is_unfinished,
        }

    def _program(self, row: Row) -> str:
        entry = self._corpus.entries.get(row["signature"])
        return with_values(entry.case) if entry else ""


def _place_of(record: FindingRecord) -> str:
    """For a backend that runs on a mock, a simulator or a card: which of them made the finding."""
    return record.evidence if record.evidence in (Evidence.MOCK, Evidence.SIMULATOR, Evidence.DEVICE) else ""


def _distinct(cells: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, cells)))


def _not_run(rows: Sequence[Row]) -> list[str]:
    return [NOT_RUN] if any(row["evidence"] == Evidence.INTERPRETER for row in rows) else []


def _event(row: Row) -> str:
    version = f" in {row['version']}" if row["version"] else ""
    return f"{row['state']}{version}, {row['recorded'][:10]}"


def _split(error: str, summary: str) -> tuple[str, str]:
    """The frames, and the message that follows them. Like the summary, it starts with the exception's type."""
    frames, start, rest = f"\n{error}".partition(f"\n{summary.partition(':')[0]}: ")
    return (frames.strip("\n"), (start + rest).strip("\n")) if start else (error, "")
