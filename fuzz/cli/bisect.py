"""`fuzz bisect`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from fuzz.api.bisecting import Bisection, Mark, Release, each_release
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.cli.common import JsonFlag, err, out, print_json, printable
from fuzz.cli.replay import verdict_text
from fuzz.findings.exit_status import ExitStatus, exit_status


def bisect(
    case: Annotated[Path, typer.Argument(metavar="CASE")],
    backend: Annotated[
        str | None, typer.Option("--backend", "-b", metavar="B", help="Its @VERSION is tried last.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a case's outcome release by release. Each release is installed into the cache."""
    spec, releases = Spec.parse(backend) if backend else None, []
    for release in each_release(case, spec, lambda line: err.print(line, style="dim")):
        releases.append(release)
        if not as_json:
            said = (
                verdict_text(release.result) if release.result else Text(printable(f"not tried: {_problem(release)}"))
            )
            out.print(Text.assemble(f"{release.version:12}", said))
    found = Bisection(releases)
    verdicts = [found.verdict(each) for each in releases]
    status = exit_status(found.checks(spec.release if spec else None))
    if as_json:
        rows = [
            (
                each.result.to_json()
                if each.result
                else {"version": each.version, "outcome": Outcome.UNCHECKED, "detail": each.problem}
            )
            | {"verdict": verdict}
            for each, verdict in zip(releases, verdicts, strict=True)
        ]
        print_json(
            {"case": str(case), "first_bad": found.first_bad, "first_fixed": found.first_fixed, "releases": rows}
        )
    else:
        others = [each.version for each, verdict in zip(releases, verdicts, strict=True) if verdict == Mark.OTHER]
        oldest = " (the oldest that was tried)" * (verdicts[0] == Mark.BAD)
        fixed = f"first fixed: {found.first_fixed}" if found.first_fixed else "no release fixes it"
        if found.first_bad:
            out.print(f"\nFirst bad: {found.first_bad}{oldest}; {fixed}.")
        elif status == ExitStatus.OK:
            out.print("\nNo release shows this failure.")
        else:
            unknown = [release.version for release in releases if found.verdict(release) != Mark.GOOD]
            out.print(printable(f"\nNo release shows this failure, but {', '.join(unknown)} could not be judged."))
        if others:
            out.print(f"A different failure, so neither bad nor fixed: {', '.join(others)}.")
    raise typer.Exit(status)


def _problem(release: Release) -> str:
    return " ".join(release.problem.split())[:200]
