"""`fuzz bisect`."""

from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from fuzz.api.bisecting import Bisection, Release, ReleaseVerdict, each_release
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.cli.common import JsonFlag, err, out, print_json, printable
from fuzz.cli.replay import verdict_text
from fuzz.findings.exit_status import ExitStatus, exit_status


def bisect(
    case: Annotated[Path, typer.Argument(metavar="CASE")],
    backend: Annotated[
        str | None,
        typer.Option("--backend", "-b", metavar="B", help="The backend. With @VERSION, that release is tried last."),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show a case's outcome release by release. Each release is installed into the cache."""
    spec, releases = Spec.parse(backend) if backend else None, []
    for release in each_release(case, spec, lambda line: err.print(line, style="dim")):
        releases.append(release)
        if not as_json:
            _show_release(release)
    found = Bisection(releases)
    status = exit_status(found.checks(spec.release if spec else None))
    if as_json:
        rows = [_as_json(release) | {"verdict": found.verdict(release)} for release in releases]
        print_json(
            {"case": str(case), "first_bad": found.first_bad, "first_fixed": found.first_fixed, "releases": rows}
        )
    else:
        _summarise(found, releases, status)
    raise typer.Exit(status)


def _show_release(release: Release) -> None:
    outcome = verdict_text(release.result) if release.result else Text(printable(f"not tried: {_problem(release)}"))
    out.print(Text.assemble(f"{release.version:12}", outcome))


def _as_json(release: Release) -> dict[str, str | None]:
    if release.result:
        return release.result.to_json()
    return {"version": release.version, "outcome": Outcome.UNCHECKED, "detail": release.problem}


def _summarise(found: Bisection, releases: list[Release], status: ExitStatus) -> None:
    if found.first_bad:
        oldest = " (the oldest that was tried)" if found.verdict(releases[0]) == ReleaseVerdict.BAD else ""
        fixed = f"first fixed: {found.first_fixed}" if found.first_fixed else "no release fixes it"
        out.print(f"\nFirst bad: {found.first_bad}{oldest}; {fixed}.")
    elif status == ExitStatus.OK:
        out.print("\nNo release shows this failure.")
    else:
        unknown = [release.version for release in releases if found.verdict(release) != ReleaseVerdict.GOOD]
        out.print(printable(f"\nNo release shows this failure, but {', '.join(unknown)} could not be judged."))
    if others := [release.version for release in releases if found.verdict(release) == ReleaseVerdict.OTHER]:
        out.print(f"A different failure, so neither bad nor fixed: {', '.join(others)}.")


def _problem(release: Release) -> str:
    return " ".join(release.problem.split())[:200]
