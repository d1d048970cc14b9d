"""Counts the Core ML causes that equal CPU time finds with and without steering, for several seeds."""

import tempfile
from pathlib import Path

from benchmarks.common import campaign
from fuzz.case.outcomes import SILENT, Outcome
from fuzz.findings.rank import Usage, usage_of
from fuzz.store.changes import causes_in
from fuzz.store.results import Results


def main(cpu: float = 300, seeds: int = 3, backend: str = "coreml") -> None:
    for seed in range(1, seeds + 1):
        for steer in (True, False):
            with tempfile.TemporaryDirectory() as scratch:
                done = campaign(backend, Path(scratch, "run"), cpu=cpu, seed=seed, jobs=1, steer=steer)
                records = Results(Path(scratch, "run/results")).finding_records()
            bugs = [row for row in done.finished.changes.new if row["outcome"] != Outcome.UNSUPPORTED]
            tally = done.tally
            silent = [row for row in bugs if row["outcome"] in SILENT]
            likely = [row for row in bugs if usage_of(row["outcome"], records[row["signature"]].cause) <= Usage.UNUSUAL]
            print(
                f"seed {seed}, {'steered' if steer else 'plain'}: {causes_in(bugs)} causes ({causes_in(silent)} silent,"
                f" {causes_in(likely)} in ordinary or unusual code) in {len(bugs)} signatures; {tally.cases} cases,"
                f" {tally.compared / tally.cases:.0%} have their values compared,"
                f" {tally.outcomes[Outcome.UNSUPPORTED] / tally.cases:.1%} are refused",
                flush=True,
            )
