"""`fuzz nightly`."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from fuzz.api.nightly import Night
from fuzz.api.rotation import NIGHTS
from fuzz.api.sweeping import night_sweep
from fuzz.backends.spec import Spec
from fuzz.campaign.events import Finished, Plan
from fuzz.cli.common import (
    CORPUS,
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
from fuzz.cli.triage import dashboard
from fuzz.findings.exit_status import Answer, Check, exit_status
from fuzz.store.corpus import Corpus
from fuzz.store.results import Results

_LOG_EVERY = 200  # replayed cases between progress lines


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
    nights: Annotated[
        int, typer.Option("--replay-every", min=1, metavar="N", help="Replay each finding at least once in N nights.")
    ] = NIGHTS,
    sweep: Annotated[
        bool, typer.Option("--sweep/--no-sweep", help="Give the sweep a third of the time, until its grid is done.")
    ] = True,
    branch: Annotated[str, typer.Option("--branch", metavar="NAME", help="The nightly branch.")] = "fuzz-nightly",
    commit: Annotated[bool, typer.Option("--commit/--no-commit", help="Commit the night to its branch.")] = True,
    push: Annotated[bool, typer.Option("--push", help="Push that branch to origin.")] = False,
    shards: Annotated[
        list[Path] | None,
        typer.Option("--from", metavar="DIR", help="Merge this shard, or folder of shards. May be repeated."),
    ] = None,
) -> None:
    """Replay what is due, sweep, fuzz, summarise, and commit. Exits 1 for a new or returned cause."""
    if push and not commit:
        raise UsageError("--push needs a commit; leave out --no-commit")
    plan = (
        None if shards else make_plan(backend, time, cases, seed, jobs, corpus, results, ops, steer, compare, cluster)
    )
    with Night(corpus, results, branch, commit) as night:
        if plan:
            work = night.begin()
            plan = replace(plan, corpus=work.corpus, results=work.results)
            replays = night.replay(plan, nights, _show_replay)
            done = sum(replay.judged + replay.unchecked for replay in replays)
            out.print(f"Replayed {done} of {counted(sum(replay.findings for replay in replays), 'case')}.")
            night.fuzzed(_search(night, plan, sweep))
        report = night.finish(shards or [], push)
    out.print(printable(f"\n{report.summary}"))
    for line in report.log:
        err.print(printable(line))
    if report.commit:
        out.print(f"Committed {report.commit[:10]} on {branch}.")
    elif commit:
        err.print("Nothing is committed: the corpus and the results are not in this folder's git repository.")
    if report.folders.corpus.resolve() != corpus.resolve():
        out.print(f"Git tracks {corpus}, so it is left as it is. The night's cases are in {report.folders.corpus}.")
    out.print(f"Wrote {dashboard(Results(report.folders.results), Corpus(report.folders.corpus), results)}")
    # A broken harness outranks a new cause here, so that a job which expects findings still hears of it.
    answer = Answer.MISSED if report.problems else Answer.FAILED if report.changes.alarming else Answer.PASSED
    raise typer.Exit(exit_status([Check(answer)]))


def _show_replay(spec: Spec, done: int, due: int) -> None:
    if not done:
        out.print(f"Replaying {counted(due, 'case')} on {spec}.")
    elif done % _LOG_EVERY == 0:
        out.print(f"{done} of {due} replayed")


def _search(night: Night, plan: Plan, sweep: bool) -> Finished:
    """The sweep's share comes first, so that the campaign gets what it leaves, and reduces its waiting failures."""
    if sweep and (sweeping := night_sweep(plan)):
        swept = carry_out(sweeping, passing=night.commits, decides=False)
        if swept.interrupted:
            return swept
        night.swept(swept)
        assert plan.seconds and sweeping.seconds
        left = plan.seconds - min(swept.seconds, sweeping.seconds)
        plan = replace(plan, seconds=round(left) or left)
        out.print()
    return carry_out(plan, passing=night.commits)
