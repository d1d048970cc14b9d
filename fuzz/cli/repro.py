"""`fuzz repro`."""

from pathlib import Path
from typing import Annotated

import typer

from fuzz.api.reproducing import reproducer
from fuzz.cli.common import NOT_JUDGED, BackendFlag, err, named_backends, printable


def repro(
    case: Annotated[Path, typer.Argument(metavar="CASE")],
    backend: BackendFlag = None,
    issue: Annotated[bool, typer.Option("--issue", help="Print a whole bug report, in Markdown.")] = False,
) -> None:
    """Print a standalone program that fails as the case does."""
    text, warning = reproducer(case, named_backends(backend), issue)
    if warning:
        err.print(printable(warning), style="yellow")
    print(text, end="")
    raise typer.Exit(0 if text else NOT_JUDGED)
