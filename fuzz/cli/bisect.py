"""`fuzz bisect`."""

import functools
from pathlib import Path
from typing import Annotated

import typer
from rich.text import Text

from fuzz.api.bisecting import Bisection, Release, ReleaseVerdict, each_release
from fuzz.api.commit_bisecting import NEEDS_A_CHECKOUT, each_commit, record_fix
from fuzz.backends.spec import Spec
from fuzz.case.outcomes import Outcome
from fuzz.case.reading import read_case
from fuzz.cli.common import (
    CORPUS,
    RESULTS,
    CorpusFlag,
    JsonFlag,
    ResultsFlag,
    UsageError,
    err,
    out,
    print_json,
    printable,
)
from fuzz.cli.replay import verdict_text
from fuzz.findings.exit_status import ExitStatus, exit_status
from fuzz.store.ownership import require_ours


def bisect(
    case: Annotated[Path, typer.Argument(metavar="CASE")],
    backend: Annotated[
        str | None,
        typer.Option("--backend", "-b", metavar="B", help="The backend. With @VERSION, that release is tried last."),
    ] = None,
    commits: Annotated[bool, typer.Option("--commits", help="Search the commits of the checkout B@PATH.")] = False,
    record: Annotated[bool, typer.Option("--record", help="Make one cause of all that the commit fixed.")] = False,
    corpus: CorpusFlag = CORPUS,
    results: ResultsFlag = RESULTS,
    as_json: JsonFlag = False,
) -> None:
    """Find the release, or the commit, that broke or fixed a case. Each release is installed into the cache."""
    spec, releases = Spec.parse(backend) if backend else None, []
    say = functools.partial(err.print, style="dim")
    if commits and not spec:
        raise UsageError(NEEDS_A_CHECKOUT)
    if record and not commits:
        raise UsageError("--record needs --commits; for a release, use `fuzz replay --record`")
    if record:
        require_ours(results)
    for release in each_commit(read_case(case), case, spec, say) if commits and spec else each_release(case, spec, say):
        releases.append(release)
        if not as_json:
            _show_release(release)
    releases.sort(key=lambda release: -release.age)
    found = Bisection(releases)
    status = exit_status(found.checks(spec.release if spec else None))
    if as_json:
        rows = [_as_json(release) | {"verdict": found.verdict(release)} for release in releases]
        if commits:
            rows = [
                row | {"commit": tried.version, "subject": tried.subject}
                for row, tried in zip(rows, releases, strict=True)
            ]
        print_json(
            {"case": str(case), "first_bad": found.first_bad, "first_fixed": found.first_fixed, "releases": rows}
        )
    elif commits:
        out.print(printable(f"\n{_commit_summary(found)}"))
    else:
        _summarise(found, releases, status)
    if record and spec:
        cured = record_fix(found, spec, corpus, results, say)
        none = "Nothing is recorded: no one commit is known to have fixed it."
        say(none if cured is None else f"Findings that it cures, which are now one cause: {cured}.")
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


def _commit_summary(found: Bisection) -> str:
    newest, verdict = found.releases[-1], found.verdict(found.releases[-1])
    if verdict not in (ReleaseVerdict.GOOD, ReleaseVerdict.BAD):
        return f"The newest commit, {newest.version}, neither passes nor shows this failure, so there was no search."
    opposite = ReleaseVerdict.GOOD if verdict == ReleaseVerdict.BAD else ReleaseVerdict.BAD
    before = next((commit for commit in reversed(found.releases) if found.verdict(commit) == opposite), None)
    if before is None:
        return f"The newest commit is {verdict}, and none that was tried is {opposite}."
    later = [commit for commit in found.releases if commit.age < before.age]
    first = next(place for place, commit in enumerate(later) if found.verdict(commit) == verdict)
    names = [f"{commit.version} {commit.subject}" for commit in later[: first + 1]]
    verb = "Broken" if verdict == ReleaseVerdict.BAD else "Fixed"
    if first:
        return "\n  ".join([f"{verb} by one of these, of which only the last could be judged:", *names])
    return f"{verb} by {names[0]}"


def _problem(release: Release) -> str:
    return " ".join(release.problem.split())[:200]
