"""`fuzz triage`, `fuzz report` and `fuzz merge`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from fuzz.cli.common import (
    CORPUS,
    RESULTS,
    CorpusFlag,
    JsonFlag,
    ResultsFlag,
    counted,
    out,
    print_json,
    printable,
    style_of,
)
from fuzz.store.decisions import decide, find, ranked
from fuzz.store.merge import merge_shards
from fuzz.store.results import STATUSES, Results


def triage(
    signature: Annotated[str | None, typer.Argument(help="A signature, its start, or its case's file.")] = None,
    status: Annotated[str | None, typer.Option("--status", metavar="S", help=", ".join(STATUSES))] = None,
    link: Annotated[str | None, typer.Option("--link", metavar="URL")] = None,
    note: Annotated[str | None, typer.Option("--note", metavar="TEXT")] = None,
    results: ResultsFlag = RESULTS,
    as_json: JsonFlag = False,
) -> None:
    """List findings, or record a decision about one. Without a signature, --status filters the list."""
    store = Results(results)
    decision = {key: value for key, value in (("status", status), ("link", link), ("note", note)) if value is not None}
    if signature is None:
        rows = ranked(store, decision)
    else:
        rows = [decide(store, signature, decision) if decision else find(store, signature)]
    for row in rows:
        if as_json:
            print_json(row)
            continue
        head = f"{row['state']:10}{row['status']:10}{row['hits']:>6}  {row['signature']}"
        out.print(Text.assemble((f"{row['outcome']:12}", style_of(row["outcome"])), printable(head)))
        for line in filter(None, (row["link"], row["note"])):
            out.print(printable(f"{'':40}{line}"), style="dim")
    if signature is None and not as_json:
        families = counted(len({row["family"] for row in rows}), "family", "families")
        out.print(f"\n{counted(len(rows), 'finding')} in {families}.")


def report(results: ResultsFlag = RESULTS, corpus: CorpusFlag = CORPUS) -> None:
    """Write the dashboard, index.html, beside the CSV files."""
    from fuzz.reports.dashboard import write_dashboard  # pandas takes half a second to import

    out.print(f"Wrote {write_dashboard(results, corpus)}")


def merge(
    shards: Annotated[list[Path], typer.Argument(metavar="DIR...", help="Each holds corpus/ and results/.")],
    results: ResultsFlag = RESULTS,
    corpus: CorpusFlag = CORPUS,
) -> None:
    """Join the output of several machines. Merging twice counts nothing twice."""
    new, total = merge_shards(shards, corpus, results)
    out.print(f"Merged {counted(len(shards), 'folder')}: {counted(len(new), 'new finding')}, {total} in all.")
