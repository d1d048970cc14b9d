"""Prints what stored results say of ops."""

import itertools
from dataclasses import asdict

from rich.text import Text

from fuzz.api.ops_stored import Answer
from fuzz.cli.common import out, print_json, printable
from fuzz.cli.ops_marks import FOOTNOTE, WIDTH, cell, is_starred

_CLOSING = """These are the known failures. Each was seen on its example, and a use like it may still work.
`fuzz ops FILE.py:FUNCTION` tries the uses in your own model."""


def print_rows(answers: list[Answer]) -> None:
    for answer in answers:
        print_json(asdict(answer))


def show_in_full(answers: list[Answer]) -> None:
    widths = [max((len(_source(each)[place]) for each in answers), default=0) for place in range(3)]
    for op, rows in itertools.groupby(answers, lambda each: each.op):
        out.print(printable(op), style="bold")
        for answer in rows:
            source = printable("  ".join(map(str.ljust, _source(answer), widths)))
            caveat = f" ({answer.caveat})" if answer.caveat else ""
            out.print(Text.assemble(f"  {source}  ", cell(answer.status, values_checked=True), caveat))
            for each in answer.conditions:
                older = f" (seen on {each.version})" if each.version != answer.version else ""
                out.print(printable(f"    - {each.text}{older}"))
                for line in filter(None, (each.example.replace("\n", "; "), each.detail)):
                    out.print(printable(f"        {line}"), style="dim")
        out.print()
    if any(each.conditions for each in answers):
        out.print(_CLOSING)


def show_grid(answers: list[Answer]) -> None:
    backends = list(dict.fromkeys(each.backend for each in answers))
    first = max((len(each.op) for each in answers), default=0) + 2
    width = max([WIDTH, *(len(name) + 2 for name in backends)])
    out.print(printable(" " * first + "".join(name.ljust(width) for name in backends).rstrip()), style="bold")
    for op, rows in itertools.groupby(answers, lambda each: each.op):
        line = Text.assemble(printable(op).ljust(first), *(cell(it.status, it.values_checked, width) for it in rows))
        line.rstrip()
        out.print(line)
    out.print()
    for source in sorted({_source(each) for each in answers if each.evidence}):
        out.print(printable("{} {}: {}".format(*source)))
    if any(is_starred(each.status, each.values_checked) for each in answers):
        out.print(FOOTNOTE)
    out.print("An op `fails` if any use of it is known to. `fuzz ops OP` gives the conditions.")


def _source(answer: Answer) -> tuple[str, str, str]:
    return answer.backend, answer.version, answer.evidence
