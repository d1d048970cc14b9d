"""What the commands share: flags, consoles and small formatters."""

import json
import math
import re
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from fuzz.backends.registry import prepare
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import BUGS, Outcome

# Error text is data: it is never read as markup, and never wrapped, so that it can be copied.
out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)

BackendFlag = Annotated[
    list[str] | None,
    typer.Option("--backend", "-b", metavar="B", help="NAME[@VERSION or @PATH][:key=value,...]. May be repeated."),
]
CorpusFlag = Annotated[Path, typer.Option("--corpus", metavar="DIR", help="The folder of reduced cases.")]
ResultsFlag = Annotated[Path, typer.Option("--results", metavar="DIR", help="The folder of CSV files.")]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print one JSON object a line, and nothing else.")]
StrictFlag = Annotated[bool, typer.Option("--strict", help="Count `precision` as a finding, and name the step.")]
OpsFlag = Annotated[
    list[str] | None, typer.Option("--ops", metavar="OPS", help="Put one of these in every case: add,mul.")
]

CORPUS, RESULTS = Path("corpus"), Path("results")
_UNITS = {"s": 1, "m": 60, "h": 3600, "": 1}


class UsageError(Exception):
    """Flags that make no sense together, or a value that cannot be read."""


def named_backends(texts: list[str] | None) -> list[Spec]:
    return [prepare(text, err.print) for text in dict.fromkeys(texts or ())]


def op_list(flags: list[str] | None) -> tuple[str, ...]:
    return tuple(name for flag in flags or () for name in flag.replace(",", " ").split())


def duration(text: str) -> float:
    part = r"(\d+(?:\.\d+)?)([smh]?)"
    seconds = sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text))
    if not re.fullmatch(r"(\d+(\.\d+)?[smh])+|\d+(\.\d+)?", text) or not 0 < seconds < math.inf:
        raise UsageError(f'--time: "{text}" is not a duration; write 90s, 10m or 1h30m')
    return seconds


def print_json(record: Any) -> None:
    print(json.dumps(record), flush=True)


def print_error(error: object) -> None:
    err.print(Text.assemble(("error: ", "bold red"), printable(str(error))))


def printable(text: str) -> str:
    """Without control characters, with which a stranger's file could drive the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", "?", text)


def style_of(outcome: str) -> str:
    return "bold red" if outcome in BUGS else "green" if outcome == Outcome.AGREE else "yellow"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count} {noun if count == 1 else plural or noun + 's'}"
