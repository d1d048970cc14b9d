"""Prints a model's op table, each row as soon as it is known."""

from collections import Counter, defaultdict

from rich.text import Text

from fuzz.api.ops_model import Column, OpTable
from fuzz.cli.common import counted, err, out, print_json, printable
from fuzz.cli.ops_marks import FOOTNOTE, WIDTH, cell, is_starred
from fuzz.diagnose.use_records import Use, UseResult
from fuzz.findings.op_support import Support

_SOURCE_LINES = 3  # shown for one entry; a model repeats a line in every layer


def print_rows(table: OpTable) -> None:
    for note in table.notes:
        err.print(printable(f"not checked: {note}"))
    for use, trials in table.rows():
        for column, trial in zip(table.columns, trials, strict=True):
            status = column.status
            what = {"op": use.op.split(".")[1], "overload": use.op, "use": use.text, "count": use.count}
            ran = {"backend": column.spec.portable, "version": status.version, "evidence": status.evidence}
            print_json(what | {"places": use.places} | ran | vars(trial) | {"caveat": status.caveat})


def show(table: OpTable) -> None:
    labels = [_label(column, table.columns) for column in table.columns]
    widths = [max(WIDTH, len(label) + 2) for label in labels]
    for column in table.columns:
        caveat = f": {column.status.caveat}" if column.status.caveat else ""
        out.print(printable(f"{column.spec.portable} ({column.status.version}, {column.status.evidence}){caveat}"))
    out.print(f"\n{''.join(map(str.ljust, labels, widths))}times  use", style="bold")
    tried: list[tuple[Use, list[UseResult]]] = []
    for use, trials in table.rows():
        cells = [cell(trial.status, trial.values_checked, width) for trial, width in zip(trials, widths, strict=True)]
        out.print(Text.assemble(*cells, printable(f"{use.count:5}  {use.text}")))
        tried.append((use, trials))
    if any(is_starred(trial.status, trial.values_checked) for _, trials in tried for trial in trials):
        out.print(FOOTNOTE)
    for status in (Support.FAILS, Support.UNSUPPORTED, Support.UNCHECKED):
        _explain(status, labels, tried)
    for note in table.notes:
        out.print(printable(f"\nnot checked: {note}"), style="yellow")
    steps = counted(sum(use.count for use in table.uses), "step")
    ops = counted(len({use.op for use in table.uses}), "op")
    out.print(f"\n{counted(len(tried), 'distinct use')} of {ops}, in {steps}.")
    for index, label in enumerate(labels):
        counts = Counter(trials[index].status for _, trials in tried)
        out.print(f"  {label}: {', '.join(f'{counts[status]} {status}' for status in Support if counts[status])}")
    out.print("Each use ran by itself. `fuzz reduce` checks the whole model, where graph passes join ops.")


def _label(column: Column, columns: list[Column]) -> str:
    """The backend's name, with whatever differs from the other columns of that backend."""
    spec = column.spec
    others = [other.spec for other in columns if other.spec.name == spec.name]
    release = f"@{column.status.version}" if any(other.release != spec.release for other in others) else ""
    options = [value for key, value in spec.options.items() if any(other.options.get(key) != value for other in others)]
    return printable(spec.name + release + (f":{','.join(options)}" if options else ""))


def _explain(status: Support, labels: list[str], tried: list[tuple[Use, list[UseResult]]]) -> None:
    """Uses of one op with the same result share an entry."""
    groups: dict[tuple[str, str, str], list[Use]] = defaultdict(list)
    for use, trials in tried:
        alike = defaultdict(list)
        for label, trial in zip(labels, trials, strict=True):
            if trial.status == status:
                alike[trial.detail].append(label)
        for detail, names in alike.items():
            groups[use.op, ", ".join(names), detail].append(use)
    for (op, backends, detail), uses in groups.items():
        out.print(Text.assemble("\n", cell(status, True), printable(f" on {backends}: {op}: {detail}")))
        if status != Support.UNCHECKED:
            for use in uses:
                out.print(printable(f"    {use.text}"))
        lines = list(dict.fromkeys(line for use in uses for line in use.places))
        for line in lines[:_SOURCE_LINES]:
            out.print(printable(f"    at {line}"))
        if len(lines) > _SOURCE_LINES:
            out.print(f"    and at {len(lines) - _SOURCE_LINES} more, which --json lists")
