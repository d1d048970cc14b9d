"""`fuzz replay`."""

import itertools
import os
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from fuzz.api.junit import junit_xml, require_junit_path
from fuzz.api.replay_checks import ReplayChecks
from fuzz.api.replaying import Replayer
from fuzz.api.tracking import Kind, Standing, Tracker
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
_QUIET = 30  # seconds without output, at most
_SHOWN_STEPS = 30
_REMARKS = {Kind.FIXED: "fixed", Kind.BACK: "back after a fix", Kind.OTHER: "not the recorded finding"}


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
        return Depth.DETAILS if record else tracker.depth_for(case) if as_json else Depth.NAME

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
            for each in standings:
                known = {key: each.row.get(key) or None for key in ("status", "link")}
                if each.row and each.result.is_finding and depth(each.result.program) == Depth.NAME:
                    known["family"] = each.row["family"]  # as people have joined and split them
                print_json(each.result.to_json() | known | {"standing": each.kind}) if as_json else _show_briefly(each)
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
    """Says now and then that a long case is still being worked on."""

    def remind(done: threading.Event) -> None:
        for seconds in itertools.count(_QUIET, _QUIET):
            if done.wait(_QUIET):
                return
            err.print(f"Still judging one case, after {seconds} s.", style="dim")

    while True:
        done = threading.Event()
        threading.Thread(target=remind, args=(done,), daemon=True).start()
        try:
            item = next(items, None)
        finally:
            done.set()
        if item is None:
            return
        yield item


def verdict_text(result: Result) -> Text:
    word = result.outcome.upper() if result.is_finding else result.outcome
    culprit = f", {'after' if result.in_pass and result.actual else 'in'} {result.culprit}" if result.culprit else ""
    return Text.assemble((word, style_of(result.outcome)), printable(culprit))


def _show_in_full(standings: Sequence[Standing], tracker: Tracker) -> None:
    results = [each.result for each in standings]
    lines = program_text(results[0].program).splitlines()
    out.print(printable("\n".join(lines[:_SHOWN_STEPS] + ["..."] * (len(lines) > _SHOWN_STEPS))) + "\n")
    eager = next((each for each in results if each.eager_version), None)
    signature = next((each.recorded.signature for each in results if each.recorded), None)
    stored = tracker.results.details_of(signature or "").get("others", ())
    others = [each for each in stored if each["backend"] not in {result.name for result in results}]
    rows = [("eager", eager.eager_version, "", eager.expected)] if eager else []
    rows += [(each.name, each.version, each.evidence, each.actual) for each in results]
    rows += [(each["backend"], each["version"], each["evidence"], "") for each in others]
    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    aligned = ("".join(map(str.ljust, row, widths)) for row in rows)
    if eager:
        out.print(next(aligned).rstrip())
    for standing in standings:
        result = standing.result
        out.print(Text.assemble(next(aligned), verdict_text(result), _remark(standing)))
        known = [f"{key}: {standing.row[key]}" for key in ("status", "note") if standing.row.get(key)]
        link = standing.row.get("link") or (result.recorded and result.recorded.link)
        options = result.backend.partition(":")[2]
        for line in filter(
            None, [result.detail, result.caveat, options and f"options: {options}", *known, link and f"link: {link}"]
        ):
            out.print(printable(f"{'':{widths[0]}}{line}"), style="dim")
    for other in others:
        caveat = f"; {other['caveat']}" * bool(other["caveat"])
        out.print(printable(f"{next(aligned)}{other['outcome']} (as recorded; --all runs it){caveat}"), style="dim")


def _show_briefly(standing: Standing) -> None:
    result = standing.result
    ran = f"{result.case}  {result.name} {result.version} {result.evidence}  "
    why = f": {result.detail.partition(chr(10))[0]}" * (result.outcome in NOT_JUDGED)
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
    failing = list(dict.fromkeys(each.result.case for each in standings if each.result.is_finding))
    kinds = Counter(each.kind for each in standings if each.result.recorded or each.kind == Kind.UNCHECKED)
    still = "still " * bool(kinds[Kind.KNOWN] or kinds[Kind.BACK])
    none = (
        "Of the rest, none fails" if refused else "No checked case fails" if kinds[Kind.UNCHECKED] else "No case fails"
    )
    parts = [f"{counted(len(failing), 'case')} {still}fail{'s' * (len(failing) == 1)}" if failing else none]
    parts += [
        f"{kinds[kind]} {remark}"
        for kind, remark in (_REMARKS | {Kind.UNCHECKED: "not checked"}).items()
        if kinds[kind]
    ]
    if all(each.result.outcome in NOT_JUDGED for each in standings):
        parts = ["Nothing could be checked"]
    advice = f" `fuzz repro {failing[0]} --issue` writes the bug report." if len(failing) == 1 else ""
    unread = f"{counted(refused, 'file was', 'files were')} refused. " * bool(refused)
    out.print()
    if len(standings) > 1:
        for name, caveat in {each.result.name: each.result.caveat for each in standings if each.result.caveat}.items():
            out.print(f"{name}: {caveat}.", style="dim")
    out.print(printable(f"{unread}{'; '.join(parts)}.{advice}"))
