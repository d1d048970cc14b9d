"""The section "Workaround" of a bug report. Needs no torch."""

import re

from fuzz.case.remedy import Mending
from fuzz.findings.record import FindingRecord
from fuzz.reports.markdown import code, fenced

_LONGEST_WORKAROUND = 40  # lines; a decomposition can have hundreds
_SECTION = re.compile(r"(?<=\n## Workaround\n\n).*(?=\n\n## What ran\n)", re.DOTALL)


def workaround_paragraphs(remedy: Mending) -> list[str]:
    if not remedy:
        return [f"None was found: {code(str(remedy))}."]
    if not remedy.lines_checked:
        return [f"This may help: {code(str(remedy))}."]
    sentence = f"This was tried, and {'works' if remedy.values_checked else 'runs'}: {code(str(remedy))}."
    if remedy.lines.count("\n") >= _LONGEST_WORKAROUND:
        return [f"{sentence} Its lines are too many to show."]
    return [sentence, fenced(remedy.lines, "python")] if remedy.lines else [sentence]


def stored_report(record: FindingRecord) -> str:
    """A finding's stored report. Its workaround is written anew, so that unchecked lines are not shown as tried."""
    if record.remedy is not None:
        section = "\n\n".join(workaround_paragraphs(record.remedy))
    elif record.has_unchecked_remedy:
        section = "The stored workaround cannot be read. `fuzz replay --record` looks for one again."
    else:
        return record.report
    return _SECTION.sub(lambda _: section, record.report)
