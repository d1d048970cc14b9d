"""The section "Workaround" of a bug report. Needs no torch."""

import re
from collections.abc import Mapping
from typing import Any

from fuzz.case.remedy import Mending
from fuzz.reports.markdown import fenced
from fuzz.reports.summary import code

_LONGEST_WORKAROUND = 40  # lines; a decomposition can have hundreds
_SECTION = re.compile(r"(?<=\n## Workaround\n\n).*(?=\n\n## What ran\n)", re.DOTALL)


def workaround_paragraphs(mending: Mending) -> list[str]:
    if not mending:
        return [f"None was found: {code(str(mending))}."]
    if not mending.lines_checked:
        return [f"This may help: {code(str(mending))}."]
    said = f"This was tried, and {'works' if mending.values_checked else 'runs'}: {code(str(mending))}."
    if mending.lines.count("\n") >= _LONGEST_WORKAROUND:
        return [f"{said} Its lines are too many to show."]
    return [said, fenced(mending.lines, "python")] if mending.lines else [said]


def stored_report(details: Mapping[str, Any]) -> str:
    """A finding's stored report. Its workaround is written anew, so that unchecked lines are not shown as tried."""
    report = str(details.get("report") or "")
    if not details.get("remedy"):
        return report
    section = "\n\n".join(workaround_paragraphs(Mending.from_json(details["remedy"])))
    return _SECTION.sub(lambda _: section, report)
