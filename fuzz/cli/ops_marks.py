"""How both kinds of op table write a cell."""

from rich.text import Text

from fuzz.findings.op_support import Support

WIDTH = max(map(len, Support)) + 2
FOOTNOTE = "* Values were not checked: only that it runs, and its shapes and dtypes."
_STYLES = {Support.WORKS: "green", Support.FAILS: "bold red", Support.UNSUPPORTED: "yellow", Support.UNCHECKED: "dim"}


def is_starred(status: Support, values_checked: bool) -> bool:
    return status == Support.WORKS and not values_checked


def cell(status: Support, values_checked: bool, width: int = 0) -> Text:
    word = f"{status}*" if is_starred(status, values_checked) else str(status)
    return Text.assemble((word, _STYLES[status]), " " * (width - len(word)))
