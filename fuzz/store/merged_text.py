"""Undoes what git's merge of lines does to a CSV file, so that the rows of both sides can be read."""

import re
from collections.abc import Callable

_CONFLICT = re.compile(
    r"^<{7}(?: [^\n]*)?\r?\n(?P<ours>.*?)(?:^\|{7}[^\n]*\n.*?)?^={7}\r?\n(?P<theirs>.*?)^>{7}[^\n]*\n?",
    re.MULTILINE | re.DOTALL,
)


def sides_of(text: str) -> list[str]:
    """The text itself or, if it has conflict marks, the whole text as each side had it."""
    if "<<<<<<<" not in text:
        return [text]
    return [_CONFLICT.sub(rf"\g<{side}>", text) for side in ("ours", "theirs")]


def with_whole_rows(lines: list[str], is_key: Callable[[str], object]) -> list[str]:
    """A note may run over several lines, and `merge=union` doubles only those lines that both sides changed.

    So two first lines may share one last line, or two last lines one first. `is_key` knows a row by its first cell.
    """
    rows: list[list[str]] = []
    unfinished: list[list[str]] = []  # rows that are inside a quoted cell
    finished: list[str] = []  # the last row of several lines
    for line in lines:
        toggles_quote = line.count('"') % 2 == 1
        if (toggles_quote or unfinished) and "," in line and is_key(line.partition(",")[0]):
            rows.append([line])
            if toggles_quote:
                unfinished.append(rows[-1])
        elif unfinished:
            for row in unfinished:
                row.append(line)
            if toggles_quote:
                finished, unfinished = unfinished[-1], []
        elif toggles_quote and finished and not _opens_a_cell(line):
            rows.append([*finished[:-1], line])
        else:
            rows.append([line])
            if toggles_quote and _opens_a_cell(line):  # a row whose columns a spreadsheet has moved
                unfinished.append(rows[-1])
    return [line for row in rows for line in row]


def _opens_a_cell(line: str) -> bool:
    return bool(re.match(r'[^"]*[,;\t|]"[^,]', line))
