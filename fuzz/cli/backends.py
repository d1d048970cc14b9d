"""`fuzz backends`."""

from collections.abc import Mapping
from typing import Annotated

import typer
from rich.text import Text

from fuzz.api.checking import check_backend
from fuzz.backends.protocol import Option, Status
from fuzz.backends.registry import backend_names, prepare, resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.cli.common import JsonFlag, err, out, print_json, printable
from fuzz.findings.exit_status import Answer, Check, exit_status


def backends(
    install: Annotated[list[str] | None, typer.Option("--install", metavar="B", help="Install this backend.")] = None,
    check: Annotated[
        str | None, typer.Option("--check", metavar="B", help="Test this backend against the protocol.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show which backends are ready, in which mode, and how to make the others ready."""
    specs = [prepare(text, err.print, install=True) for text in install or ()]
    if check is not None:
        problems = check_backend(check)
        if as_json:
            print_json({"backend": check, "problems": problems})
        else:
            out.print(printable("\n".join(problems) or f"{check} keeps to the protocol."))
        raise typer.Exit(exit_status([Check(Answer.FAILED if problems else Answer.PASSED)]))
    checks = []
    for spec in specs or map(Spec, backend_names()):
        try:
            backend = resolve(spec)
            status, summary = backend.status(), backend.declared.summary
            values, options = backend.spec.options, backend.options()
        except BackendError as error:
            status, summary, values, options = Status(False, advice=str(error)), "", {}, {}
        checks.append(Check(Answer.PASSED if status.ready else Answer.MISSED))
        if as_json:
            print_json({"backend": spec.name} | vars(status) | {"options": dict(values)})
        else:
            _show(spec.name, status, summary, options)
    if install:
        raise typer.Exit(exit_status(checks))


def _show(name: str, status: Status, summary: str, options: Mapping[str, Option]) -> None:
    state = ("ready", "green") if status.ready else ("not ready", "yellow")
    evidence = f", {status.evidence}" if status.evidence else ""
    out.print(Text.assemble((f"{name:11} ", "bold"), f"{status.version:10}", state, evidence))
    choices = "  ".join(
        f"{key}={'|'.join(option.grammar.words if option.grammar else filter(None, option.choices)) or '...'}"
        for key, option in options.items()
    )
    for line in filter(None, [summary, choices, status.caveat]):
        out.print(f"{'':12}{line}", style="dim")
    if status.advice:
        out.print(f"{'':12}{status.advice}")
