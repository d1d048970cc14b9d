"""Records which stored findings one change to a backend cures. They then form one cause."""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from fuzz.api.replaying import Replayer
from fuzz.api.selection import only_local
from fuzz.api.tracking import shows_a_fix
from fuzz.backends.spec import Spec
from fuzz.case.model import CaseError
from fuzz.findings.result import Result
from fuzz.findings.states import State
from fuzz.store.corpus import Corpus, Entry
from fuzz.store.ownership import require_ours
from fuzz.store.results import Results


@dataclass(frozen=True)
class Change:
    name: str  # for a cause's name: a commit, or a hash of a patch
    before: Spec
    after: Spec


def record_cures(change: Change, corpus: Path, results: Path, say: Callable[[str], None], is_merged: bool) -> int:
    """Returns how many findings it cures. If it `is_merged`, only the causes with a fixed finding are tried."""
    store = require_ours(results)
    rows, entries = store.current(), Corpus(corpus).entries
    rows = {key: row for key, row in rows.items() if key in entries and row["backend"] == change.after.name}
    fixed = {row["family"] for row in rows.values() if row["state"] == State.FIXED}
    tried = {key: entries[key] for key, row in rows.items() if row["family"] in fixed or not is_merged}
    say(f"Replaying {len(tried)} of the corpus's cases, to see which {change.name} cures.")
    after = _replayed(tried.values(), change.after)
    passing = [key for key, result in after.items() if _is_gone(result)]
    before = _replayed((tried[key] for key in passing), change.before)
    cured = [key for key, result in before.items() if result.is_recorded]
    causes = {rows[key]["family"] for key in cured}
    left = [key for key, result in after.items() if result.is_recorded and rows[key]["family"] in causes]
    _store(store, change.name, cured, left)
    return len(cured)


def _is_gone(result: Result) -> bool:
    return result.ok and result.recorded is not None and shows_a_fix(result, result.recorded)


def _replayed(entries: Iterable[Entry], spec: Spec) -> dict[str, Result]:
    """By signature. A case that cannot run there is left out."""
    results = {}
    with Replayer([only_local(spec)]) as replayer:
        for entry in entries:
            try:
                (result,) = replayer.run(entry.case, entry.path)
            except CaseError:
                continue
            if result.recorded and result.recorded.signature:
                results[result.recorded.signature] = result
    return results


def _store(store: Results, name: str, cured: Collection[str], left: Collection[str]) -> None:
    for signature in cured:
        store.observations.add_changes(signature, {"cured_by": name})
    for signature in left:
        store.observations.add_changes(signature, {"left_by": sorted({*store.finding_record(signature).left_by, name})})
    if cured:
        store.update()
