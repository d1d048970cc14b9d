"""Says what a campaign is aimed at, and how much of that its cases reached."""

from collections import defaultdict
from collections.abc import Iterable

from fuzz.backends.spec import Spec
from fuzz.campaign.events import Finished, Reach, Tally
from fuzz.cli.common import counted, out, printable
from fuzz.runner.aim import Aim, Mark

_MOST_LEFT_OUT = 10  # lines about changes that are not aimed at


def show_aim(spec: Spec, aim: Aim) -> None:
    since = f", against {aim.since}" if aim.base else ""
    out.print(printable(f"Aiming {spec.name}{since} at:"))
    for (name, file), goals in _grouped(aim.goals).items():
        out.print(printable(f"  {name} in {file}, {_lines(goals)}" if file else f"  the pass {name}"))
    if aim.ops:
        out.print(printable(f"  which convert {', '.join(dict.fromkeys(aim.ops))}"))
    for line in aim.left_out[:_MOST_LEFT_OUT]:
        out.print(printable(f"Not aimed at {line}"), style="yellow")
    if (more := len(aim.left_out) - _MOST_LEFT_OUT) > 0:
        out.print(f"Not aimed at {counted(more, 'more change')}", style="yellow")


def show_reach(tally: Tally, reach: Reach) -> None:
    out.print(
        f"{tally.spec.name}: {reach.cases} of {counted(tally.cases, 'case')} reached the target and were checked."
    )
    for (name, file), goals in _grouped(reach.aim.goals).items():
        count, missed = reach.places[name, file], [goal for goal in goals if not reach.marks[goal]]
        what = f"ran a changed line of {name}" if file else f"were rewritten by {name}"
        if missed:
            what += f"; NOT CHECKED: {_lines(missed)}" if file else "; NOT CHECKED"
        out.print(printable(f"{count:7} {what}"), style="yellow" if missed else "")
    if reach.inherited:
        out.print(printable(f"{counted(reach.inherited, 'case')} failed at {reach.aim.since} too: not reduced."))
    if reach.astray:
        out.print(f"{counted(reach.astray, 'case')} failed without reaching the target: not reduced.")


def conclusion(finished: Finished) -> str:
    """The closing sentence of an aimed campaign, if the count of new causes would mislead. Empty otherwise."""
    compared = [(tally, tally.reach) for tally in finished.tallies if tally.reach and tally.reach.aim.base]
    causes = {(finding.family, finding.backend_name) for tally, _ in compared for finding in tally.new}
    unreduced = sum(reach.unreduced for _, reach in compared)
    counts = {"cause": len(causes), "unreduced failure": unreduced}
    parts = [counted(count, noun) for noun, count in counts.items() if count]
    if parts:
        return f"Found {' and '.join(parts)} that the base does not have."
    if finished.missed and not any(tally.new for tally in finished.tallies):
        reached = any(tally.reach and tally.reach.cases for tally in finished.tallies)
        return "A part of the target was not checked." if reached else "The target was not checked."
    if compared and finished.pending:
        return "The failures that are not yet reduced may be new: the base fails on them in another way."
    return "No failure that the base does not have." if compared else ""


def _grouped(goals: Iterable[Mark]) -> dict[tuple[str, str], list[Mark]]:
    groups = defaultdict(list)
    for goal in goals:
        groups[goal.name, goal.file].append(goal)
    return groups


def _lines(goals: list[Mark]) -> str:
    return f"{'lines' if len(goals) > 1 else 'line'} {', '.join(str(goal.line) for goal in goals)}"
