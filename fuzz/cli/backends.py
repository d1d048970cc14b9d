"""`fuzz backends`."""

from typing import Annotated

import typer
from rich.text import Text

from fuzz.api.checking import check_backend
from fuzz.backends.protocol import Status
from fuzz.backends.registry import backend_names, complete, find_backend, prepare, status_of
from fuzz.backends.spec import BackendError, Spec
from fuzz.cli.common import JsonFlag, err, out, print_json, printable
from fuzz.findings.exit_status import Answer, Check, exit_status


def backends(
    install: Annotated[list[str] | None, typer.Option("--install", metavar="B", help="Make this one ready.")] = None,
    check: Annotated[str | None, typer.Option("--check", metavar="B", help="Test it against the protocol.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show what is ready, in which mode, and the one step that would make the rest ready."""
    specs = [prepare(text, err.print, install=True) for text in install or ()]
    if check is not None:
        problems = check_backend(check)
        said = "\n".join(problems) or f"{check} keeps to the protocol."
        print_json({"backend": check, "problems": problems}) if as_json else out.print(printable(said))
        raise typer.Exit(exit_status([Check(Answer.FAILED if problems else Answer.PASSED)]))
    checks = []
    for spec in specs or map(Spec, backend_names()):
        try:
            status, backend = status_of(spec), find_backend(spec.name)
            options = complete(spec).options
            choices = backend.options(spec)
        except BackendError as error:
            status, backend, options, choices = Status(False, advice=str(error)), None, {}, {}
        checks.append(Check(Answer.PASSED if status.ready else Answer.MISSED))
        if as_json:
            print_json({"backend": spec.name} | vars(status) | {"options": dict(options)})
            continue
        state = ("ready", "green") if status.ready else ("not ready", "yellow")
        out.print(
            Text.assemble(
                (f"{spec.name:11} ", "bold"),
                f"{status.version:10}",
                state,
                f", {status.evidence}" * bool(status.evidence),
            )
        )
        listed = "  ".join(
            f"{key}={'|'.join(each.grammar.words if each.grammar else each.choices) or '...'}"
            for key, each in choices.items()
        )
        for line in filter(None, [backend and backend.summary, listed, status.caveat]):
            out.print(f"{'':12}{line}", style="dim")
        if status.advice:
            out.print(f"{'':12}{status.advice}")
    if install:
        raise typer.Exit(exit_status(checks))
