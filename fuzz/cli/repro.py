"""`fuzz repro`."""

from pathlib import Path
from typing import Annotated

import typer

from fuzz.api.reproducing import reproducer
from fuzz.cli.common import (
    CORPUS,
    RESULTS,
    BackendFlag,
    CorpusFlag,
    ResultsFlag,
    err,
    named_backends,
    printable,
)
from fuzz.findings.exit_status import Answer, Check, exit_status
from fuzz.store.shards import Shard


def repro(
    case: Annotated[Path, typer.Argument(metavar="CASE", help="A case's file, a cause's name or a signature.")],
    backend: BackendFlag = None,
    issue: Annotated[bool, typer.Option("--issue", help="Print a whole bug report, in Markdown.")] = False,
    include_my_data: Annotated[
        bool, typer.Option("--include-my-data", help="Print your model's own weights and inputs, if the case has them.")
    ] = False,
    results: ResultsFlag = RESULTS,
    corpus: CorpusFlag = CORPUS,
) -> None:
    """Print a standalone test that fails as the case does."""
    text, warning = reproducer(case, named_backends(backend), issue, Shard(corpus, results), include_my_data)
    if warning:
        err.print(printable(warning), style="yellow")
    print(text, end="")
    raise typer.Exit(exit_status([Check(Answer.PASSED if text else Answer.MISSED)]))
