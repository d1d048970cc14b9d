"""Turns one finding's bug report into that of its whole cause. Needs no torch."""

from collections.abc import Sequence
from textwrap import fill

from fuzz.findings.record import FindingRecord
from fuzz.reports.markdown import fenced, heading
from fuzz.reports.titles import title_of

_SHOWN = 8  # other symptoms; a maintainer wants the breadth, not every hit


def for_cause(report: str, title: str, others: Sequence[FindingRecord], links: Sequence[str] = ()) -> str:
    """Adds the cause's own title, the symptoms of its other findings, and where they have been reported.

    `links` has each finding's link, which may be empty. The first is that of the finding which the report is about.
    """
    parts = [heading(title), report.partition("\n")[2].strip("\n")]
    if others:
        chosen = _varied(others)
        sentence = "These seem to have the same cause, so a fix can be checked on them too."
        parts += ["## Other symptoms", sentence, fenced("\n\n".join(map(_symptom, chosen)))]
        if len(others) > len(chosen):
            parts.append(f"And {len(others) - len(chosen)} more.")
    if links and links[0]:
        parts += ["## Already reported", fenced(links[0])]
    if related := [link for link in dict.fromkeys(links[1:]) if link not in ("", links[0])]:
        sentence = "These are about other symptoms. Read them before you file this one, as the bug may be the same."
        parts += ["## Related reports", sentence, fenced("\n".join(related))]
    return "\n\n".join(parts) + "\n"


def naming_models(report: str, models: Sequence[str]) -> str:
    """Lists, under the title, the real architectures that contain the failing steps."""
    if not models:
        return report
    title, _, rest = report.partition("\n")
    sentence = "It shows in a few steps cut from each of these models, at smaller sizes and with random weights."
    return f"{title}\n\n{sentence}\n\n{fenced(fill(', '.join(models), break_on_hyphens=False))}\n{rest}"


def _varied(others: Sequence[FindingRecord]) -> list[FindingRecord]:
    """In their order, but one of each outcome and culprit before a second of any."""
    first: dict[tuple[str, str], int] = {}
    for index, record in enumerate(others):
        first.setdefault((record.outcome, record.culprit), index)
    indices = dict.fromkeys([*first.values(), *range(len(others))])
    return [others[index] for index in list(indices)[:_SHOWN]]


def _symptom(record: FindingRecord) -> str:
    return f"# {title_of(record).replace('`', '')}\n{record.program}".rstrip()
