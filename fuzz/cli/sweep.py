"""`fuzz sweep`."""

from typing import Annotated

import typer

from fuzz.api.sweeping import as_sweep
from fuzz.cli.common import CORPUS, RESULTS, BackendFlag, CorpusFlag, ResultsFlag, duration
from fuzz.cli.run import ClusterFlag, CompareFlag, FailFlag, JobsFlag, carry_out, make_plan


def sweep(
    backend: BackendFlag = None,
    ops: Annotated[
        list[str] | None, typer.Option("--ops", metavar="OPS", help="Only these ops: add,mul. [default: all]")
    ] = None,
    time: Annotated[
        str | None, typer.Option("--time", metavar="10m", help="Stop after this long. [default: when the grid is done]")
    ] = None,
    cases: Annotated[
        int | None, typer.Option("--cases", min=1, metavar="N", help="Stop after N cells for each backend.")
    ] = None,
    jobs: JobsFlag = None,
    corpus: CorpusFlag = CORPUS,
    results: ResultsFlag = RESULTS,
    retry: Annotated[bool, typer.Option("--retry", help="Also try the cells that were left unchecked.")] = False,
    compare: CompareFlag = True,
    cluster: ClusterFlag = None,
    fail_on_new: FailFlag = False,
) -> None:
    """Try each op on every dtype and boundary, going on where the last sweep stopped."""
    plan = make_plan(backend, time, cases, 0, jobs, corpus, results, ops, False, compare, cluster)
    finished = carry_out(as_sweep(plan, None if time is None else duration(time), retry), fail_on_new=fail_on_new)
    raise typer.Exit(finished.status(fail_on_new))
