"""`fuzz reduce`."""

import textwrap
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from fuzz.api.reducing import Reduction, attempts
from fuzz.case.display import program_text
from fuzz.cli.common import (
    FOUND,
    NOT_JUDGED,
    BackendFlag,
    JsonFlag,
    StrictFlag,
    counted,
    err,
    named_backends,
    out,
    print_json,
    printable,
    style_of,
)
from fuzz.diagnose.records import Attempt, Cause


def reduce(
    target: Annotated[
        str, typer.Argument(help="CASE.json, FILE.py:FUNCTION or MODEL.pt2. The last two are code, and run.")
    ],
    backend: BackendFlag = None,
    strict: StrictFlag = False,
    folder: Annotated[Path, typer.Option("--out", metavar="DIR", help="Where the minimal cases go.")] = Path("reduced"),
    as_json: JsonFlag = False,
) -> None:
    """Cut a failing case or model down to one minimal case for each cause."""
    done: list[Attempt] = []
    if err.is_terminal:
        err.print(f"Reducing {target} ...", style="dim")
    for attempt in attempts(target, named_backends(backend), strict, folder):
        shown = {cause.result.signature for cause in Reduction(done).causes}
        _print_json(attempt, shown) if as_json else _show(attempt, shown)
        done.append(attempt)
    reduction = Reduction(done)
    if not as_json:
        _summarise(reduction)
    raise typer.Exit(FOUND if reduction.fails else 0 if reduction.ok else NOT_JUDGED)


def _print_json(attempt: Attempt, shown: set[str | None]) -> None:
    for cause in attempt.causes:
        if cause.result.signature not in shown:
            print_json(
                cause.result.to_json() | {"places": cause.places, "workaround": cause.workaround, "runs": cause.runs}
            )
    if attempt.unexplained or not attempt.causes:
        detail = attempt.unexplained or attempt.result.detail
        print_json(attempt.result.to_json() | {"detail": detail, "unchecked": attempt.unchecked})


def _show(attempt: Attempt, shown: set[str | None]) -> None:
    result = attempt.result
    size = counted(len(result.program.steps), "step")
    verdict = counted(len(attempt.causes), "cause") if attempt.causes else result.outcome
    out.print(
        Text.assemble(
            (f"{result.backend}", "bold"),
            f" ({result.version}, {result.evidence}), {size}: ",
            (verdict, style_of(result.outcome)),
        )
    )
    for cause in attempt.causes:
        if cause.result.signature in shown:
            out.print(f"\n  {cause.result.outcome} in {cause.result.culprit}, as above")
        else:
            _show_cause(cause)
    notes = [attempt.unexplained, *(f"not checked: {each}" for each in attempt.unchecked), result.caveat]
    for note in filter(None, notes):
        out.print(printable(f"  {note}"), style="yellow")
    out.print()


def _show_cause(cause: Cause) -> None:
    result = cause.result
    out.print(
        Text.assemble(
            "\n  ",
            (result.outcome.upper(), style_of(result.outcome)),
            printable(f" in {result.culprit}: {result.detail}"),
        )
    )
    lines = [
        *program_text(result.program).splitlines(),
        *(f"at {place}" for place in cause.places),
        f"written to {result.case}",
    ]
    if cause.workaround:
        lines += ["The conversion is right without that pass:", textwrap.indent(cause.workaround, "    ")]
    out.print(printable(textwrap.indent("\n".join(lines), "    ")))


def _summarise(reduction: Reduction) -> None:
    if reduction.causes:
        out.print(f"{counted(len(reduction.causes), 'cause')}. `fuzz repro CASE --issue` writes a bug report for one.")
    elif reduction.fails:
        out.print("It fails, but no cause could be cut out of it.")
    elif reduction.ok:
        gaps = any(attempt.unchecked or attempt.result.caveat for attempt in reduction.attempts)
        out.print(
            "No fault found, apart from what was not checked."
            if gaps
            else "All is well: the results agree with eager PyTorch."
        )
    else:
        out.print("Nothing could be checked.")
