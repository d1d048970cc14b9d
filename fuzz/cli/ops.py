"""`fuzz ops`."""

from pathlib import Path
from typing import Annotated

import typer

from fuzz.api.ops_model import OpTable
from fuzz.api.ops_stored import known_results
from fuzz.api.reducing import model_name
from fuzz.backends.spec import Spec
from fuzz.cli import ops_model_view, ops_stored_view
from fuzz.cli.common import RESULTS, BackendFlag, JsonFlag, UsageError, err, named_backends, op_list
from fuzz.findings.exit_status import ExitStatus, exit_status
from fuzz.reports.op_answers import answers
from fuzz.reports.op_names import UnknownOp
from fuzz.runner.client import Runner


def ops(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[OP... or MODEL]",
            help="Ops such as cumsum, or one FILE.py:FUNCTION or MODEL.pt2. The last two are code, which is run.",
        ),
    ] = None,
    backend: BackendFlag = None,
    results: Annotated[
        Path | None, typer.Option("--results", metavar="DIR", help="Answer for ops from this folder alone.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Say which ops work on each backend: by name from stored results, or for a model by trying each use."""
    names = names or []
    if not any(map(model_name, names)):
        _from_results(op_list(names), backend or [], results, as_json)
    elif len(names) > 1 or results:
        raise UsageError("a model is tried by itself: give no other model, op or --results with it")
    else:
        raise typer.Exit(_from_model(names[0], named_backends(backend), as_json))


def _from_results(names: tuple[str, ...], backends: list[str], results: Path | None, as_json: bool) -> None:
    specs = [Spec.parse(text) for text in backends]
    if narrowed := next((spec for spec in specs if spec.release or spec.options), None):
        raise UsageError(
            f"stored results are kept by backend, so write --backend {narrowed.name}; to try {narrowed}, give a model"
        )
    stored = known_results(results or RESULTS, alone=results is not None)
    try:
        found = list(answers(stored, names, list(dict.fromkeys(spec.name for spec in specs))))
    except UnknownOp as error:
        raise UsageError(str(error)) from None
    if as_json:
        ops_stored_view.print_rows(found)
    elif names:
        ops_stored_view.show_in_full(found)
    else:
        ops_stored_view.show_grid(found)


def _from_model(target: str, named: list[Spec], as_json: bool) -> ExitStatus:
    if err.is_terminal:
        err.print(f"Recording {target} ...", style="dim")
    with Runner() as runner:
        table = OpTable(runner, model_name(target), Path(target), named)
        if as_json:
            ops_model_view.print_rows(table)
        else:
            ops_model_view.show(table)
    return exit_status(table.checks)
