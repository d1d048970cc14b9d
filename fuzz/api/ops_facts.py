"""What stored results hold about ops: those of a results folder, and those that the package ships."""

import importlib.resources
import json
from dataclasses import astuple, dataclass, replace

import msgspec

from fuzz.findings.blame import Seen, is_live, seen_in
from fuzz.findings.states import OpStatus
from fuzz.store.results import Results

BUNDLED_FILE = "op_results.json"  # in the package; scripts/op_results.py writes it


@dataclass(frozen=True)
class Tried:
    """The ops that one backend ran with no finding."""

    backend: str
    version: str  # of the latest run with each evidence
    evidence: tuple[str, ...]  # of all its runs, the latest first: a row does not say which of them saw an op
    agreed: tuple[str, ...]  # their values were compared, and were right
    ran: tuple[str, ...] = ()  # the others


@dataclass(frozen=True)
class Facts:
    ops: tuple[str, ...]
    tried: tuple[Tried, ...]  # where a backend has several, the first with the best evidence for an op speaks for it
    failures: tuple[Seen, ...]  # that still count
    closed: frozenset[str] = frozenset()  # the signatures of those that do not

    def over(self, older: "Facts") -> "Facts":
        """A short run knows little, so what the older results found stands until these say that it is fixed."""
        ours = self.closed | {each.signature for each in self.failures}
        failures = (*self.failures, *(each for each in older.failures if each.signature not in ours))
        return replace(self, ops=(*sorted({*self.ops, *older.ops}),), tried=self.tried + older.tried, failures=failures)


def facts_in(results: Results) -> Facts:
    rows, details = results.findings(), results.details()
    cells = results.ops(rows)
    runs = sorted(results.table("runs"), key=lambda run: run["started"], reverse=True)
    tried = []
    for backend in sorted({row["backend"] for row in [*cells, *runs]}):
        own = [run for run in runs if run["backend"] == backend]
        agreed = sorted(it["op"] for it in cells if it["backend"] == backend and it["status"] == OpStatus.AGREES)
        ran = sorted(it["op"] for it in cells if it["backend"] == backend and it["status"] == OpStatus.RUNS)
        evidence = tuple(dict.fromkeys(run["evidence"] for run in own))
        versions = (next(run["version"] for run in own if run["evidence"] == each) for each in evidence)
        tried.append(Tried(backend, ", ".join(dict.fromkeys(versions)), evidence, tuple(agreed), tuple(ran)))
    closed = frozenset(signature for signature, row in rows.items() if not is_live(row))
    failures = [seen_in(rows[it], details.get(it, {})) for it in sorted(rows.keys() - closed)]
    return Facts(tuple(sorted({cell["op"] for cell in cells})), tuple(tried), tuple(failures), closed)


def bundled_results() -> Facts:
    table = json.loads(importlib.resources.files("fuzz").joinpath(BUNDLED_FILE).read_bytes())
    failures = [dict(zip(Seen.__dataclass_fields__, row, strict=True)) for row in table["failures"]]
    return msgspec.convert(table | {"failures": failures}, Facts)


def bundled_text(facts: Facts) -> str:
    """A line a record, so that a change to the results reads well as a diff."""
    tried = ",\n".join(json.dumps(vars(each)) for each in facts.tried)
    failures = ",\n".join(json.dumps(astuple(each), separators=(",", ":")) for each in facts.failures)
    return f'{{"ops": {json.dumps(facts.ops)},\n"tried": [\n{tried}\n],\n"failures": [\n{failures}\n]}}\n'
