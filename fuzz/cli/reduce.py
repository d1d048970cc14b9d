"""`fuzz reduce`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from fuzz.api.reducing import ReduceCommand, model_name
from fuzz.cli.common import BackendFlag, JsonFlag, StrictFlag, duration, named_backends
from fuzz.cli.reduce_view import JsonView, TextView


def reduce(
    target: Annotated[
        str, typer.Argument(help="CASE.json, FILE.py:FUNCTION or MODEL.pt2. The last two are code, which is run.")
    ],
    backend: BackendFlag = None,
    strict: StrictFlag = False,
    folder: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the minimal cases go.")] = Path("reduced"),
    package: Annotated[
        Path | None, typer.Option("--package", metavar="PATH", help="Compare this converted model with the module.")
    ] = None,
    time: Annotated[
        str | None, typer.Option("--time", metavar="10m", help="Stop after this long, and keep what was found.")
    ] = None,
    fix: Annotated[
        Path | None, typer.Option("--fix", metavar="FILE.py", help="Write a tested script that converts the model.")
    ] = None,
    min_snr: Annotated[
        float | None,
        typer.Option(
            "--min-snr",
            metavar="DB",
            help="The least signal to noise in a model's output; 20 by default. If given, compression counts too.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check a model's conversion or a case, and give a minimal case and a remedy for each cause."""
    view = JsonView() if as_json else TextView(is_model=bool(model_name(target)))
    seconds = None if time is None else duration(time)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    command = ReduceCommand(
        named_backends(backend), strict, folder, package, seconds, view.show, True, fix, min_snr=min_snr
    )
    with view.progress():
        reduction = command.run(target)
    view.close(reduction)
    raise typer.Exit(reduction.status)
