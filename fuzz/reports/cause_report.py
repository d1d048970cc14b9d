"""One finding's report as that of its whole cause. Needs no torch."""

from collections.abc import Mapping, Sequence
from textwrap import fill

from fuzz.reports.markdown import fenced, heading
from fuzz.reports.titles import Details, title_of

_SHOWN = 8  # other symptoms; a maintainer wants the breadth, not every hit


def for_cause(report: str, title: str, others: Sequence[Details], links: Sequence[str] = ()) -> str:
    """With the cause's own title, the symptoms of its other findings, and where it has been reported."""
    parts = [heading(title), report.partition("\n")[2].strip("\n")]
    if others:
        chosen = _varied(others)
        said = "These seem to have the same cause, so a fix can be checked on them too."
        parts += ["## Other symptoms", said, fenced("\n\n".join(map(_symptom, chosen)))]
        parts += [f"And {len(others) - len(chosen)} more."] * (len(others) > len(chosen))
    if links:
        parts += ["## Already reported", fenced("\n".join(links))]
    return "\n\n".join(parts) + "\n"


def naming_models(report: str, models: Sequence[str]) -> str:
    """With the real architectures that have the failing steps, under its title."""
    if not models:
        return report
    title, _, rest = report.partition("\n")
    said = "It shows in a few steps cut from each of these models, at smaller sizes and with random weights."
    return f"{title}\n\n{said}\n\n{fenced(fill(', '.join(models), break_on_hyphens=False))}\n{rest}"


def _varied(others: Sequence[Details]) -> list[Details]:
    """In their order, but one of each outcome and culprit before a second of any."""
    first: dict[tuple[object, object], int] = {}
    for place, each in enumerate(others):
        first.setdefault((each.get("outcome"), each.get("culprit")), place)
    places = dict.fromkeys([*first.values(), *range(len(others))])
    return [others[place] for place in list(places)[:_SHOWN]]


def _symptom(details: Mapping[str, object]) -> str:
    return f"# {title_of(details).replace('`', '')}\n{details.get('program', '')}".rstrip()
