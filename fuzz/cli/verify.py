"""`fuzz verify`."""

from typing import Annotated

import typer

from fuzz.api import verifying
from fuzz.backends.registry import prepare
from fuzz.cli import verify_view
from fuzz.cli.common import CORPUS, RESULTS, CorpusFlag, JsonFlag, ResultsFlag, duration, err, print_json, printable
from fuzz.cli.run import JobsFlag, SeedFlag


def verify(
    names: Annotated[list[str], typer.Argument(metavar="NAME...", help="Causes, signatures, or cases' files.")],
    backend: Annotated[str, typer.Option("--backend", "-b", metavar="B@PATH", help="The checkout that has the patch.")],
    base: Annotated[str, typer.Option("--base", metavar="REF", help="The patch is what has changed since REF.")],
    time: Annotated[str | None, typer.Option("--time", metavar="10m", help="How long to run. [default: 2m]")] = None,
    seed: SeedFlag = None,
    jobs: JobsFlag = None,
    corpus: CorpusFlag = CORPUS,
    results: ResultsFlag = RESULTS,
    record: Annotated[bool, typer.Option("--record", help="Make one cause of the findings that it cures.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Check that a patch cures some causes and their variants, and breaks nothing. Prints Markdown."""
    found = verifying.verify(
        names,
        prepare(backend, err.print),
        base,
        seconds=None if time is None else duration(time),
        seed=seed,
        jobs=jobs,
        corpus=corpus,
        results=results,
        record=record,
        say=lambda line: err.print(printable(line), style="dim"),
    )
    if as_json:
        print_json(verify_view.as_json(found))
    else:
        print(printable(verify_view.markdown(found)))
    raise typer.Exit(found.status)
