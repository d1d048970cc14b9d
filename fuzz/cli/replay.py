"""`fuzz replay`."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from fuzz.api.junit import junit_xml, require_junit_path
from fuzz.api.replay_checks import ReplayChecks
from fuzz.api.replaying import Replayer
from fuzz.api.tracking import Standing, StandingKind, Tracker
from fuzz.case.display import program_text
from fuzz.case.model import Case, CaseError
from fuzz.case.outcomes import NOT_JUDGED
from fuzz.cli.common import (
    RESULTS,
    BackendFlag,
    JsonFlag,
    ResultsFlag,
    StrictFlag,
    UsageError,
    counted,
    err,
    named_backends,
    out,
    print_error,
    print_json,
    printable,
    style_of,
)
from fuzz.findings.exit_status import Answer, Check, exit_status
from fuzz.findings.result import Depth, Result
from fuzz.store.files import write_whole
from fuzz.store.ownership import require_ours

_Item = list[Result] | CaseError
_SHOWN_STEPS = 30
_REMARKS = {
    StandingKind.FIXED: "fixed",
    StandingKind.BACK: "back after a fix",
    StandingKind.OTHER: "not the recorded finding",
}


def replay(
    paths: Annotated[list[Path], typer.Argument(metavar="PATH...", help="Case files, or folders of them.")],
    backend: BackendFlag = None,
    everywhere: Annotated[bool, typer.Option("--all", help="Also run on every other backend that is ready.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 only for a finding that is new or back.")] = False,
    same: Annotated[bool, typer.Option("--same", help="Exit 125 for a failure other than the recorded one.")] = False,
    strict: StrictFlag = False,
    record: Annotated[bool, typer.Option("--record", help="Refresh the results: states, facts and details.")] = False,
    results: ResultsFlag = RESULTS,
    as_json: JsonFlag = False,
    junit: Annotated[Path | None, typer.Option("--junit", metavar="FILE", help="Also write JUnit XML.")] = None,
) -> None:
    """Run stored cases again, on the backend that each records."""
    if check and same:
        raise UsageError("--check and --same ask different questions; give one of them")
    if junit:
        require_junit_path(junit)
    if record:
        require_ours(results)
    tracker, bad = Tracker(results), []
    in_full = len(paths) == 1 and not os.path.isdir(paths[0])

    def depth(case: Case) -> Depth:
        if record:
            return Depth.DETAILS
        return tracker.depth_for(case) if as_json else Depth.NAME

    named = named_backends(backend)
    judged = ReplayChecks(named, check, same)
    with Replayer(named, strict, everywhere, depth=depth) as replayer:
        for item in _with_progress(replayer.run_paths(paths, own_only=check and not everywhere)):
            if isinstance(item, CaseError):
                print_error(item)
                bad.append(item)
                continue
            standings = [tracker.note(result) for result in item]
            judged.add(standings)
            if in_full and not as_json:
                _show_in_full(standings, tracker)
                continue
            for standing in standings:
                if as_json:
                    _print_as_json(standing, depth(standing.result.program))
                else:
                    _show_briefly(standing)
    if replayer.left_out:
        err.print(f"--check leaves out {counted(replayer.left_out, 'case')} of other backends.", style="dim")
    if record:
        tracker.record()
    problems = judged.problems() if tracker.standings or not bad else []
    for problem in problems:
        print_error(problem)
    if junit:
        write_whole(junit, junit_xml(tracker.standings, judged.failing, [*bad, *problems]))
    if (tracker.standings or (bad and not in_full)) and not as_json:
        _summarise(tracker.standings, len(bad))
    raise typer.Exit(exit_status([*judged.checks, *(Check(Answer.REFUSED) for _ in bad)]))


def _with_progress(items: Iterator[_Item]) -> Iterator[_Item]:
    """On a terminal, shows a spinner while a case is being judged."""
    while True:
        with err.status("Judging a case"):
            item = next(items, None)
        if item is None:
            return
        yield item


def _print_as_json(standing: Standing, depth: Depth) -> None:
    known = {key: standing.row.get(key) or None for key in ("status", "link")}
    if standing.row and standing.result.is_finding and depth == Depth.NAME:
        known["family"] = standing.row["family"]  # as people have joined and split the causes
    print_json(standing.result.to_json() | known | {"standing": standing.kind})


def verdict_text(result: Result) -> Text:
    word = result.outcome.upper() if result.is_finding else result.outcome
    culprit = f", {'after' if result.in_pass and result.actual else 'in'} {result.culprit}" if result.culprit else ""
    return Text.assemble((word, style_of(result.outcome)), printable(culprit))


def _show_in_full(standings: Sequence[Standing], tracker: Tracker) -> None:
    results = [standing.result for standing in standings]
    lines = program_text(results[0].program).splitlines()
    if len(lines) > _SHOWN_STEPS:
        lines = [*lines[:_SHOWN_STEPS], "..."]
    out.print(printable("\n".join(lines)) + "\n")
    eager = next((result for result in results if result.eager_version), None)
    signature = next((result.recorded.signature for result in results if result.recorded), None)
    ran = {result.name for result in results}
    others = [other for other in tracker.results.finding_record(signature or "").others if other.backend not in ran]
    rows = [("eager", eager.eager_version, "", eager.expected)] if eager else []
    rows += [(result.name, result.version, result.evidence, result.actual) for result in results]
    rows += [(other.backend, other.version, other.evidence, "") for other in others]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    aligned = ("".join(map(str.ljust, row, widths)) for row in rows)
    if eager:
        out.print(next(aligned).rstrip())
    for standing in standings:
        out.print(Text.assemble(next(aligned), verdict_text(standing.result), _remark(standing)))
        for line in _further_lines(standing):
            out.print(printable(f"{'':{widths[0]}}{line}"), style="dim")
    for other in others:
        caveat = f"; {other.caveat}" if other.caveat else ""
        out.print(printable(f"{next(aligned)}{other.outcome} (as recorded; --all runs it){caveat}"), style="dim")


def _further_lines(standing: Standing) -> list[str]:
    result, row = standing.result, standing.row
    labelled = {
        "options": result.backend.partition(":")[2],
        "kernels": ", ".join(result.kernels),
        "status": row.get("status"),
        "note": row.get("note"),
        "link": row.get("link") or (result.recorded and result.recorded.link),
    }
    lines = [result.detail, result.caveat, *(f"{label}: {text}" for label, text in labelled.items() if text)]
    return [line for line in lines if line]


def _show_briefly(standing: Standing) -> None:
    result = standing.result
    ran = f"{result.case}  {result.name} {result.version} {result.evidence}  "
    why = ": " + result.detail.partition("\n")[0] if result.outcome in NOT_JUDGED else ""
    known = " ".join(filter(None, [standing.row.get("status", "").replace("new", ""), standing.row.get("link")]))
    out.print(
        Text.assemble(
            printable(ran), verdict_text(result), printable(why), _remark(standing), printable(f"  {known}".rstrip())
        )
    )


def _remark(standing: Standing) -> str:
    shown = standing.kind in _REMARKS and standing.result.recorded
    return f" ({_REMARKS[standing.kind]})" if shown else ""


def _summarise(standings: Sequence[Standing], refused: int) -> None:
    results = [standing.result for standing in standings]
    failing = list(dict.fromkeys(result.case for result in results if result.is_finding))
    kinds = Counter(
        standing.kind for standing in standings if standing.result.recorded or standing.kind == StandingKind.UNCHECKED
    )
    if failing:
        verb = "fails" if len(failing) == 1 else "fail"
        if kinds[StandingKind.KNOWN] or kinds[StandingKind.BACK]:
            verb = f"still {verb}"
        parts = [f"{counted(len(failing), 'case')} {verb}"]
    elif refused:
        parts = ["Of the rest, none fails"]
    else:
        parts = ["No checked case fails" if kinds[StandingKind.UNCHECKED] else "No case fails"]
    remarks = _REMARKS | {StandingKind.UNCHECKED: "not checked"}
    parts += [f"{kinds[kind]} {remark}" for kind, remark in remarks.items() if kinds[kind]]
    if all(result.outcome in NOT_JUDGED for result in results):
        parts = ["Nothing could be checked"]
    advice = f" `fuzz repro {failing[0]} --issue` writes the bug report." if len(failing) == 1 else ""
    unread = f"{counted(refused, 'file was', 'files were')} refused. " if refused else ""
    out.print()
    if len(results) > 1:
        for name, caveat in {result.name: result.caveat for result in results if result.caveat}.items():
            out.print(f"{name}: {caveat}.", style="dim")
    out.print(printable(f"{unread}{'; '.join(parts)}.{advice}"))
