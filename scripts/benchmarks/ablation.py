"""Counts the causes that equal CPU time finds with all of steering, with parts left out, and with none of it."""

import contextlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

from benchmarks.common import campaign
from fuzz.campaign.sharing import Sharing
from fuzz.campaign.steering import Steering
from fuzz.campaign.target import Target
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.findings.rank import Usage, usage_of
from fuzz.runner.aim import PLAIN
from fuzz.store.changes import causes_in
from fuzz.store.results import Results

#: The driver runs in this process, so a part is left out by replacing what the driver tells its runners.
_ARMS: dict[str, Callable[[], contextlib.AbstractContextManager[object]]] = {
    "all": contextlib.nullcontext,
    "no-favouring": lambda: patch.object(Sharing, "earned"),
    "no-avoiding": lambda: patch.object(Steering, "changed_chances", return_value={}),
    "only-avoiding": lambda: patch.object(Target, "choose", return_value=PLAIN),  # no theme, so only one draw
    "none": contextlib.nullcontext,
}
_NO_END = 10**6  # seconds; the CPU budget ends the run, and any time limit makes reductions keep to their share


def main(cpu: float = 300, seeds: int = 3, backend: str = "coreml", arms: str = ",".join(_ARMS)) -> None:
    for seed in range(1, seeds + 1):
        for arm in arms.split(","):
            with tempfile.TemporaryDirectory() as scratch, _ARMS[arm]():
                folder = Path(scratch, "run")
                done = campaign(backend, folder, cpu=cpu, seed=seed, seconds=_NO_END, jobs=1, steer=arm != "none")
                records = Results(folder / "results").finding_records()
            bugs = [row for row in done.finished.changes.new if row["outcome"] != Outcome.UNSUPPORTED]
            tally = done.tally
            silent = [row for row in bugs if row["outcome"] in SILENT]
            likely = [row for row in bugs if usage_of(row["outcome"], records[row["signature"]].cause) <= Usage.UNUSUAL]
            print(
                f"seed {seed}, {arm}: {causes_in(bugs)} causes ({causes_in(silent)} silent,"
                f" {causes_in(likely)} in ordinary or unusual code) in {len(bugs)} signatures; {tally.cases} cases,"
                f" {tally.compared / tally.cases:.0%} have their values compared,"
                f" {tally.packed / tally.cases:.0%} are packed,"
                f" {tally.outcomes[Outcome.UNSUPPORTED] / tally.cases:.1%} are refused;"
                f" {done.finished.pending} failures are not reduced",
                flush=True,
            )
