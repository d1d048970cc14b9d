"""Prints what stored results say of ops."""

import itertools
from dataclasses import asdict

from rich.text import Text

from fuzz.cli.common import out, print_json, printable
from fuzz.cli.ops_marks import FOOTNOTE, WIDTH, cell, is_starred
from fuzz.findings.op_support import Support
from fuzz.reports.accuracy_lines import RIGHT, accuracy_lines
from fuzz.reports.op_answers import OpAnswer

_CLOSING = """These are the known failures. Each was seen on its example, and a use like it may still work.
`fuzz ops FILE.py:FUNCTION` tries the uses in your own model."""


def print_rows(answers: list[OpAnswer]) -> None:
    for answer in answers:
        print_json(asdict(answer) | {"accuracy": [measurement.to_json() for measurement in answer.accuracy]})


def show_in_full(answers: list[OpAnswer]) -> None:
    widths = [max((len(_source(answer)[index]) for answer in answers), default=0) for index in range(3)]
    for op, rows in itertools.groupby(answers, lambda answer: answer.op):
        out.print(printable(op), style="bold")
        for answer in rows:
            source = printable("  ".join(map(str.ljust, _source(answer), widths)))
            remarks = "; ".join(filter(None, [_depth(answer), answer.caveat]))
            caveat = f" ({remarks})" if remarks else ""
            out.print(Text.assemble(f"  {source}  ", cell(answer.status, values_checked=True), caveat))
            for failure in answer.conditions:
                older = f" (seen on {failure.version})" if failure.version != answer.version else ""
                out.print(printable(f"    - {failure.text}{older}"))
                for line in filter(None, (failure.example.replace("\n", "; "), failure.detail)):
                    out.print(printable(f"        {line}"), style="dim")
            for line in accuracy_lines(answer.accuracy):
                out.print(printable(f"    {line}"))
        out.print()
    if any(answer.accuracy for answer in answers):
        out.print(RIGHT)
    if any(answer.conditions for answer in answers):
        out.print(_CLOSING)


def show_grid(answers: list[OpAnswer]) -> None:
    backends = list(dict.fromkeys(answer.backend for answer in answers))
    first = max((len(answer.op) for answer in answers), default=0) + 2
    width = max([WIDTH, *(len(name) + 2 for name in backends)])
    out.print(printable(" " * first + "".join(name.ljust(width) for name in backends).rstrip()), style="bold")
    for op, rows in itertools.groupby(answers, lambda answer: answer.op):
        cells = (cell(answer.status, answer.values_checked, width) for answer in rows)
        line = Text.assemble(printable(op).ljust(first), *cells)
        line.rstrip()
        out.print(line)
    out.print()
    for source in sorted({_source(answer) for answer in answers if answer.evidence}):
        out.print(printable("{} {}: {}".format(*source)))
    if any(is_starred(answer.status, answer.values_checked) for answer in answers):
        out.print(FOOTNOTE)
    out.print("An op `fails` if any use of it is known to. `fuzz ops OP` gives the conditions.")


def _depth(answer: OpAnswer) -> str:
    """How much lies behind `works`."""
    if answer.status != Support.WORKS:
        return ""
    return "tried on every dtype" if answer.every_dtype else "no finding so far"


def _source(answer: OpAnswer) -> tuple[str, str, str]:
    return answer.backend, answer.version, answer.evidence
