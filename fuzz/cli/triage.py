"""`fuzz triage`, `fuzz report` and `fuzz merge`."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.progress import track
from rich.text import Text

from fuzz.api.finishing import finish
from fuzz.backends.registry import backend_names
from fuzz.campaign.unfinished import unfinished_causes
from fuzz.cli.common import (
    CORPUS,
    RESULTS,
    CorpusFlag,
    JsonFlag,
    ResultsFlag,
    UsageError,
    counted,
    err,
    out,
    print_json,
    printable,
    style_of,
)
from fuzz.findings.states import FIXED_UPSTREAM, TriageStatus, is_fixed_upstream
from fuzz.store.changes import causes_in
from fuzz.store.corpus import Corpus
from fuzz.store.merge import merge_shards
from fuzz.store.ownership import require_ours
from fuzz.store.report_files import PAGE, write_report
from fuzz.store.results import Results
from fuzz.store.schema import CONFLICT, STAMP
from fuzz.store.sheet import status_named
from fuzz.store.tables import Row
from fuzz.store.triage import Triage
from fuzz.store.workspace import last_night

_NAMES = "Causes, signatures, starts of signatures, or cases' files."
_BACKEND = "List only this backend's causes. May be repeated."
_PAGE = 25  # causes


def triage(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help=_NAMES)] = None,
    status: Annotated[str | None, typer.Option("--status", metavar="S", help=", ".join(TriageStatus))] = None,
    link: Annotated[str | None, typer.Option("--link", metavar="URL")] = None,
    note: Annotated[str | None, typer.Option("--note", metavar="TEXT")] = None,
    join: Annotated[bool, typer.Option("--join", help="Make the named causes one.")] = False,
    split: Annotated[bool, typer.Option("--split", help="Make the named signatures a cause of their own.")] = False,
    backend: Annotated[list[str] | None, typer.Option("--backend", "-b", metavar="B", help=_BACKEND)] = None,
    show_all: Annotated[bool, typer.Option("--all", help=f"List every cause, and not only the first {_PAGE}.")] = False,
    results: ResultsFlag = RESULTS,
    as_json: JsonFlag = False,
) -> None:
    """List causes, or record a decision about some. Without a name, --status filters the list."""
    if names and backend:
        raise UsageError("--backend filters the whole list, so give it without names")
    if join and split:
        raise UsageError("give --join or --split, not both")
    if not names and (join or split or link is not None or note is not None):
        raise UsageError("--link, --note, --join and --split need the name of a finding or a cause")
    if link and not re.fullmatch(r"https?://[^\s/]+\S*", link := link.strip(), re.IGNORECASE):
        raise UsageError(f'--link takes an address that starts with https://, not "{link}"; other text goes in --note')
    status = None if status is None else status_named(status)
    decision = {key: value for key, value in (("status", status), ("link", link), ("note", note)) if value is not None}
    own, night = require_ours(results), last_night(results)
    store = Triage(Results(night.results), own) if night else Triage(own)
    signatures = store.named(names) if names else None
    if signatures and (join or split):
        store.join(signatures) if join else store.split(signatures)
    if signatures and decision:
        store.decide(signatures, decision)
    if signatures and not as_json and (decision or join):
        signatures = store.causes_of(signatures)  # all that was changed
    rows = store.ranked(signatures, None if names else status)
    if backend:
        wanted = _backend_names(backend, store.rows.values())
        rows = [row for row in rows if row["backend"] in wanted]
    if as_json:
        for row in rows:
            cells = {column: cell for column, cell in row.items() if column != STAMP}
            print_json(cells | {"rank_reason": store.reason(row["signature"])})
        return
    causes = [list(members) for _, members in itertools.groupby(rows, key=lambda row: row["family"])]
    shown = causes if names or show_all else causes[:_PAGE]
    for members in shown:
        _show(members, store.reason(members[0]["signature"]))
    if not names:
        rest = f" These are the first {len(shown)}; --all lists the rest." if len(shown) < len(causes) else ""
        out.print(f"\n{counted(causes_in(rows), 'cause')}, with {counted(len(rows), 'finding')}.{rest}")


def _backend_names(texts: Sequence[str], rows: Iterable[Row]) -> set[str]:
    """A plugin's findings can be listed where it is not installed."""
    known = {*backend_names(), *(row["backend"] for row in rows)}
    if unknown := [text for text in texts if text not in known]:
        raise UsageError(f'--backend: "{unknown[0]}" is not the name of a backend (known: {", ".join(sorted(known))})')
    return set(texts)


def _show(cause: Sequence[Row], reason: str) -> None:
    """A cause is printed in one call: with a call for each line, a long list takes a second more."""
    lines = [Text.styled(printable(cause[0]["family"]), "bold")]
    if reason:
        lines.append(Text(printable(f"  {reason}")))
    for row in cause:
        runtime = f"  (on the runtime: {row['on_runtime']})" if row["on_runtime"] else ""
        upstream = f"  ({FIXED_UPSTREAM})" if is_fixed_upstream(row) else ""
        head = f"{row['state']:10}{row['status']:10}{row['hits']:>6}  {row['signature']}{runtime}{upstream}"
        lines.append(Text.assemble((f"  {row['outcome']:12}", style_of(row["outcome"])), printable(head)))
    for line in dict.fromkeys(row[column] for column in ("link", "note") for row in cause if row[column]):
        lines.append(Text.styled(printable(f"  {line}"), "dim"))
    for line in dict.fromkeys(row[CONFLICT] for row in cause if row[CONFLICT]):
        lines.append(Text.styled(printable(f"  in conflict, {line}"), "yellow"))
    out.print(Text("\n").join(lines))


def report(
    results: ResultsFlag = RESULTS,
    corpus: CorpusFlag = CORPUS,
    no_finish: Annotated[bool, typer.Option("--no-finish", help="Run no backend; leave out missing reports.")] = False,
) -> None:
    """Write the bug reports that runs left for later, the CSV files, and the dashboard, index.html."""
    store, night = require_ours(results, reports=[PAGE]), last_night(results, corpus)
    store, cases = (Results(night.results), Corpus(night.corpus)) if night else (store, Corpus(corpus))
    if not night and (results / "findings.csv").exists():
        store.follow(cases, whole=False)
        store.update()
    try:
        if not (night or no_finish):
            _finish(store, cases)
    finally:  # after Ctrl-C too, with the reports that are ready
        out.print(f"Wrote {dashboard(store, cases, results)}")


def _finish(store: Results, cases: Corpus) -> None:
    if not (causes := unfinished_causes(store, cases)):
        return
    out.print(f"Writing the workaround and the bug report of {counted(len(causes), 'cause')}; Ctrl-C skips the rest.")
    reasons = track(finish(causes, store), "", len(causes), console=out, transient=True, disable=not out.is_terminal)
    for reason, count in Counter(filter(None, reasons)).items():
        err.print(printable(f"{counted(count, 'cause')} left without a report: {reason}"))


def dashboard(store: Results, cases: Corpus, results: Path) -> Path:
    """The page goes in `results`, wherever its data is."""
    from fuzz.reports.dashboard import write_dashboard  # pandas takes half a second to import

    page = write_dashboard(store, cases)
    if store.folder.resolve() != results.resolve():
        write_report(results / page.name, page.read_bytes())
    return results / page.name


def merge(
    shards: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Each holds corpus/ and results/.")],
    results: ResultsFlag = RESULTS,
    corpus: CorpusFlag = CORPUS,
) -> None:
    """Join the output of several machines. Merging twice counts nothing twice."""
    merged = merge_shards(shards, corpus, results)
    for line in merged.left_out:
        err.print(printable(line))
    new = counted(len(merged.new), "new finding")
    out.print(f"Merged {counted(len(shards), 'folder')}: {new}, {merged.total} in all.")
