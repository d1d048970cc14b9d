"""Shows a campaign: live progress on a terminal, a line now and then in a log, then its causes and a table."""

import contextlib
import shlex
from collections.abc import Iterable, Mapping, Sequence

from rich.console import Group
from rich.live import Live
from rich.table import Table
from rich.text import Text

from fuzz.campaign.events import Event, Finished, NewFinding, Notice, Plan, Progress, Tally
from fuzz.case.outcomes import BUGS, Outcome
from fuzz.cli import sweep_view
from fuzz.cli.aim_view import conclusion, show_aim, show_reach
from fuzz.cli.cause_view import WRONG_RESULTS, show_causes
from fuzz.cli.common import counted, err, out, print_error, printable, style_of
from fuzz.store.changes import causes_in

_LOG_EVERY = 30  # seconds between progress lines where there is no terminal
_NOTABLE_GAPS = 0.05  # the share of unchecked cases above which their reasons are shown
_LATEST = 5  # findings under the live table


def watch(
    plan: Plan, events: Iterable[Event], passing: bool = False, fail_on_new: bool = False, decides: bool = True
) -> Finished:
    """Set `passing` if the plan's folders are temporary, as a night's are. Its summary then lists the causes.

    Unless the run `decides` the exit status, what it left unchecked is no error.
    """
    budget = [f"{size:.10g} {unit}" for size, unit in ((plan.seconds, "s"), (plan.cases, "cases each")) if size]
    where = plan.cluster or counted(plan.jobs, "job")
    if plan.sweep:
        out.print(sweep_view.opening(plan, where))
    else:
        out.print(f"Fuzzing {', '.join(map(str, plan.backends))}: {' or '.join(budget)}, {where}, --seed {plan.seed}")
    for spec in plan.backends if plan.aims else ():
        show_aim(spec, plan.aims[str(spec)])
    logged, announced = 0.0, False
    found: dict[str, NewFinding] = {}  # by signature; no refusals
    live = Live(console=out, transient=True, auto_refresh=False)
    with live if out.is_terminal else contextlib.nullcontext():
        for event in events:
            if isinstance(event, Progress) and event.starting:
                line = f"Starting {', '.join(event.starting)}. The clock starts once every backend is ready."
                if out.is_terminal:
                    live.update(Text(line, style="dim"), refresh=True)
                elif not announced:
                    announced = True
                    out.print(line)
            elif isinstance(event, Progress):
                if out.is_terminal:
                    table = _table(event.tallies, f"{event.seconds:.0f} s{_on_target(event)}")
                    latest = [] if passing else [_line(new, str(new.path)) for new in list(found.values())[-_LATEST:]]
                    live.update(Group(table, *latest), refresh=True)
                elif event.seconds >= logged + _LOG_EVERY:
                    logged = event.seconds
                    cases = counted(sum(tally.cases for tally in event.tallies), "case")
                    bugs = f", {counted(len(found), 'new finding')} besides refusals" if found else ""
                    out.print(f"{event.seconds:.0f} s: {cases}{_on_target(event)}{bugs}")
            elif isinstance(event, NewFinding):
                if event.finding.outcome != Outcome.UNSUPPORTED:
                    found[event.finding.signature or ""] = event
                    if passing:
                        out.print(_line(event, event.path.name))
            elif isinstance(event, Notice):
                text = event.text.replace(f"{plan.results.parent}/", "") if passing else event.text
                (out if out.is_terminal else err).print(printable(text), style="yellow")
            else:
                finished = event
    _close(plan, finished, passing, found)
    for reason in finished.unchecked(fail_on_new) if decides else ():
        print_error(reason.partition("\n")[0])  # a broken backend's whole message was shown when it broke
    return finished


def _line(new: NewFinding, path: str) -> Text:
    outcome = new.finding.outcome or ""
    return Text.assemble(f"{new.seconds:5.0f} s  ", (f"{outcome:12}", style_of(outcome)), path)


def _on_target(progress: Progress) -> str:
    reached = [tally.reach.cases for tally in progress.tallies if tally.reach]
    return f", {sum(reached)} on target" if reached else sweep_view.progress(progress.tallies)


def _table(tallies: Sequence[Tally], caption: str = "") -> Table:
    table = Table("backend", "ran on", box=None, caption=caption, caption_justify="left", pad_edge=False)
    for name in ("cases", "agree", "bugs", "unsupported", "precision", "skipped", "unchecked", "new"):
        table.add_column(name, justify="right", no_wrap=True)
    for tally in tallies:
        outcomes = tally.outcomes
        counts = [tally.cases, outcomes[Outcome.AGREE], sum(outcomes[outcome] for outcome in BUGS)]
        counts += [
            outcomes[outcome]
            for outcome in (Outcome.UNSUPPORTED, Outcome.PRECISION, Outcome.SKIPPED, Outcome.UNCHECKED)
        ]
        table.add_row(
            f"{tally.spec.name} {tally.status.version}", tally.status.evidence, *map(str, [*counts, len(tally.new)])
        )
    return table


def _close(plan: Plan, finished: Finished, passing: bool, found: Mapping[str, NewFinding]) -> None:
    if sweep_view.is_idle(finished):
        sweep_view.show_shares(plan, finished)
        out.print(sweep_view.next_step(finished))
        return
    paths = [] if passing else show_causes(plan, finished, found)
    out.print()
    if not out.is_terminal:
        out.width = max(out.width, 120)
    out.print(_table(finished.tallies), soft_wrap=False)
    out.print()
    for tally in finished.tallies:
        if tally.status.caveat:
            out.print(f"{tally.spec.name}: {tally.status.caveat}.", style="dim")
        if tally.further_inputs:
            further = counted(tally.further_inputs, "further input")
            out.print(f"{tally.spec.name}: besides its cases, {further} with boundary values.", style="dim")
        if tally.outcomes[Outcome.UNCHECKED] > _NOTABLE_GAPS * tally.cases:
            for reason, count in tally.gaps.most_common(3):
                out.print(printable(f"{tally.spec.name}: {count} unchecked: {reason}"), style="dim")
        if tally.reach:
            show_reach(tally, tally.reach)
    sweep_view.show_shares(plan, finished)
    if finished.pending:
        kept = "pending/" if passing else plan.results / "pending"
        out.print(f"{counted(finished.pending, 'failure')} not yet reduced: kept in {kept} for the next run.")
    verb = "Stopped after" if finished.interrupted or finished.lost else "Ran for"
    unjudged = sum(tally.cases - tally.judged for tally in finished.tallies)
    rest = f" {counted(unjudged, 'case')} skipped or not checked." if unjudged and finished.judged else ""
    out.print(f"{verb} {finished.seconds:.0f} s. {conclusion(finished) or _found(finished)}{rest}")
    if not passing and (advice := sweep_view.next_step(finished)):
        out.print(advice)
    if paths or (any(tally.new for tally in finished.tallies) and not passing):
        flags = "".join(f" --backend {shlex.quote(str(spec))}" for spec in plan.backends if plan.aims and spec.release)
        path, which = (shlex.quote(str(paths[0])), "the first") if paths else (f"{plan.corpus}/NAME.json", "one")
        out.print(printable(f"`fuzz replay {path}{flags}` shows {which}; `fuzz report` builds the dashboard."))


def _found(finished: Finished) -> str:
    changes, signatures = finished.changes, sum(len(tally.new) for tally in finished.tallies)
    if not finished.judged and not signatures:
        return "No case could be judged."
    bugs = changes.new_bugs
    parts = [counted(bugs, "new cause") if bugs else "No new causes"]
    if silent := causes_in(row for row in changes.new if row["outcome"] in WRONG_RESULTS):
        parts[0] += f" ({silent} silently wrong)"
    if changes.regressed:
        parts.append(f"{causes_in(changes.regressed)} back after a fix")
    further = signatures - len(changes.new)
    known = f" Known causes gained {counted(further, 'signature')}." if further > 0 else ""
    refused = sum(tally.outcomes[Outcome.UNSUPPORTED] for tally in finished.tallies)
    refusals = [f"{counted(refused, 'case')} refused as unsupported"] if refused else []
    if changes.new_refusals:
        refusals.append(f"{counted(changes.new_refusals, 'new kind')} of refusal")
    return f"{', '.join(parts)}.{known}" + (f" {'; '.join(refusals)}." if refusals else "")
