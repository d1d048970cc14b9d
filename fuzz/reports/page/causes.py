"""A cause as the page has it: a brief entry for the list, and a body that is unpacked when it is opened."""

import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from fuzz.case.model import CaseError
from fuzz.case.outcomes import Evidence
from fuzz.case.reading import read_case
from fuzz.case.remedy import Mending
from fuzz.findings import rank
from fuzz.findings.blame import blames, is_live, seen_in
from fuzz.findings.real_models import models_in
from fuzz.findings.states import State
from fuzz.reports.cause_report import for_cause, naming_models
from fuzz.reports.titles import title_of, titles_of
from fuzz.reports.wording import place_of, with_values, without_our_frames
from fuzz.reports.workaround import stored_report
from fuzz.store import changes
from fuzz.store.corpus import case_file
from fuzz.store.lifecycle import by_signature
from fuzz.store.results import Results
from fuzz.store.schema import CONFLICT
from fuzz.store.tables import Row

NOT_RUN = "not run"  # on the runtime, said of a finding that an evaluator made
_SEARCHED = ("signature", "family", "culprit", "ops", "note", "link")
_CHANGES = ("new", "regressed", "fixed")


class ReadOnce(Results):
    """Its history is asked for once a cause."""

    @functools.cached_property
    def _histories(self) -> dict[str, list[Row]]:
        return super().histories()

    def histories(self) -> dict[str, list[Row]]:
        return self._histories


class Causes:
    def __init__(self, results: ReadOnce, corpus: Path) -> None:
        self._results, self._corpus, self._details = results, corpus, results.details()
        self._verdicts = by_signature(results.table("runtime"))
        self.rows = results.current()
        self.ranked: dict[str, list[Row]] = {}
        for row in rank.ranked(self.rows.values(), self._details):
            self.ranked.setdefault(row["family"], []).append(row)
        self._titles = titles_of({family: self._of(rows[0]) for family, rows in self.ranked.items()})
        self._ops: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for blame in blames(seen_in(row, self._of(row)) for row in self.rows.values()):
            if is_live(row := self.rows[blame.seen.signature]):
                self._ops[row["family"]].add((blame.op, blame.seen.name))

    def entry(self, family: str) -> dict[str, Any]:
        """A list holds what any of its findings has, the first finding's first."""
        rows = self.ranked[family]
        states = {row["state"] for row in rows}
        state = next((each for each in (State.REGRESSED, State.FAILING) if each in states), rows[0]["state"])
        words = [self._titles[family], *(row[key] for row in rows for key in _SEARCHED)]
        words += [str(self._of(row).get("summary") or "") for row in rows]
        words += models_in(*map(self._of, rows))
        events = [each for row in rows for each in self._results.histories()[row["signature"]][-1:]]
        last = max((it for it in events if it["state"] == state), key=lambda it: it["recorded"], default=None)
        return {
            "family": family,
            "title": self._titles[family],
            "reason": rank.reason(self._of(rows[0])),
            "findings": len(rows),
            "backend": _distinct(row["backend"] for row in rows),
            "outcome": _distinct(row["outcome"] for row in rows),
            "status": _distinct(row["status"] for row in rows),
            "runtime": _distinct(row["on_runtime"] for row in rows) or _not_run(rows),
            "state": [state],
            "state_since": _event(last) if last else "",
            "conflict": any(row[CONFLICT] for row in rows),
            "first_seen": min(row["first_seen"] for row in rows),
            "ops": sorted(self._ops[family]),
            "changes": self._timeline(rows),
            "text": " ".join(_distinct(" ".join(words).lower().split())),
        }

    def body(self, family: str) -> dict[str, Any]:
        first, *others = rows = self.ranked[family]
        findings = list(map(self._finding, rows))
        links = _distinct(row["link"] for row in rows)
        if findings[0]["report"]:
            title = f"{first['backend']} {first['version']}: {self._titles[family]}"
            live = [self._of(row) for row in others if row["state"] != State.FIXED]
            report = for_cause(findings[0]["report"], title, live, links)
            findings[0]["report"] = naming_models(report, models_in(self._of(first), *live))
        notes = {key: _distinct(row[key] for row in rows) for key in ("note", CONFLICT)}
        return {"findings": findings, "links": links, "notes": notes["note"], "conflicts": notes[CONFLICT]}

    def _of(self, row: Row) -> Mapping[str, Any]:
        """A lone `findings.csv` has no details, and its row stands in."""
        return self._details.get(row["signature"]) or row

    def _timeline(self, rows: Sequence[Row]) -> list[list[str]]:
        """What has become of the cause since each time, up to the next time in the list."""
        own, histories = {row["signature"]: row for row in rows}, self._results.histories()
        events = [row["first_seen"] for row in rows] + [it["recorded"] for name in own for it in histories[name]]
        timeline: list[list[str]] = []
        for time in sorted({"", *(f"{each[:19]}Z" for each in events if each)}):
            since = changes.since(self._results, time, own)
            change = next((kind for kind in _CHANGES if getattr(since, kind)), "")
            if not timeline or timeline[-1][1] != change:
                timeline.append([time, change])
        return timeline

    def _finding(self, row: Row) -> dict[str, Any]:
        details, signature = self._of(row), row["signature"]
        summary = str(details.get("summary") or "")
        frames, message = _split(without_our_frames(str(details.get("error") or "")), summary)
        mending = Mending.from_json(details["remedy"]) if details.get("remedy") else None
        verdicts = self._verdicts[signature] if row["on_runtime"] else []
        verdict = next((it for it in reversed(verdicts) if it["verdict"] == row["on_runtime"]), None)
        shown = ("signature", "outcome", "version", "evidence", "state", "hits", "first_seen", "last_seen", "case")
        return {key: row[key] for key in shown} | {
            **{key: details.get(key) or "" for key in ("backend", "expected", "caveat", "others")},
            "title": title_of(details),
            "program": self._program(row) or details.get("program") or "",
            "actual": message or "\n".join(filter(None, [details.get("actual"), summary])),
            "frames": frames,
            "place": place_of(details),
            "workaround": "" if mending is None else str(mending),
            "lines": mending.lines if mending else "",
            "history": list(map(_event, self._results.histories()[signature])),
            "runtime": _event(verdict | {"state": verdict["verdict"]}) if verdict else "".join(_not_run([row])),
            "report": without_our_frames(stored_report(details)),
        }

    def _program(self, row: Row) -> str:
        try:
            case = read_case(path) if (path := case_file(self._corpus, row["case"])) else None
        except CaseError:
            return ""
        return with_values(case) if case and not case.may_hold_user_data else ""


def _distinct(cells: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, cells)))


def _not_run(rows: Sequence[Row]) -> list[str]:
    return [NOT_RUN] * any(row["evidence"] == Evidence.INTERPRETER for row in rows)


def _event(row: Row) -> str:
    return row["state"] + f" in {row['version']}" * bool(row["version"]) + f", {row['recorded'][:10]}"


def _split(error: str, summary: str) -> tuple[str, str]:
    """The frames, and the message that follows them. A summary starts with the exception's type, as that does."""
    frames, start, rest = f"\n{error}".partition(f"\n{summary.partition(':')[0]}: ")
    return (frames.strip("\n"), (start + rest).strip("\n")) if start else (error, "")
