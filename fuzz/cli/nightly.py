"""`fuzz nightly`."""

from pathlib import Path
from typing import Annotated

import typer

from fuzz.api.nightly import Night
from fuzz.cli.common import (
    CORPUS,
    FOUND,
    NOT_JUDGED,
    RESULTS,
    BackendFlag,
    CorpusFlag,
    OpsFlag,
    ResultsFlag,
    UsageError,
    counted,
    err,
    out,
    printable,
)
from fuzz.cli.run import (
    CasesFlag,
    ClusterFlag,
    CompareFlag,
    JobsFlag,
    SeedFlag,
    SteerFlag,
    TimeFlag,
    carry_out,
    make_plan,
)


def nightly(
    backend: BackendFlag = None,
    time: TimeFlag = None,
    cases: CasesFlag = None,
    seed: SeedFlag = None,
    jobs: JobsFlag = None,
    corpus: CorpusFlag = CORPUS,
    results: ResultsFlag = RESULTS,
    ops: OpsFlag = None,
    steer: SteerFlag = True,
    compare: CompareFlag = True,
    cluster: ClusterFlag = None,
    fail_on_new: Annotated[bool, typer.Option("--fail-on-new", hidden=True)] = True,
    branch: Annotated[str, typer.Option("--branch", metavar="NAME", help="The nightly branch.")] = "fuzz-nightly",
    commit: Annotated[bool, typer.Option("--commit/--no-commit", help="Commit the night to its branch.")] = True,
    push: Annotated[bool, typer.Option("--push", help="Push that branch to origin.")] = False,
    shards: Annotated[
        list[Path] | None, typer.Option("--from", metavar="DIR", help="Merge this shard instead of running.")
    ] = None,
) -> None:
    """Replay the corpus, fuzz, build the dashboard, summarise, and commit. Exits 1 for a new or returned bug."""
    if push and not commit:
        raise UsageError("--push needs a commit; leave out --no-commit")
    plan = (
        None if shards else make_plan(backend, time, cases, seed, jobs, corpus, results, ops, steer, compare, cluster)
    )
    night = Night(corpus, results, branch)
    if plan is None:
        night.gather(shards or [])
    else:
        out.print(f"Replayed {counted(night.replay(plan), 'case')}.")
        night.fuzzed(carry_out(plan))
    changes, summary = night.report()
    out.print(printable(f"\n{summary}"))
    if commit and night.branch is None:
        err.print("Nothing is committed: the corpus and the results are not in this folder's git repository.")
    elif commit and night.branch:
        counts = f"{len(changes.new)} new, {len(changes.regressed)} regressed, {len(changes.fixed)} fixed"
        out.print(f"Committed {night.branch.commit(f'Record a night of fuzzing: {counts}')} on {branch}.")
        if push:
            night.branch.push()
    raise typer.Exit(FOUND if changes.alarming else NOT_JUDGED if night.problems else 0)
